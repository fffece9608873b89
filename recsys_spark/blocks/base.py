"""The one way in which work is distributed. A user lives in one block, and a task is a function of one block."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar

import numpy as np
import pyarrow as pa

from recsys_spark.io.collecting import BYTES_AT_ONCE
from recsys_spark.kernels.fields import each_field, total

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

T = TypeVar("T")
U = TypeVar("U")
Summary = TypeVar("Summary")

Source: TypeAlias = "DataFrame | pa.Table"
Addressed: TypeAlias = Iterable[tuple[int, T]]  # values, each with the number of the block that it is bound for

_CHUNK_ROWS, _CHUNK_BYTES = 2_000_000, 96 << 20
_COLLECTED_BYTES = BYTES_AT_ONCE  # up to here, the driver adds up the blocks' sums itself
_RANGE_BYTES = 4 << 20


class Blocks(ABC, Generic[T]):
    """One value for each block. Tasks must be pure: Spark may run them late, or again after losing an executor."""

    runtime: "Runtime"

    @abstractmethod
    def map(self, task: Callable[[T], U]) -> "Blocks[U]": ...

    @abstractmethod
    def zip(self, other: "Blocks[U]") -> "Blocks[tuple[T, U]]":
        """On Spark this shuffles both, as they were last persisted."""

    @abstractmethod
    def exchange(self, route: Callable[[T], Addressed[U]]) -> "Blocks[list[U]]":
        """Each block gets what was addressed to it, in the order of the senders."""

    @abstractmethod
    def persist(self) -> "Blocks[T]":
        """The same values, computed once. They are freed when nothing refers to them any more."""

    @abstractmethod
    def keep(self, summarise: Callable[[T], Summary]) -> "tuple[Blocks[T], list[Summary]]":
        """Persist the values now, and bring a summary of each to the driver in the same pass."""

    @abstractmethod
    def collect(self, bytes_each: int = 0) -> list[T]:
        """All values on the driver, in block order. The caller bounds their size, and says so if it may be large."""

    @abstractmethod
    def first(self) -> T:
        """The value of block 0."""

    def sum(self, bytes_each: int = 0) -> T:
        """Add up arrays, or dataclasses of arrays and numbers.

        Where the driver would receive too much, the blocks first add them up by ranges of rows, and it gets one copy.
        """
        if self.runtime.blocks * bytes_each <= _COLLECTED_BYTES or self.runtime.blocks <= 2:
            return total(self.collect(bytes_each))
        ranges = min(self.runtime.blocks, 1 + self.runtime.blocks * bytes_each // _RANGE_BYTES)
        added = self.exchange(partial(_by_range, ranges)).map(_total_if_any).collect(bytes_each // ranges)
        return each_field(_joined, *(part for part in added if part is not None))


class Runtime(ABC):
    """Where tasks run."""

    name: str  # its value of `engine.exchange`
    blocks: int

    @abstractmethod
    def numbers(self) -> Blocks[int]:
        """Each block's own number, for work that needs no users."""

    @abstractmethod
    def deal(
        self, source: Source, task: Callable[[pa.Table], tuple[Addressed[T], Summary]]
    ) -> tuple[Blocks[list[T]], list[Summary]]:
        """Read a table once. The task cuts a chunk of its rows into pieces for the blocks, and sums the chunk up."""

    def close(self) -> None:  # noqa: B027
        """Free all that was persisted."""


def chunks_of(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    chunk, rows, size = [], 0, 0
    for batch in batches:
        chunk.append(batch)
        rows, size = rows + len(batch), size + batch.nbytes
        if rows >= _CHUNK_ROWS or size >= _CHUNK_BYTES:
            yield pa.Table.from_batches(chunk)
            chunk, rows, size = [], 0, 0
    if rows:
        yield pa.Table.from_batches(chunk)


def _by_range(ranges: int, value: T) -> Addressed[T]:
    for number in range(ranges):
        yield number, each_field(partial(_range_of, number, ranges), value)


def _range_of(number: int, ranges: int, leaf: Any) -> Any:
    """A plain number goes whole into every range."""
    return np.array_split(leaf, ranges)[number] if np.ndim(leaf) else leaf


def _total_if_any(parts: list[T]) -> T | None:
    return total(parts) if parts else None


def _joined(*ranges: Any) -> Any:
    return np.concatenate(ranges) if np.ndim(ranges[0]) else ranges[0]
