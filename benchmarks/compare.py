"""Time recsys-spark beside MLlib ALS, in one run: python -m benchmarks.compare WORK ..."""

import argparse
import statistics
import sys
from functools import partial

import numpy as np
import pandas as pd

from benchmarks import events, harness, mllib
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
    """Ours is submitted with nothing but the master."""
    data, master = harness.data(options.data), options.master
    paths = {"ratings": data.train, "items": options.items and data.items}

    def seconds_of(name, folder, line):
        seconds = process(line(events.logging_to(folder / f"{name}-events")))
        print(f"{name}: {events.totals(folder / f'{name}-events').jobs} Spark jobs", file=sys.stderr)
        return seconds

    def once(folder):
        def rival(logging):
            script = [mllib.__file__, data.train, folder / "mllib", options.rank]
            return [*harness.submit_like_mllib(master), *logging, *script]

        def ours(name, settings, logging):
            return command("run", settings, ["--master", master, *logging], **paths, output=folder / name)

        rival_seconds, runs = (
            seconds_of("MLlib", folder, rival),
            {"textbook": harness.textbook(options.rank), "default": {}},
        )
        return {
            f"whole {name} run": (rival_seconds, seconds_of(name, folder, partial(ours, name, settings)))
            for name, settings in runs.items()
        }

    print_medians(options, (once(scratch / str(number)) for number in range(options.repeats)))


def bytes_moved(options, scratch):
    """In one sweep: the bytes of shuffles, results and broadcasts in three sweeps, less those in one, halved."""

    def moved(who, sweeps):
        log, arguments = (
            scratch / f"{who}-{sweeps}",
            [who, harness.data(options.data).train, options.rank, options.blocks, sweeps],
        )
        submit = [*harness.submit_like_mllib(options.master), *events.logging_to(log, blocks=True)]
        process([*submit, harness.ROOT / "benchmarks" / "train_only.py", *arguments])
        print(who, sweeps, events.totals(log), file=sys.stderr)
        return events.totals(log).moved

    rival, ours = ((moved(who, 3) - moved(who, 1)) / 2e6 for who in ("mllib", "recsys-spark"))
    harness.row(f"megabytes in a sweep at {options.blocks} blocks", rival, ours, f"{rival / ours:.1f}x")


def warm_session(options, scratch):
    spark, ratings = mllib.session(options.master), harness.data(options.data).train
    settings = harness.textbook(options.rank)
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
    process(command("run", harness.textbook(options.rank), ratings=data.train, pairs=data.test, output=scratch / "out"))
    both = pd.read_parquet(data.test).merge(pd.read_parquet(harness.latest(scratch / "out") / "predictions"))
    ours = np.sqrt(np.mean((both.prediction - both.rating) ** 2))
    exact = exact_rmse(data.train.parent, options.rank, harness.PENALTY, mllib.SWEEPS)
    print(f"test RMSE: {ours:.4f}; by exact solves {exact:.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="9m", help=harness.data.__doc__)
    parser.add_argument("--items", action="store_true", help="give the whole runs the item table too")
    parser.add_argument("--rank", type=int, default=64)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--blocks", type=int, default=32, help="for `bytes`")
    harness.perform(
        {"process": whole_processes, "warm": warm_session, "bytes": bytes_moved, "accuracy": accuracy}, parser
    )
