"""How often films of one series find each other: python -m benchmarks.neighbours FOLDER.

FOLDER has train.parquet and items.parquet. Films are of one series if their titles share the words before a number,
"Part" or a colon. The model never sees the titles.
"""

import sys
from pathlib import Path

import pandas as pd

from recsys_spark import Recommender
from recsys_spark.io.session import command_session

SEQUEL = r"(, The)?( \d+\b| [IVX]+\b|,? Part\b|:| \().*"


def series_of(items):
    series = items.set_index("item_id").title.str.replace(SEQUEL, "", regex=True)
    return series[series.duplicated(keep=False)]


def figures(table, series, counts):
    table = table[table.item_id.isin(series.index)]
    found = table.item_id.map(series) == table.neighbor_id.map(series)
    barely_rated = table.neighbor_id.map(counts).fillna(0) < 3
    share = found.groupby(table.item_id).any().reindex(series.index, fill_value=False).mean()
    return f"{share:.1%} | {barely_rated.mean():.0%}"


def main(folder):
    items, counts = (
        pd.read_parquet(folder / "items.parquet"),
        pd.read_parquet(folder / "train.parquet").item_id.value_counts(),
    )
    series = series_of(items[items.item_id.map(counts) >= 5])
    print(f"| vectors | fewest ratings | found, of {len(series)} | barely rated neighbours |\n|---|---|---|---|")
    with command_session() as spark:
        ratings, listed = (spark.read.parquet(str(folder / f"{name}.parquet")) for name in ("train", "items"))
        model = Recommender().fit(ratings, listed.drop("title"))
        for vectors, fewest in [("rating", 5), ("interest", 5), ("content", 5), ("joined", 0), ("joined", 5)]:
            table = model.neighbors(settings={"neighbors": {"vectors": vectors, "min_ratings": fewest}}).toPandas()
            print(f"| {vectors} | {fewest} | {figures(table, series, counts)} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
