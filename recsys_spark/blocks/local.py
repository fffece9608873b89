"""Small jobs: every task runs in the driver, at once, which spares them Spark's cost of 0.1 s and more a stage."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pyarrow as pa

from recsys_spark.blocks.base import Addressed, Blocks, Runtime, Source, Summary, T, U, chunks_of
from recsys_spark.io.collecting import collect_table
from recsys_spark.kernels.threads import one_blas_thread

_THREADS = 2


@dataclass(frozen=True)
class LocalRuntime(Runtime):
    name = "memory"

    blocks: int = 1

    def numbers(self) -> Blocks[int]:
        return LocalBlocks(self, list(range(self.blocks)))

    def deal(
        self, source: Source, task: Callable[[pa.Table], tuple[Addressed[T], Summary]]
    ) -> tuple[Blocks[list[T]], list[Summary]]:
        results = [task(chunk) for chunk in chunks_of(collect_table(source).to_batches())]
        return self.delivered([pieces for pieces, _ in results]), [summary for _, summary in results]

    def holding(self, value: T) -> Blocks[T]:
        """For a runtime of one block."""
        return LocalBlocks(self, [value])

    def run(self, task: Callable[[T], U], values: list[T]) -> list[U]:
        with one_blas_thread(), ThreadPoolExecutor(min(len(values), _THREADS)) as pool:
            return list(pool.map(task, values))

    def delivered(self, sent: list[Addressed[T]]) -> Blocks[list[T]]:
        received: list[list[T]] = [[] for _ in range(self.blocks)]
        for addressed in sent:
            for block, value in addressed:
                received[block].append(value)
        return LocalBlocks(self, received)


class InlineRuntime(LocalRuntime):
    """For one user's request: it starts no thread, and leaves the process's BLAS as it is."""

    def run(self, task: Callable[[T], U], values: list[T]) -> list[U]:
        return list(map(task, values))


@dataclass(frozen=True)
class LocalBlocks(Blocks[T]):
    runtime: LocalRuntime
    values: list[T]

    def map(self, task: Callable[[T], U]) -> Blocks[U]:
        return LocalBlocks(self.runtime, self.runtime.run(task, self.values))

    def zip(self, other: Blocks[U]) -> Blocks[tuple[T, U]]:
        return LocalBlocks(self.runtime, list(zip(self.values, other.collect(), strict=True)))

    def exchange(self, route: Callable[[T], Addressed[U]]) -> Blocks[list[U]]:
        sent: Blocks[Addressed[U]] = self.map(lambda value: list(route(value)))
        return self.runtime.delivered(sent.collect())

    def persist(self) -> Blocks[T]:
        return self

    def keep(self, summarise: Callable[[T], Summary]) -> tuple[Blocks[T], list[Summary]]:
        return self, self.map(summarise).collect()

    def collect(self, bytes_each: int = 0) -> list[T]:
        return list(self.values)

    def first(self) -> T:
        return self.values[0]
