"""`demo`: a run on generated movie ratings."""

import tempfile
from pathlib import Path

import pyarrow.parquet as pq
from pyspark.sql import SparkSession

from recsys_spark.config.loading import Choices
from recsys_spark.demo.movies import MovieWorld
from recsys_spark.pipeline import commands
from recsys_spark.publish.publishing import Verdict

_SHOWN, _PLACES = 3, 5


def demo(spark: SparkSession, choices: Choices, run_id: str | None) -> Verdict:
    world = MovieWorld(users=2000, items=800, ratings=80_000)
    ratings, items = world.ratings(), world.items()
    with tempfile.TemporaryDirectory() as folder:
        paths = {"paths.output": "out/demo"}
        for name, table in (("ratings", ratings), ("items", items)):
            pq.write_table(table, file := Path(folder, f"{name}.parquet"))
            paths[f"paths.{name}"] = file.as_uri()
        outcome = commands.run(spark, paths | choices, run_id)

    def ranked(table: str, key: str, value: int, column: str) -> list[int]:
        rows = spark.read.parquet((outcome.run.folder / table).pattern).where(f"{key} = {value} and rank <= {_PLACES}")
        return [row[column] for row in sorted(rows.collect(), key=lambda row: row["rank"])]

    films = {film["item_id"]: f"{film['title']}  [{film['genres']}]" for film in items.to_pylist()}

    def show(heading: str, item_ids: list[int]) -> None:
        print(heading, *(f"    {films[item]}" for item in item_ids), sep="\n")

    rated = ratings.to_pandas().sort_values(["rating", "item_id"], ascending=False)
    for user in range(1, _SHOWN + 1):
        show(f"\nUser {user} liked", list(rated.item_id[rated.user_id == user][:3]))
        show("  and is recommended", ranked("recommendations", "user_id", user, "item_id"))
    for item in rated.item_id.value_counts().index[:_SHOWN]:
        show(f"\nFilms like {films[item]}", ranked("item_neighbors", "item_id", item, "neighbor_id"))
    print()
    return outcome
