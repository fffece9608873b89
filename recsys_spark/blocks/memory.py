"""The memory that training needs, as Spark settings, and whether the job has it. docs/performance.md has the runs
that these figures come from.
"""

import os
import re
from dataclasses import dataclass
from math import ceil, inf
from pathlib import Path
from typing import Self

from pyspark.sql import SparkSession

from recsys_spark.blocks.base import Runtime
from recsys_spark.config.settings import Settings
from recsys_spark.errors import InputError
from recsys_spark.io.size import Size
from recsys_spark.io.storage import is_connect

_MIB, _GIB = 1 << 20, 1 << 30
_IDLE_TASK, _IDLE_DRIVER = 300 * _MIB, 900 * _MIB
_FOR_A_RATING, _FOR_A_USERS_NUMBER = 200, 100  # bytes, in a task
_FOR_AN_ITEMS_LINKS = 2000
_FOR_AN_ITEMS_NUMBER = {"interest": 40, "self-tuning": 120}
_FOR_A_REHEARSED_USER, _REHEARSED_USERS, _REHEARSED_RATINGS = 130_000, 20_000, 600_000
_FOR_A_REHEARSED_ITEM, _LARGEST_REHEARSAL = 30_000, 3_000_000_000
_COPIES_OF_AN_ID = 6
_CERTAIN = 0.5  # so much of an estimate is needed for sure
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


@dataclass(frozen=True)
class MemoryNeed:
    """Peak bytes of Python."""

    task: int
    driver: int
    tasks: int  # that can run at once; 0 if all work is the driver's

    @classmethod
    def of(cls, size: Size, settings: Settings, runtime: Runtime, *, has_ratings: bool) -> Self:
        rank, is_self_tuning = settings.model.rank, has_ratings and settings.model.regularization == "auto"
        for_an_item = rank * _FOR_AN_ITEMS_NUMBER["self-tuning" if is_self_tuning else "interest"]
        for_an_item += _FOR_AN_ITEMS_LINKS * (settings.recommend.method != "collaborative")
        catalogue = size.items * for_an_item + _COPIES_OF_AN_ID * size.item_id_bytes
        users = max(_FOR_A_RATING * size.rows, _FOR_A_USERS_NUMBER * rank * size.users)
        rehearsed = min(size.users, _REHEARSED_USERS, size.users * _REHEARSED_RATINGS // max(size.rows, 1))
        rehearsal = min(_FOR_A_REHEARSED_USER * rehearsed + _FOR_A_REHEARSED_ITEM * size.items, _LARGEST_REHEARSAL)
        rehearsal *= settings.recommend.method == "auto"
        driver = _IDLE_DRIVER + max(catalogue, rehearsal + catalogue // 3)  # the two peaks come at different times
        if runtime.name == "memory":
            return cls(0, driver + _FOR_A_RATING * size.rows, 0)
        return cls(_IDLE_TASK + users // runtime.blocks + catalogue // 4, driver, runtime.blocks)

    def as_spark_settings(self, spark: SparkSession) -> str:
        settings = {"driver.memory": "1g", "driver.memoryOverhead": _as_setting(self.driver)}
        if self.tasks:
            cores = int(_given(spark, "spark.executor.cores") or 1)
            heap = cores * (2 if spark.version.startswith("3.") else 1)  # 3.5 hands a task its input in one batch
            settings |= {"executor.cores": str(cores), "executor.memory": f"{heap}g"}
            settings["executor.memoryOverhead"] = _as_setting(cores * self.task)
        return " ".join(f"--conf spark.{key}={value}" for key, value in settings.items())

    def require_room(self, spark: SparkSession) -> None:
        """Only where the memory is known, and falls far short."""
        master = _given(spark, "spark.master") or ""
        cores = min(spark.sparkContext.defaultParallelism, self.tasks) if re.match(r"local(\[|$)", master) else 0
        places = [("this machine", self.driver + cores * self.task, _memory_here())]
        if self.tasks and master.startswith(("yarn", "k8s")):
            places.append(
                ("an executor", int(_given(spark, "spark.executor.cores") or 1) * self.task, _of_executor(spark))
            )
        for place, needed, available in places:
            if _CERTAIN * needed > available:
                raise InputError(
                    f"This job needs about {needed / _GIB:.1f} GiB on {place}, which has {available / _GIB:.1f}. "
                    f"Submit it with {self.as_spark_settings(spark)}, on machines that have that much. "
                    "A lower model.rank or fewer items need less, and so does each task of more engine.blocks."
                )


def _as_setting(size: int) -> str:
    return f"{512 * ceil(size / (512 * _MIB))}m"


def _given(spark: SparkSession, key: str) -> str | None:
    """A Connect client is not told of its server's memory."""
    return None if is_connect(spark) else spark.sparkContext.getConf().get(key)


def _memory_here() -> float:
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else "max"
    return min(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), inf if limit == "max" else int(limit))


def _of_executor(spark: SparkSession) -> float:
    """Its container holds the heap and Python together."""

    def size(key: str, unset: float) -> float:
        given = re.fullmatch(r"(\d+)([kmgt]?)b?", (_given(spark, f"spark.executor.{key}") or "").strip().lower())
        return int(given[1]) * 1024 ** (1 + "kmgt".index(given[2] or "m")) if given else unset

    heap, factor = size("memory", _GIB), float(_given(spark, "spark.executor.memoryOverheadFactor") or 0.4)
    return heap + size("memoryOverhead", factor * heap) + size("pyspark.memory", 0)
