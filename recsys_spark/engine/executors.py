"""Whether the executors can import what the tasks need."""

import json

from pyspark.sql import SparkSession
from pyspark.sql import functions as sf

from recsys_spark import __version__
from recsys_spark.errors import InputError

NEEDED = ("recsys_spark", "numpy", "scipy", "pyarrow", "pandas", "threadpoolctl")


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
