"""Whether the executors can import what the tasks need, and reach the folders."""

import json
import re
from uuid import uuid4

from pyspark.sql import SparkSession
from pyspark.sql import functions as sf

from recsys_spark import __version__
from recsys_spark.errors import InputError, explained
from recsys_spark.io.storage import Folder, has_scheme, is_connect

NEEDED = ("recsys_spark", "numpy", "scipy", "pyarrow", "pandas", "threadpoolctl")
_PROBE_ROWS = 10_000


def executor_versions(spark: SparkSession, needed: tuple[str, ...] = NEEDED) -> dict[str, str]:
    """Refuses executors that lack a package, or have another release of this one."""

    def versions() -> str:  # nested, so that it travels by value and needs none of the packages itself
        found = {}
        for name in needed:
            try:
                found[name] = __import__(name).__version__
            except ImportError:
                found[name] = None
        return json.dumps(found)

    # Spark cuts a range into a partition for each core. Only the first row of each is asked.
    first_rows = spark.range(_PROBE_ROWS).where(sf.monotonically_increasing_id() % (1 << 33) == 0)
    answers = first_rows.select(sf.udf(versions, "string", useArrow=False)()).collect()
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


def require_packages(spark: SparkSession) -> None:
    if not on_this_machine(spark):
        executor_versions(spark)


def require_shared(spark: SparkSession, location: str, setting: str, within: str = "") -> None:
    """Refuses a folder in which the driver does not see what the executors write. The probe goes `within` it."""
    if on_this_machine(spark):
        return
    folder, name = Folder.at(location, spark), f"{within}/_probe-{uuid4().hex}".lstrip("/")
    # A Connect server reads a bare path in its own default store, as it does the input. It must be this folder too.
    bare = is_connect(spark) and not has_scheme(location)
    probe = folder / name
    try:
        with explained(f"The executors cannot write to {folder.uri}. Give {setting} a folder that all machines share"):
            spark.range(_PROBE_ROWS).write.parquet(f"{location}/{name}" if bare else probe.uri)
        found = sum((probe / file).parquet_rows() or 0 for file in probe.file_sizes() if file[0] not in "._")
    finally:
        probe.delete()
    if found != _PROBE_ROWS:
        raise InputError(
            f"The executors cannot reach {folder.uri}: what they write there does not appear on the driver. "
            f"Give {setting} a folder that all machines share, such as an hdfs:// or s3a:// URI or a common mount."
        )
