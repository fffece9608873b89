"""Write seeded, long-tailed ratings: python -m benchmarks.generate FOLDER [--ratings N --users N --items N]."""

import argparse
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from recsys_spark.demo.movies import MovieWorld

TEST_SHARE = 0.1


def with_string_ids(table):
    for name in {"user_id", "item_id"} & set(table.column_names):
        text = pc.binary_join_element_wise(f"{name[:4]}-", pc.utf8_lpad(table[name].cast(pa.string()), 12, "0"), "")
        table = table.set_column(table.column_names.index(name), name, text)
    return table


def generate(folder, ratings=9_000_000, users=70_000, items=10_700, seed=0, string_ids=False, clicks=False):
    """Write `train` with about `ratings` rows, `test` with a ninth as many, and `items.parquet`.

    `clicks` have no rating column, and every item has at least one.
    """
    world = MovieWorld(users, items, round(ratings / (1 - TEST_SHARE)), seed)
    spell = with_string_ids if string_ids else lambda table: table
    rng = np.random.default_rng(seed)
    for name in ("train", "test"):
        (folder / name).mkdir(parents=True)
    is_met = np.zeros(items + 1, bool)
    for number, chunk in enumerate(world.rating_chunks()):
        chunk, held_out = chunk.drop_columns(["rating"] * clicks), rng.random(len(chunk)) < TEST_SHARE
        is_met[chunk["item_id"].to_numpy()[~held_out]] = True
        for name, rows in (("train", ~held_out), ("test", held_out)):
            part = folder / name / f"part-{number:05}.parquet"
            pq.write_table(spell(chunk.filter(rows)), part, row_group_size=250_000)
    if clicks:
        unmet = np.flatnonzero(~is_met)[1:]
        columns = [rng.integers(1, users + 1, len(unmet)), unmet, rng.choice(chunk["timestamp"].to_numpy(), len(unmet))]
        pq.write_table(spell(pa.table(columns, chunk.column_names)), folder / "train" / "part-rare.parquet")
    pq.write_table(spell(world.items()), folder / "items.parquet")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, argument_default=argparse.SUPPRESS)
    parser.add_argument("folder", type=Path)
    for option in ("--ratings", "--users", "--items", "--seed"):
        parser.add_argument(option, type=int)
    for option in ("--string-ids", "--clicks"):
        parser.add_argument(option, action="store_true")
    generate(**vars(parser.parse_args()))
