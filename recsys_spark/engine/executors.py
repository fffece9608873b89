"""Whether the executors can import what the tasks need, and reach the folders."""

import json
import re
from uuid import uuid4

from pyspark.sql import SparkSession
from pyspark.sql import functions as sf

from recsys_spark import __version__
from recsys_spark.errors import InputError, explained
from recsys_spark.storage import Folder, is_connect

NEEDED = ("recsys_spark", "numpy", "scipy", "pyarrow", "pandas", "threadpoolctl")
_PROBE_ROWS = 10_000


def executor_versions(spark: SparkSession, tasks: int, needed: tuple[str, ...] = NEEDED) -> dict[str, str]:
    """Refuses executors that lack a package, or have another release of this one."""

    def versions() -> str:  # nested, so that it travels by value and needs none of the packages itself
        found = {}
        for name in needed:
            try:
                found[name] = __import__(name).__version__
            except ImportError:
                found[name] = None
        return json.dumps(found)

    answers = spark.range(tasks, numPartitions=tasks).select(sf.udf(versions, "string", useArrow=False)()).collect()
    executors = [json.loads(answer[0]) for answer in answers]
    if missing := [name for name in needed if not all(executor[name] for executor in executors)]:
        raise InputError(
            f"The executors cannot import {', '.join(missing)}. Install that in their Python, or ship it with "
            "--py-files or --archives (see docs/operations.md)."
        )
    if others := {executor["recsys_spark"] for executor in executors} - {__version__}:
        raise InputError(
            f"The executors have recsys-spark {others.pop()}, and the driver {__version__}. Install the same on both."
        )
    return dict(executors[0])


def on_this_machine(spark: SparkSession) -> bool:
    """Whether tasks run beside the driver, with its packages and its disk."""
    return not is_connect(spark) and bool(re.match(r"local(\[|$)", str(spark.sparkContext.master)))


def require_shared(spark: SparkSession, folder: Folder, setting: str, shown: Folder | None = None) -> None:
    """Refuses a folder in which the driver does not see what the executors write."""
    if on_this_machine(spark):
        return
    probe, uri = folder / f"probe-{uuid4().hex}", (shown or folder).uri
    try:
        with explained(f"The executors cannot write to {uri}. Give {setting} a folder that all machines share"):
            # Spark cuts a range into a partition for each core, and each writes a file.
            spark.range(_PROBE_ROWS).write.parquet(probe.uri)
        found = sum((probe / name).parquet_rows() or 0 for name in probe.file_sizes() if name[0] not in "._")
    finally:
        probe.delete()
    if found != _PROBE_ROWS:
        raise InputError(
            f"The executors cannot reach {uri}: what they write there does not appear on the driver. "
            f"Give {setting} a folder that all machines share, such as an hdfs:// or s3a:// URI or a common mount."
        )
