"""Blocks on Spark, alike for a local master, a cluster and Connect.

A block's value is a few binary rows in one partition of a DataFrame. Maps are only noted. When a result is needed, all
of them run in a single `mapInArrow`.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from typing import Any
from uuid import uuid4
from weakref import WeakSet

import pyarrow as pa
from pyspark import StorageLevel
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType

from recsys_spark.blocks import wire, workers
from recsys_spark.blocks.base import Addressed, Blocks, Runtime, Source, Summary, T, U
from recsys_spark.blocks.caching import Cached, wait_until_freed
from recsys_spark.blocks.shipping import Shipment, ship
from recsys_spark.errors import InputError
from recsys_spark.io.collecting import bytes_in_a_round, in_rounds, offers_arrow
from recsys_spark.io.storage import Folder

_KEYS_TRIED = 24  # for each block; enough to hit every partition
_EMPTY_ROW = (
    "cast(id as int) as block",
    "'' as input",
    "0 as sender",
    "0 as serial",
    "0 as piece",
    "binary(null) as data",
)


class SparkRuntime(Runtime):
    name = "shuffle"

    def __init__(
        self, spark: SparkSession, blocks: int, scratch: Callable[[], Folder] | None = None, level: str = "DISK_ONLY"
    ) -> None:
        """`scratch` gives a folder for the blocks, and is called only where the platform refuses to cache."""
        self.spark, self.blocks, self._scratch = spark, blocks, scratch
        self._level = getattr(StorageLevel, level)
        self._cached: WeakSet[Cached] = WeakSet()

    def numbers(self) -> Blocks[int]:
        return SparkBlocks(self, self.empty_rows(partitions=self.blocks), workers.read_number, placed=True)

    def deal(
        self, source: Source, task: Callable[[pa.Table], tuple[Addressed[T], Summary]]
    ) -> tuple[Blocks[list[T]], list[Summary]]:
        rows, _ = self.apply(source, partial(workers.write_dealt, task))
        return self.stored(rows, workers.read_all, placed=False).with_summaries()

    def close(self) -> None:
        for cached in list(self._cached):
            cached.free()
        wait_until_freed()

    def empty_rows(self, partitions: int = 1) -> DataFrame:
        """One for each block, so that a block's task runs even if nothing was sent to it."""
        return self.spark.range(self.blocks, numPartitions=partitions).selectExpr(*_EMPTY_ROW)

    def apply(
        self, rows: DataFrame, program: workers.Program, schema: StructType | str = wire.SCHEMA
    ) -> tuple[DataFrame, Shipment]:
        shipment = ship(self.spark, program)
        return rows.mapInArrow(partial(workers.run, shipment.open), schema), shipment

    def shuffled(self, rows: DataFrame) -> DataFrame:
        """Each block's rows in one partition."""
        keyed = rows.union(self.empty_rows()).selectExpr("*", f"array({self._keys})[block] as key")
        return keyed.repartition(self.blocks, "key").drop("key")

    @cached_property
    def _keys(self) -> str:
        """Hashing n block numbers into n partitions would leave a third empty, so each block gets a key that fits."""
        partition_of_key = (
            f"transform(sequence(0, {_KEYS_TRIED * (self.blocks + 8)}), k -> pmod(hash(k), {self.blocks}))"
        )
        partitions = self.spark.sql(f"SELECT {partition_of_key} FROM VALUES (0)").collect()[0][0]  # takes no job
        key_of = {partition: key for key, partition in enumerate(partitions)}
        return ", ".join(str(key_of.get(block, block)) for block in range(self.blocks))

    def stored(self, rows: DataFrame, read: workers.Reader, *, placed: bool) -> "SparkBlocks[Any]":
        try:
            cached = Cached(rows, self._level)
        except PySparkException:  # serverless platforms have no cache
            return SparkBlocks(self, self._through_scratch(rows), read, placed=False)
        self._cached.add(cached)
        return SparkBlocks(self, cached.frame, read, placed, (cached,))

    def _through_scratch(self, rows: DataFrame) -> DataFrame:
        if self._scratch is None:
            raise InputError("This session refuses to cache. Set engine.scratch to a folder that all machines share.")
        folder = self._scratch() / f"blocks-{uuid4().hex}"
        rows.write.option("compression", "none").parquet(folder.uri)
        return self.spark.read.schema(wire.SCHEMA).parquet(folder.pattern)


