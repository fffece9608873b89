"""Put the latest run's lists into PostgreSQL, all or nothing: python postgres_swap.py OUTPUT [CONNECTION]

Without CONNECTION, the usual PG* environment variables apply. Keep a password in those, or in ~/.pgpass.
"""

import json
import sys
from pathlib import Path

import psycopg
import pyarrow.dataset

COLUMNS = ["user_id", "rank", "item_id", "score"]


def swap_in(output, connection_text=""):
    """Readers of `recommendations` see all of the old lists until the one transaction commits, and then the new."""
    run = Path(output) / json.loads((Path(output) / "latest.json").read_text())["path"]
    expected = json.loads((run / "manifest.json").read_text())["tables"]["recommendations"]
    with psycopg.connect(connection_text) as connection, connection.cursor() as cursor:
        cursor.execute("CREATE TABLE recommendations_new (user_id text, rank int, item_id text, score float8)")
        with cursor.copy("COPY recommendations_new FROM STDIN") as copy:
            for batch in pyarrow.dataset.dataset(run / "recommendations").to_batches(columns=COLUMNS):
                for row in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                    copy.write_row(row)
        if cursor.rowcount != expected:
            raise RuntimeError(f"{run} has {cursor.rowcount} rows, not {expected}. The old lists stay.")
        cursor.execute("CREATE INDEX ON recommendations_new (user_id, rank)")
        # Readers wait only from here to the commit.
        cursor.execute("DROP TABLE IF EXISTS recommendations")
        cursor.execute("ALTER TABLE recommendations_new RENAME TO recommendations")
    return expected


if __name__ == "__main__":
    print(swap_in(*sys.argv[1:]), "rows are live")
