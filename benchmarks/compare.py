"""Time recsys-spark beside MLlib ALS, in one run: python -m benchmarks.compare WORK ..."""

import argparse
import statistics
import sys

import numpy as np
import pandas as pd

from benchmarks import harness, mllib
from benchmarks.exact import exact_rmse
from benchmarks.harness import command, drain, process, timed


def print_medians(options, repeats):
    """Each repeat gives, for each work, MLlib's seconds and ours."""
    times = {}
    for repeat in repeats:
        for name, pair in repeat.items():
            times.setdefault(name, []).append(pair)
            print(f"{name}: MLlib {pair[0]:.1f} s, recsys-spark {pair[1]:.1f} s", file=sys.stderr)
    for name, pairs in times.items():
        rival, ours = map(statistics.median, zip(*pairs, strict=True))
        harness.row(f"{name}, rank {options.rank}", rival, ours, f"{rival / ours:.1f}x")


def whole_processes(options, scratch):
    data, engine = harness.data(options.data), {"engine.exchange": options.exchange}

    def once(folder):
        rival = process([sys.executable, mllib.__file__, data.train, folder / "mllib", options.rank])
        runs = {"textbook": harness.textbook(options.rank) | engine, "default": engine}
        paths = {"ratings": data.train, "items": options.items and data.items}
        return {
            f"whole {name} run": (rival, process(command("run", settings, **paths, output=folder / name)))
            for name, settings in runs.items()
        }

    print_medians(options, (once(scratch / str(number)) for number in range(options.repeats)))


def warm_session(options, scratch):
    spark, ratings = mllib.session(), harness.data(options.data).train
    settings = harness.textbook(options.rank) | {"engine.exchange": options.exchange}
    drain(mllib.fit(spark, min(ratings.iterdir()), options.rank, sweeps=2).recommendForAllUsers(10))
    harness.warm_up(spark, ratings, settings)

    def once():
        rival_fit, rival = timed(mllib.fit, spark, ratings, options.rank)
        rival_lists = timed(lambda: drain(rival.recommendForAllUsers(10)))[0]
        fit, model = timed(harness.fit, spark, ratings, settings)
        with model:
            lists = timed(lambda: drain(model.recommend()))[0]
        spark.catalog.clearCache()
        return {"textbook training": (rival_fit, fit), "top 10 for all users": (rival_lists, lists)}

    print_medians(options, (once() for _ in range(options.repeats)))
    spark.stop()


def accuracy(options, scratch):
    data = harness.data(options.data)
    process(command("run", harness.textbook(options.rank), ratings=data.train, pairs=data.test, output=scratch))
    both = pd.read_parquet(data.test).merge(pd.read_parquet(harness.latest(scratch) / "predictions"))
    ours = np.sqrt(np.mean((both.prediction - both.rating) ** 2))
    exact = exact_rmse(data.train.parent, options.rank, harness.PENALTY, mllib.SWEEPS)
    print(f"test RMSE: {ours:.4f}; by exact solves {exact:.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="9m", help=harness.data.__doc__)
    parser.add_argument("--items", action="store_true", help="give the whole runs the item table too")
    parser.add_argument("--rank", type=int, default=64)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--exchange", default="auto")
    harness.perform({"process": whole_processes, "warm": warm_session, "accuracy": accuracy}, parser)
