"""Time recsys-spark beside MLlib ALS, in one run: python -m benchmarks.compare [WORK ...]."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import mllib
from benchmarks.exact import exact_rmse
from benchmarks.generate import generate
from recsys_spark import Recommender
from recsys_spark.models.registry import METHODS

ROOT = Path(__file__).parent.parent
TEXTBOOK, PENALTY = ROOT / "conf" / "textbook.toml", 30


def textbook_settings(rank):
    return {"model.rank": rank, "model.regularization": PENALTY, "model.sweeps": mllib.SWEEPS, "model.tolerance": 0}


def timed(work, *arguments):
    start = time.monotonic()
    result = work(*arguments)
    return time.monotonic() - start, result


def process(*command):
    finished = subprocess.run([sys.executable, *map(str, command)], capture_output=True, text=True)
    if finished.returncode:
        sys.exit(finished.stderr)


def our_run(ratings, output, *options):
    process("-m", "recsys_spark", "run", "--ratings", ratings, "--output", output, *options)


def textbook_options(options):
    settings = textbook_settings(options.rank) | {"engine.exchange": options.exchange}
    return ["--config", TEXTBOOK, *(f"--set={key}={value}" for key, value in settings.items())]


def whole_processes(options, scratch):
    ratings = options.data / "train"
    rival = timed(process, ROOT / "benchmarks" / "mllib.py", ratings, scratch / "mllib", options.rank)[0]
    textbook = timed(our_run, ratings, scratch / "textbook", *textbook_options(options))[0]
    default = timed(our_run, ratings, scratch / "default", f"--set=engine.exchange={options.exchange}")[0]
    return {"whole textbook run": (rival, textbook), "whole default run": (rival, default)}


def warm_session(options, scratch):
    spark, ratings = mllib.session(), options.data / "train"
    mllib.require_native_blas(spark)
    settings = textbook_settings(options.rank) | {"engine.exchange": options.exchange}

    def our_fit(path, **changes):
        return Recommender(settings | changes, config=TEXTBOOK).fit(spark.read.parquet(str(path)))

    def drain(frame):
        frame.write.format("noop").mode("overwrite").save()

    first_part = min(ratings.iterdir())  # warms up the JVM and the Python workers, for both
    drain(mllib.fit(spark, first_part, options.rank, sweeps=2).recommendForAllUsers(10))
    with our_fit(first_part, engine={"blocks": mllib.CORES}) as model:
        drain(model.recommend())
    rival_fit, rival = timed(mllib.fit, spark, ratings, options.rank)
    rival_lists = timed(lambda: drain(rival.recommendForAllUsers(10)))[0]
    fit, model = timed(our_fit, ratings)
    with model:
        lists = timed(lambda: drain(model.recommend()))[0]
    spark.catalog.clearCache()
    return {"textbook training": (rival_fit, fit), "top 10 for all users": (rival_lists, lists)}


def accuracy(options, scratch):
    test = options.data / "test"
    our_run(options.data / "train", scratch, "--pairs", test, *textbook_options(options))
    run = scratch / json.loads((scratch / "latest.json").read_text())["path"]
    both = pd.read_parquet(test).merge(pd.read_parquet(run / "predictions"))
    ours = np.sqrt(np.mean((both.prediction - both.rating) ** 2))
    print(f"test RMSE: {ours:.4f}; by exact solves {exact_rmse(options.data, options.rank, PENALTY, mllib.SWEEPS):.4f}")
    return {}


def methods(options, scratch):
    """Each method's whole run, with item content; these have no rival."""
    tables = [options.data / "train", "--items", options.data / "items.parquet"]
    for method in METHODS:
        seconds = timed(our_run, tables[0], scratch / method, *tables[1:], f"--set=recommend.method={method}")[0]
        print(f"| `{method}` | {seconds:.0f} |", flush=True)
    return {}


WORK = {"methods": methods, "process": whole_processes, "warm": warm_session, "accuracy": accuracy}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", nargs="*", help=f"any of {', '.join(WORK)}; by default all")
    parser.add_argument("--data", type=Path, default=ROOT / "benchmarks" / "data" / "9m", help="generated if absent")
    parser.add_argument("--rank", type=int, default=64)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--exchange", default="auto")
    options = parser.parse_args()
    if not options.data.exists():
        generate(options.data)
    times = {}
    for work in options.work or WORK:
        for _ in range(1 if work in ("accuracy", "methods") else options.repeats):
            with tempfile.TemporaryDirectory() as scratch:
                for name, pair in WORK[work](options, Path(scratch)).items():
                    times.setdefault(name, []).append(pair)
                    print(f"{name}: MLlib {pair[0]:.1f} s, recsys-spark {pair[1]:.1f} s", file=sys.stderr)
    print(
        f"| rank {options.rank}, median of {options.repeats} | MLlib, s | recsys-spark, s | ratio |\n|---|---|---|---|"
    )
    for name, pairs in times.items():
        rival, ours = map(statistics.median, zip(*pairs, strict=True))
        print(f"| {name} | {rival:.1f} | {ours:.1f} | {rival / ours:.1f}x |")


if __name__ == "__main__":
    main()
