"""Spark runs the tasks, and cells are files in a folder that all of them can open.

Tasks map the files into memory, so that packed ratings never pass through the JVM. The driver holds only an index.
"""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StringType, StructType

from recsys_spark.engine.base import Channel, ChunkTask, Engine, Letter, Source, Task, chunk_letters
from recsys_spark.engine.cells import Cell, decode, encode
from recsys_spark.engine.parquet import PlainParquet
from recsys_spark.engine.workers import on_worker, partition
from recsys_spark.storage import Folder

_ALIGNMENT = 64
_WRITTEN = StructType().add("written", StringType())


class Address(NamedTuple):
    channel: str
    block: int
    file: str
    offset: int
    size: int


class FileEngine(Engine):
    name = "files"

    def __init__(self, spark: SparkSession, blocks: int, scratch: Folder) -> None:
        super().__init__(spark, blocks, scratch)
        assert scratch.local is not None
        self._folder = scratch.local
        self._index: dict[int, list[Address]] = {}
        self._tasks = spark.range(blocks, numPartitions=blocks)
        self._folder.mkdir(parents=True, exist_ok=True)

    def _run(self, step: int, task: Task, inputs: dict[str, Channel]) -> None:
        addresses = {name: (channel, self._addresses(channel)) for name, channel in inputs.items()}
        self._execute(step, self._tasks, partial(_block_letters, self._folder, task, addresses))

    def _scatter(self, step: int, source: Source, task: ChunkTask) -> None:
        if files := PlainParquet.behind(source):
            self._run(step, partial(_read_share, files, self.blocks, task), {})
        else:
            self._execute(step, source, partial(chunk_letters, task))

    def _execute(self, step: int, frame: DataFrame, letters: Callable[..., Iterable[Letter]]) -> None:
        def work() -> list[Any]:
            rows = frame.mapInArrow(partial(_write_letters, self._folder, step, letters), _WRITTEN).collect()
            return [address for row in rows for address in json.loads(row.written)]

        self._index[step] = sorted(map(Address._make, self._once(step, work)), key=lambda address: address.block)

    def _addresses(self, channel: Channel) -> list[Address]:
        return [address for address in self._index[channel.step] if address.channel == channel.name]

    def read(self, channel: Channel) -> Iterator[Cell]:
        return (_open(self._folder, address) for address in self._addresses(channel))

    def frame(self, channel: Channel, convert: Callable[[Cell], pa.Table], schema: Any) -> DataFrame:
        return self._tasks.mapInArrow(partial(_row_batches, self._folder, self._addresses(channel), convert), schema)

    def release(self, *channels: Channel | None) -> None:
        for channel in filter(None, channels):
            for file in {address.file for address in self._addresses(channel)}:
                (self._folder / file).unlink(missing_ok=True)


def _open(folder: Path, address: Address) -> Cell:
    with pa.memory_map(str(folder / address.file)) as file:
        file.seek(address.offset)
        return decode(file.read_buffer(address.size))


def _read_share(files: PlainParquet, blocks: int, task: ChunkTask, block: int) -> Iterator[Letter]:
    return chunk_letters(task, files.share(block, blocks).batches())


def _blocks(batches: Iterable[pa.RecordBatch]) -> list[int]:
    return [block for batch in batches for block in batch.column(0).to_pylist()]


def _block_letters(
    folder: Path, task: Task, inputs: dict[str, tuple[Channel, list[Address]]], batches: Iterable[pa.RecordBatch]
) -> Iterator[Letter]:
    for block in _blocks(batches):
        received = {}
        for name, (channel, addresses) in inputs.items():
            own = [a for a in addresses if a.block == block or channel.delivery == "everyone's"]
            received[name] = channel.deliver([_open(folder, address) for address in own])
        yield from task(block, **received)


def _write_letters(
    folder: Path, step: int, letters: Callable[..., Iterable[Letter]], batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    attempt = uuid4().hex[:12]  # a repeated or speculative task never touches another's files
    written, files = [], {}
    with on_worker(), ExitStack() as opened:
        for channel, to, cell in letters(batches):
            name = f"{step}-{channel}-{attempt}"
            if name not in files:
                files[name] = opened.enter_context((folder / name).open("wb"))
            data, file = encode(cell), files[name]
            written.append(Address(channel, partition() if to is None else to, name, file.tell(), data.size))
            file.write(data)
            file.write(bytes(-data.size % _ALIGNMENT))
    yield pa.record_batch([[json.dumps(written)]], names=["written"])


def _row_batches(
    folder: Path, addresses: list[Address], convert: Callable[[Cell], pa.Table], batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    for block in _blocks(batches):
        for address in addresses:
            if address.block == block:
                yield from convert(_open(folder, address)).to_batches(10_000)