@dataclass(frozen=True, eq=False)
class SparkBlocks(Blocks[T]):
    runtime: SparkRuntime
    rows: DataFrame
    read: workers.Reader  # with the maps that have been noted
    placed: bool  # whether each block's rows are already in one partition
    caches: tuple[Cached, ...] = ()  # that `rows` reads, and that last as long as this does

    def map(self, task: Callable[[T], U]) -> Blocks[U]:
        read = partial(workers.read_mapped, self.read, task)
        return SparkBlocks(self.runtime, self.rows, read, self.placed, self.caches)

    def zip(self, other: Blocks[U]) -> Blocks[tuple[T, U]]:
        assert isinstance(other, SparkBlocks)
        rows = self._named("L").union(other._named("R"))
        read = partial(workers.read_zipped, self.read, other.read)
        return SparkBlocks(self.runtime, rows, read, placed=False, caches=self.caches + other.caches)

    def exchange(self, route: Callable[[T], Addressed[U]]) -> Blocks[list[U]]:
        rows, _ = self._apply(partial(workers.write_routed, self.read, route))
        return SparkBlocks(self.runtime, rows, workers.read_all, placed=False, caches=self.caches)

    def persist(self) -> Blocks[T]:
        stored = self._stored(None)
        return replace(stored, caches=stored.caches + self.caches)  # it has yet to read them

    def keep(self, summarise: Callable[[T], Summary]) -> tuple[Blocks[T], list[Summary]]:
        return self._stored(summarise).with_summaries()

    def collect(self, bytes_each: int = 0) -> list[T]:
        if (size := self.runtime.blocks * bytes_each) > bytes_in_a_round(self.rows):
            stored = self._stored(None)  # so that the tasks do not run again in each round
            return _collected(in_rounds(stored.rows, size, "block", "piece"), "")
        rows, shipment = self._apply(partial(workers.write_values, self.read, None))
        try:
            return _collected(in_rounds(rows, size, "block", "piece"), "")
        finally:
            shipment.discard()

    def first(self) -> T:
        rows = self.rows if self.placed else self.runtime.shuffled(self.rows.where("block = 0"))
        return replace(self, rows=rows.where("block = 0"), placed=True).collect()[0]

    def as_frame(self, convert: Callable[[T], Iterable[pa.Table]], schema: StructType) -> DataFrame:
        return self._apply(partial(workers.write_table, self.read, convert), schema)[0]

    def with_summaries(self) -> tuple[Blocks[T], list[Any]]:
        """Of stored rows. Reading the summaries is what fills the cache."""
        summaries = _collected([self.rows.where(f"input = '{wire.SUMMARY}'")], wire.SUMMARY)
        return replace(self, rows=self.rows.where(f"input <> '{wire.SUMMARY}'")), summaries

    def _stored(self, summarise: Callable[[T], Any] | None) -> "SparkBlocks[T]":
        rows, _ = self._apply(partial(workers.write_values, self.read, summarise))
        return self.runtime.stored(rows, workers.read_one, placed=True)

    def _apply(self, program: workers.Program, schema: StructType | str = wire.SCHEMA) -> tuple[DataFrame, Shipment]:
        return self.runtime.apply(self.rows if self.placed else self.runtime.shuffled(self.rows), program, schema)

    def _named(self, side: str) -> DataFrame:
        return self.rows.selectExpr("block", f"concat('{side}', input) as input", "sender", "serial", "piece", "data")


def _collected(frames: list[DataFrame], input: str) -> list[Any]:
    cells = chain.from_iterable(map(_cells, frames))
    return [value for inbox in wire.inboxes(cells) for value in inbox.take(input)]


def _cells(rows: DataFrame) -> Iterable[Any]:
    """Binary rows come several times as fast by Arrow."""
    return wire.rows_in(rows.toArrow().to_batches()) if offers_arrow(rows) else rows.collect()
