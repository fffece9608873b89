"""Stages of a job: their log lines, their names in the Spark UI and their seconds."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from pyspark.sql import SparkSession

from recsys_spark.storage import is_connect

log = logging.getLogger("recsys_spark")


class Stages:
    def __init__(self, spark: SparkSession | None = None, *, quiet: bool = False) -> None:
        self._level = logging.DEBUG if quiet else logging.INFO
        self._open: list[str] = []
        self.seconds: dict[str, float] = {}
        self._context = None if spark is None or is_connect(spark) else spark.sparkContext

    @contextmanager
    def __call__(self, name: str) -> Iterator[None]:
        """Time a stage, less the stages within it."""
        self._open.append(name)
        log.log(self._level, "%s", name.capitalize(), extra={"stage": name.capitalize()})
        outer = self._describe(f"recsys-spark: {name}")
        start, counted = time.monotonic(), sum(self.seconds.values())
        try:
            yield
        finally:
            inner = sum(self.seconds.values()) - counted
            self.seconds[name] = self.seconds.get(name, 0) + time.monotonic() - start - inner
            self._describe(outer)
            self._open.pop()

    def rounded_seconds(self) -> dict[str, float]:
        return {name: round(value, 2) for name, value in self.seconds.items()}

    def sweep(self, most: int, sweep: int, cost: float) -> None:
        stage = self._open[-1].capitalize()
        log.log(
            self._level,
            "%s: sweep %d of %d, cost %.6g",
            stage,
            sweep,
            most,
            cost,
            extra={"stage": stage, "done": sweep, "of": most},
        )

    def _describe(self, description: str | None) -> str | None:
        if self._context is None:
            return None
        outer = self._context.getLocalProperty("spark.job.description")
        self._context.setJobDescription(description)  # type: ignore[arg-type]
        return outer
