"""How time, memory and shuffled bytes grow: python -m benchmarks.scale WORK ..."""

import argparse
import json
import os
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from multiprocessing import get_context

from pyspark.sql import SparkSession

from benchmarks import harness, mllib
from benchmarks.harness import command, process, row, timed

RANK = 64
TRAINING = ("training", "reading", "choosing", "learning", "linking", "finding what")  # the stages of `train`


def measured_run(ratings, output, settings=None, submit=None):
    """The whole process's seconds, its manifest and its peak memory."""
    memory = harness.PeakMemory()
    seconds = process(command("run", settings, submit, ratings=ratings, output=output), memory)
    return seconds, json.loads((harness.latest(output) / "manifest.json").read_text()), memory


def growth(options, scratch):
    """The default run on 10M and on 100M ratings."""
    row("ratings", "blocks", "process, s", "training, s", "sweeps alone, s", "lists, s", "driver, MB", "worker, MB")
    for name in ("10m", "100m"):
        seconds, manifest, memory = measured_run(harness.data(name).train, scratch / name)
        stages = manifest["seconds_per_stage"]
        times = [sum(s for stage, s in stages.items() if stage.startswith(of)) for of in (TRAINING, "training", "mak")]
        row(name, manifest["engine"]["blocks"], seconds, *times, memory["driver"], memory["worker"])


def many_users(options, scratch):
    """User factors of more than 1 GiB, on a cluster with a 1 GiB driver."""
    cluster = ["--master", f"local-cluster[{mllib.CORES},1,1024]", "--driver-memory", "1g"]
    settings = {"model.rank": 128, "model.sweeps": 1, "interest.sweeps": 1, "engine.exchange": options.exchange}
    seconds, manifest, memory = measured_run(harness.data("many-users").train, scratch, settings, cluster)
    factors = sum(file.stat().st_size for file in (harness.latest(scratch) / "model" / "user_factors").iterdir())
    row("engine", "user factors, GiB", "process, s", "driver, MB", "worker, MB")
    row(manifest["engine"], f"{factors / 2**30:.2f}", seconds, memory["driver"], memory["worker"])


def shuffled_bytes(options, scratch):
    """For one sweep: Spark's count of the bytes written to the shuffle in two sweeps, less that in one."""
    spark, ratings = mllib.session(), harness.data("9m").train

    def ours(blocks, sweeps):
        engine = {"engine.exchange": "shuffle", "engine.blocks": blocks, "engine.scratch": str(scratch)}
        harness.fit(spark, ratings, harness.textbook(RANK) | engine | {"model.sweeps": sweeps}).close()

    def written():
        spark._jsc.sc().listenerBus().waitUntilEmpty()
        time.sleep(1)
        return spark._jsc.sc().statusStore().executorSummary("driver").totalShuffleWrite()

    def for_one_sweep(train, blocks):
        counts = [written()]
        for sweeps in (1, 2):
            train(blocks, sweeps)
            counts.append(written())
        return (counts[2] - 2 * counts[1] + counts[0]) / 1e6

    row("blocks", "MLlib, MB", "recsys-spark, MB")
    for blocks in (2, 8, 32):
        row(
            blocks,
            for_one_sweep(lambda *size: mllib.fit(spark, ratings, RANK, *size), blocks),
            for_one_sweep(ours, blocks),
        )
    spark.stop()


def start_on(cores):
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])  # the JVM and the workers inherit it
    harness.warm_up(mllib.session(cores), harness.data("9m").train, harness.textbook(RANK))


def training_seconds():
    seconds, model = timed(harness.fit, SparkSession.active(), harness.data("9m").train, harness.textbook(RANK))
    model.close()
    return seconds


def cores(options, scratch):
    """Textbook training in two warm sessions that take turns, one held to one core and the other to two."""
    with ExitStack() as opened:
        seconds = {}
        for count in (1, 2):
            session = opened.enter_context(ProcessPoolExecutor(1, get_context("spawn")))
            session.submit(start_on, count).result()
            seconds[session] = []
        for session in [*seconds] * options.repeats:
            seconds[session].append(session.submit(training_seconds).result())
    print("one core, two cores:", *seconds.values(), file=sys.stderr)
    one, two = map(statistics.median, seconds.values())
    row("one core, s", "two cores, s", "ratio")
    row(one, two, f"{one / two:.2f}x")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3, help="for `cores`")
    parser.add_argument("--exchange", default="shuffle", help="for `users`")
    harness.perform({"growth": growth, "users": many_users, "bytes": shuffled_bytes, "cores": cores}, parser)
