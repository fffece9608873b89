"""How time and memory grow: python -m benchmarks.scale WORK ..."""

import argparse
import json

from benchmarks import harness
from benchmarks.harness import command, process, row

TRAINING = ("training", "reading", "choosing", "learning", "linking", "finding what")  # the stages of `train`


def measured_run(ratings, output, master, settings=None):
    """The whole process's seconds, its manifest and its peak memory."""
    memory = harness.PeakMemory()
    seconds = process(command("run", settings, ["--master", master], ratings=ratings, output=output), memory)
    return seconds, json.loads((harness.latest(output) / "manifest.json").read_text()), memory


def growth(options, scratch):
    """The default run on 10M and on 100M ratings."""
    row("ratings", "blocks", "process, s", "training, s", "sweeps alone, s", "lists, s", "driver, MB", "worker, MB")
    for name in ("10m", "100m"):
        seconds, manifest, memory = measured_run(harness.data(name).train, scratch / name, options.master)
        stages = manifest["seconds_per_stage"]
        times = [sum(s for stage, s in stages.items() if stage.startswith(of)) for of in (TRAINING, "training", "mak")]
        row(name, manifest["engine"]["blocks"], seconds, *times, memory["driver"], memory["worker"])


def many_users(options, scratch):
    """User factors of more than 1 GiB, with Spark's default of 1 GiB of heap for the driver and for each executor."""
    settings, output = {"model.rank": 128, "model.sweeps": 1, "interest.sweeps": 1}, scratch / "out"
    seconds, manifest, memory = measured_run(harness.data("many-users").train, output, options.master, settings)
    factors = sum(file.stat().st_size for file in (harness.latest(output) / "model" / "user_factors").iterdir())
    row("engine", "user factors, GiB", "process, s", "driver, MB", "worker, MB")
    row(manifest["engine"], f"{factors / 2**30:.2f}", seconds, memory["driver"], memory["worker"])


if __name__ == "__main__":
    harness.perform({"growth": growth, "users": many_users}, argparse.ArgumentParser(description=__doc__))
