"""What Spark's event log says of an application."""

import json
from typing import NamedTuple


class Totals(NamedTuple):
    jobs: int
    shuffled: int  # bytes, as are the rest
    results: int
    broadcast: int  # as the executors received it

    @property
    def moved(self):
        return self.shuffled + self.results + self.broadcast


def logging_to(folder, blocks=False):
    """Options of spark-submit. Broadcasts show only with `blocks`."""
    folder.mkdir(parents=True)
    settings = {"enabled": True, "dir": folder, "compress": False, "rolling.enabled": False}
    settings["logBlockUpdates.enabled"] = blocks
    return [f"--conf=spark.eventLog.{key}={value}" for key, value in settings.items()]


def totals(folder):
    (log,) = (file for file in folder.iterdir() if not file.name.startswith("."))
    jobs, shuffled, results, pieces = 0, 0, 0, {}
    for event in map(json.loads, log.read_text().splitlines()):
        jobs += event["Event"] == "SparkListenerJobStart"
        if metrics := event.get("Task Metrics"):
            shuffled += metrics["Shuffle Write Metrics"]["Shuffle Bytes Written"]
            results += metrics["Result Size"]
        if (block := event.get("Block Updated Info")) and "_piece" in block["Block ID"]:
            place, size = (
                (block["Block Manager ID"]["Executor ID"], block["Block ID"]),
                block["Memory Size"] + block["Disk Size"],
            )
            if place[0] != "driver":
                pieces[place] = max(pieces.get(place, 0), size)
    return Totals(jobs, shuffled, results, sum(pieces.values()))
