"""The one way in which work is distributed: a step runs a task on every block.

A task is a generator. It receives the cells that earlier steps addressed to its block, and yields cells to keep,
to send to another block or to report to the driver. Engines differ only in where tasks run and how cells travel.
"""

import json
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, Literal, NamedTuple, TypeAlias

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from recsys_spark.engine.cells import Cell, total
from recsys_spark.storage import Folder

REPORT = "report"
_CHUNK_ROWS = 2_000_000


class Letter(NamedTuple):
    channel: str
    to: int | None  # None keeps the cell in its own block
    cell: Cell


def keep(channel: str, cell: Cell) -> Letter:
    return Letter(channel, None, cell)


def send(channel: str, to: int, cell: Cell) -> Letter:
    return Letter(channel, int(to), cell)


def report(**cell: Any) -> Letter:
    return Letter(REPORT, None, cell)


Task = Callable[..., Iterable[Letter]]  # (block, **inputs)
ChunkTask = Callable[[pa.Table], Iterable[Letter]]
Source: TypeAlias = DataFrame | pa.Table


@dataclass(frozen=True)
class Channel:
    """Cells that one step wrote under one name, and how a task is to receive them."""

    step: int
    name: str
    delivery: Literal["one", "list", "everyone's"]
    resident: bool = False  # read more than once, so worth holding in place

    def from_every_block(self) -> "Channel":
        """The kept cells of all blocks, in block order. Only for engines whose tasks share storage."""
        return replace(self, delivery="everyone's")

    def as_mail(self) -> "Channel":
        return replace(self, delivery="list")

    def deliver(self, cells: list[Cell]) -> Cell | list[Cell]:
        return cells[0] if self.delivery == "one" else cells


@dataclass(frozen=True)
class Step:
    engine: "Engine"
    number: int

    def kept(self, name: str, *, resident: bool = False) -> Channel:
        """One cell in every block."""
        return Channel(self.number, name, "one", resident)

    def mail(self, name: str) -> Channel:
        """Any number of cells for each block, in the order of their senders."""
        return Channel(self.number, name, "list")

    def reports(self) -> Iterator[Cell]:
        return self.engine.read(self.mail(REPORT))

    def sums(self) -> Cell:
        return total(self.reports())


class Engine(ABC):
    name: str
    shares_storage = True  # any task can read any block's cells in place

    def __init__(self, spark: SparkSession | None, blocks: int, scratch: Folder | None = None) -> None:
        self.session, self.blocks, self.scratch = spark, blocks, scratch
        self.resumed_steps = 0
        self._numbers = count()
        self._fresh_numbers = count(time.time_ns())

    @property
    def spark(self) -> SparkSession:
        assert self.session is not None, "only work on Arrow tables runs without a session"
        return self.session

    def run(self, task: Task, **inputs: Channel | None) -> Step:
        """Call task(block, **inputs) for every block. Inputs of None are left out."""
        step = Step(self, next(self._numbers))
        self._run(step.number, task, {name: channel for name, channel in inputs.items() if channel})
        return step

    def run_again(self, task: Task, **inputs: Channel) -> None:
        """Like `run`, for a task whose effect lies outside the engine: a resumed run does not pass over it."""
        self._run(next(self._fresh_numbers), task, inputs)

    def scatter(self, source: Source, task: ChunkTask) -> Step:
        """Call task(table) on bounded chunks of the source's rows, wherever they are."""
        step = Step(self, next(self._numbers))
        self._scatter(step.number, source, task)
        return step

    def remembered(self, work: Callable[[], Any]) -> Any:
        """The JSON result of work in the driver, which a resumed run must not do again, or do differently."""
        start = next(self._numbers)
        result, after = self._once(start, lambda: (work(), next(self._numbers)))
        self._numbers = count(after)
        return result

    def _once(self, step: int, work: Callable[[], Any]) -> Any:
        """A finished step leaves a record in the scratch folder, so that a retry of the run passes over it."""
        record = self.scratch / f"{step}.json" if self.scratch else None
        if record and record.exists():
            self.resumed_steps += 1
            return json.loads(record.read_text())
        text = json.dumps(work())
        if record:
            record.write_text(text)
        return json.loads(text)

    @abstractmethod
    def _run(self, step: int, task: Task, inputs: dict[str, Channel]) -> None: ...

    @abstractmethod
    def _scatter(self, step: int, source: Source, task: ChunkTask) -> None: ...

    @abstractmethod
    def read(self, channel: Channel) -> Iterator[Cell]:
        """Bring a channel's cells to the driver, in block order."""

    @abstractmethod
    def frame(self, channel: Channel, convert: Callable[[Cell], pa.Table], schema: Any) -> DataFrame:
        """The rows of convert(cell), for all of a channel's cells."""

    @abstractmethod
    def release(self, *channels: Channel | None) -> None:
        """Free channels that no later step reads."""

    def drop_caches(self) -> None:  # noqa: B027
        """Free what Spark holds for this engine; the scratch folder stays."""

    def close(self) -> None:
        """Free everything. DataFrames that came from this engine stop working."""
        self.drop_caches()
        if self.scratch:
            self.scratch.delete()


def chunk_letters(task: ChunkTask, batches: Iterable[pa.RecordBatch]) -> Iterator[Letter]:
    chunk, rows = [], 0
    for batch in batches:
        chunk.append(batch)
        rows += len(batch)
        if rows >= _CHUNK_ROWS:
            yield from task(pa.Table.from_batches(chunk))
            chunk, rows = [], 0
    if rows:
        yield from task(pa.Table.from_batches(chunk))
