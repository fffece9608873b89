"""For clusters: cells are binary rows, which Spark's shuffle delivers.

Each step ends by writing its cells to the scratch folder. That cuts the lineage in a way that survives a lost
executor, and lets a retry of the run pass over the step. Resident channels are cached in their blocks' partitions,
and the join that brings them their mail does not move them.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial, reduce
from itertools import groupby
from operator import itemgetter
from typing import Any
from uuid import uuid4

import numpy as np
import pyarrow as pa
from pyspark import StorageLevel
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sf

from recsys_spark.engine.base import Channel, ChunkTask, Engine, Letter, Source, Task, chunk_letters
from recsys_spark.engine.cells import Cell, decode, encode
from recsys_spark.engine.workers import on_worker, partition
from recsys_spark.storage import Folder

_ATTEMPT = "attempt"
_PIECE_BYTES = 4 << 20  # the JVM copies rows whole, and Spark 3.5 puts no cap on the bytes of an Arrow batch
_COLUMNS = ["block", "sender", "serial", "piece", "data", "channel"]
_SCHEMA = "block int, sender int, serial int, piece int, data binary, channel string"
_BLANK_PARCEL = "struct(label, 0 as sender, 0 as serial, 0 as piece, cast(null as binary) as data) as parcel"
_WRITE_OPTIONS = {
    "compression": "none",
    "parquet.enable.dictionary": "false",
    "parquet.block.size": str(16 << 20),
    "parquet.page.size.row.check.min": "1",
    "parquet.statistics.truncate.length": "16",
}


class ShuffleEngine(Engine):
    name = "shuffle"
    shares_storage = False

    def __init__(self, spark: SparkSession, blocks: int, folder: Folder) -> None:
        super().__init__(spark, blocks, folder)
        self._folder, self._attempt = folder, uuid4().hex[:12]
        self._outputs: dict[int, Folder] = {}
        (folder / _ATTEMPT).write_text(self._attempt)
        self._resident: dict[str, DataFrame] = {}
        # Hashing n block numbers into n partitions would leave a third empty, so each block gets a key that fits.
        keys = spark.range(64 * blocks).groupBy(sf.pmod(sf.hash("id"), sf.lit(blocks))).agg(sf.min("id")).collect()
        self._key = sf.array(*(sf.lit(key).cast("long") for _, key in sorted(keys)))[sf.col("block")]

    def plan(self, task: Task, inputs: dict[str, Channel]) -> DataFrame:
        """The query of one step. A block's input stays in pieces, because the JVM holds several copies of any row."""
        channels = {_label(channel): channel for channel in inputs.values()}
        resident = [label for label, channel in channels.items() if channel.resident]
        # Each block gets an empty parcel, so that its task runs, and one for each resident channel to be joined to.
        labels = ", ".join(f"'{label}'" for label in ["", *resident])
        blanks = self.spark.range(self.blocks, numPartitions=1).selectExpr("id", f"explode(array({labels})) as label")
        roll_call = blanks.selectExpr("cast(id as int) as block", _BLANK_PARCEL)
        moving = [self._parcels(channel) for channel in channels.values() if not channel.resident]
        inbox = self._by_block(reduce(type(roll_call).union, moving, roll_call))
        for label in resident:
            place = sf.expr(f"key = held_key and parcel.label = '{label}'")
            inbox = inbox.join(self._held(channels[label]).hint("merge"), place, "left")
            inbox = inbox.selectExpr("key", "coalesce(held, parcel) as parcel")
        letters = partial(_block_letters, task, inputs)
        return inbox.select("parcel.*").mapInArrow(partial(_write_letters, letters), _SCHEMA)

    def _by_block(self, parcels: DataFrame) -> DataFrame:
        return parcels.select(self._key.alias("key"), "parcel").repartition(self.blocks, "key")

    def _parcels(self, channel: Channel) -> DataFrame:
        parcel = f"struct('{_label(channel)}' as label, sender, serial, piece, data) as parcel"
        return self._rows(channel).selectExpr("block", parcel)

    def _held(self, channel: Channel) -> DataFrame:
        if (label := _label(channel)) not in self._resident:
            # On disk, the system's cache serves it as fast, and it cannot crowd a small heap.
            held = self._by_block(self._parcels(channel)).persist(StorageLevel.DISK_ONLY)
            held.count()  # an adaptive plan shows its partitioning only once it has run
            self._resident[label] = held
        return self._resident[label].toDF("held_key", "held")

    def _rows(self, channel: Channel) -> DataFrame:
        return (
            self.spark.read.schema(_SCHEMA)
            .parquet(self._outputs[channel.step].pattern)
            .where(sf.col("channel") == channel.name)
        )

    def _run(self, step: int, task: Task, inputs: dict[str, Channel]) -> None:
        self._execute(step, lambda: self.plan(task, inputs))

    def _scatter(self, step: int, source: Source, task: ChunkTask) -> None:
        self._execute(step, lambda: source.mapInArrow(partial(_write_letters, partial(chunk_letters, task)), _SCHEMA))

    def _execute(self, step: int, query: Callable[[], DataFrame]) -> None:
        def work() -> str:
            name = f"{step}-{self._attempt}"
            query().write.options(**_WRITE_OPTIONS).partitionBy("channel").parquet((self._folder / name).uri)
            # Remote folders have no locks. The newest attempt at a run goes on, and an older one stops here.
            if (self._folder / _ATTEMPT).read_text() != self._attempt:
                raise RuntimeError("Another attempt at this run has taken over. This one publishes nothing.")
            return name

        self._outputs[step] = self._folder / self._once(step, work)

    def read(self, channel: Channel) -> Iterator[Cell]:
        pieces = [((r.block, r.sender, r.serial), r.piece, r.data) for r in self._rows(channel).collect()]
        return (cell for _, cell in _assemble(pieces))

    def frame(self, channel: Channel, convert: Callable[[Cell], pa.Table], schema: Any) -> DataFrame:
        inbox = self._by_block(self._parcels(channel)).select("parcel.*")
        return inbox.mapInArrow(partial(_row_batches, convert), schema)

    def release(self, *channels: Channel | None) -> None:
        for channel in filter(None, channels):
            if _label(channel) in self._resident:
                self._resident.pop(_label(channel)).unpersist()
            (self._outputs[channel.step] / f"channel={channel.name}").delete()

    def drop_caches(self) -> None:
        while self._resident:
            self._resident.popitem()[1].unpersist()


