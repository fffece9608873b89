"""Stages of a job: their log lines, their names in the Spark UI and their seconds."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

log = logging.getLogger("recsys_spark")


class Stages:
    def __init__(
        self, name_jobs: Callable[[str], AbstractContextManager[object]] = nullcontext, *, quiet: bool = False
    ) -> None:
        self._level = logging.DEBUG if quiet else logging.INFO
        self._name_jobs = name_jobs
        self._open: list[str] = []
        self.seconds: dict[str, float] = {}

    @contextmanager
    def __call__(self, name: str) -> Iterator[None]:
        """Time a stage, less the stages within it."""
        self._open.append(name)
        log.log(self._level, "%s", name.capitalize(), extra={"stage": name.capitalize()})
        start, counted = time.monotonic(), sum(self.seconds.values())
        try:
            with self.naming_jobs():
                yield
        finally:
            inner = sum(self.seconds.values()) - counted
            self.seconds[name] = self.seconds.get(name, 0) + time.monotonic() - start - inner
            self._open.pop()

    def naming_jobs(self) -> AbstractContextManager[object]:
        """Names this thread's Spark jobs after the stage that is open."""
        return self._name_jobs(f"recsys-spark: {self._open[-1]}")

    def rounded_seconds(self) -> dict[str, float]:
        return {name: round(value, 2) for name, value in self.seconds.items()}

    def sweep(self, sweep: int, most: int, cost: float) -> None:
        stage = self._open[-1].capitalize() if self._open else "Training"
        progress = {"stage": stage, "done": sweep, "of": most}
        log.log(self._level, "%s: sweep %d of %d, cost %.6g", stage, sweep, most, cost, extra=progress)
