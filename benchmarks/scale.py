"""How time and memory grow: python -m benchmarks.scale WORK ..."""

import argparse
import json
import sys

import numpy as np
import pandas as pd

from benchmarks import harness
from benchmarks.harness import command, process, row
from recsys_spark.kernels.ranking import ideal_gain


def measured_run(ratings, output, master, settings=None, **paths):
    """The whole process's seconds, its manifest and its peak memory."""
    memory = harness.PeakMemory()
    seconds = process(command("run", settings, ["--master", master], ratings=ratings, output=output, **paths), memory)
    return seconds, json.loads((harness.latest(output) / "manifest.json").read_text()), memory


def default_runs(names, options, scratch):
    row("data", "blocks", "process, s", "lists, s", "neighbours, s", "their recall", "driver, MB", "worker, MB")
    for name in names:
        seconds, manifest, memory = measured_run(harness.data(name).train, scratch / name, options.master)
        stages, recall = manifest["seconds_per_stage"], str(manifest["neighbors"]["recall"])
        times = seconds, stages["making lists"], stages["finding neighbours"]
        row(name, manifest["engine"]["blocks"], *times, recall, memory["driver"], memory["worker"])
        print(stages, file=sys.stderr)


def growth(options, scratch):
    default_runs(["10m", "100m"], options, scratch)


def catalogue(options, scratch):
    default_runs(["100k-items", "1m-items"], options, scratch)


def warm_night(options, scratch):
    """A night with 1% more rows, cold and warm. The lists are judged on the 2% that come next."""
    ratings = pd.read_parquet(harness.data("9m").train)
    for name, share in (("yesterday", 0.97), ("today", 0.98)):
        is_known = ratings.timestamp <= ratings.timestamp.quantile(share)
        ratings[is_known].to_parquet(scratch / f"{name}.parquet", index=False, row_group_size=250_000)
    liked = ratings[~is_known & (ratings.rating >= 4)]
    measured_run(scratch / "yesterday.parquet", scratch / "earlier", options.master)
    row("start", "process, s", "nDCG@10", "nights that the ranker has been reused")
    for name, start in (("cold", None), ("warm", scratch / "earlier")):
        paths = {"warm-start": start}
        seconds, manifest, _ = measured_run(scratch / "today.parquet", scratch / name, options.master, **paths)
        ranks = pd.read_parquet(harness.latest(scratch / name) / "recommendations").merge(liked).set_index("user_id")
        gains, likes = (1 / np.log2(ranks["rank"] + 1)).groupby("user_id").sum(), liked.groupby("user_id").size()
        ndcg = (gains.reindex(likes.index, fill_value=0) / ideal_gain(likes.to_numpy(), 10)).mean()
        row(name, seconds, f"{ndcg:.4f}", manifest["rehearsal"]["nights_reused"])
        print(manifest["seconds_per_stage"], file=sys.stderr)


def many_users(options, scratch):
    """User factors of more than 1 GiB, with Spark's default of 1 GiB of heap for the driver and for each executor."""
    settings, output = {"model.rank": 128, "model.sweeps": 1, "interest.sweeps": 1}, scratch / "out"
    seconds, manifest, memory = measured_run(harness.data("many-users").train, output, options.master, settings)
    factors = sum(file.stat().st_size for file in (harness.latest(output) / "model" / "user_factors").iterdir())
    row("engine", "user factors, GiB", "process, s", "driver, MB", "worker, MB")
    row(manifest["engine"], f"{factors / 2**30:.2f}", seconds, memory["driver"], memory["worker"])


if __name__ == "__main__":
    harness.perform(
        {"growth": growth, "catalogue": catalogue, "night": warm_night, "users": many_users},
        argparse.ArgumentParser(description=__doc__),
    )