def _label(channel: Channel) -> str:
    return f"{channel.name}_{channel.step}"


def _squeezed(data: pa.Buffer) -> bytes:
    """Numbers compress only once their first bytes lie together, their second bytes together, and so on."""
    planes = np.frombuffer(data, np.uint8).reshape(-1, 4).T.copy()
    return data.size.to_bytes(4, "little") + pa.compress(planes, "zstd", asbytes=True)


def _unsqueezed(data: bytes) -> np.ndarray:
    planes = pa.decompress(memoryview(data)[4:], int.from_bytes(data[:4], "little"), "zstd")
    return np.stack(list(np.frombuffer(planes, np.uint8).reshape(4, -1)), axis=1)


def _assemble(pieces: list[tuple[Any, int, bytes]]) -> Iterator[tuple[Any, Cell]]:
    """Empties the list as it goes, so that memory does not hold every cell in both forms."""
    pieces.sort(key=itemgetter(0, 1), reverse=True)
    for key, parts in groupby((pieces.pop() for _ in range(len(pieces))), itemgetter(0)):
        yield key, decode(b"".join(_unsqueezed(part[2]).data for part in parts))


def _inbox(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[Any, Cell]]:
    parcels = (parcel for batch in batches for parcel in batch.to_pylist() if parcel["data"])
    return _assemble([((p["label"], p["sender"], p["serial"]), p["piece"], p["data"]) for p in parcels])


def _block_letters(task: Task, inputs: dict[str, Channel], batches: Iterable[pa.RecordBatch]) -> Iterator[Letter]:
    inbox = list(_inbox(batches))
    received = {name: c.deliver([cell for key, cell in inbox if key[0] == _label(c)]) for name, c in inputs.items()}
    yield from task(partition(), **received)


def _write_letters(
    letters: Callable[..., Iterable[Letter]], batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    sender = partition()
    with on_worker():
        for serial, (channel, to, cell) in enumerate(letters(batches)):
            data = encode(cell)
            for piece, start in enumerate(range(0, data.size, _PIECE_BYTES)):
                numbers = [pa.array([n], pa.int32()) for n in (sender if to is None else to, sender, serial, piece)]
                yield pa.record_batch([*numbers, [_squeezed(data[start : start + _PIECE_BYTES])], [channel]], _COLUMNS)


def _row_batches(convert: Callable[[Cell], pa.Table], batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for _, cell in _inbox(batches):
        yield from convert(cell).to_batches(10_000)
