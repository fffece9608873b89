"""Small jobs: every task runs in the driver, which spares them Spark's cost of 0.1 s and more a stage."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import to_arrow_schema

from recsys_spark.engine.base import Channel, ChunkTask, Engine, Letter, Source, Task, chunk_letters
from recsys_spark.engine.cells import Cell
from recsys_spark.engine.parquet import PlainParquet
from recsys_spark.engine.workers import one_blas_thread

_ROWS_PER_PIECE = 50_000


class MemoryEngine(Engine):
    name = "memory"

    def __init__(self, spark: SparkSession | None = None, blocks: int = 1, threads: int = 1) -> None:
        super().__init__(spark, blocks)
        self._threads = threads
        self._cells: dict[tuple[int, str], list[list[Cell]]] = {}

    def _run(self, step: int, task: Task, inputs: dict[str, Channel]) -> None:
        def work(block: int) -> list[Letter]:
            return list(task(block, **{name: c.deliver(self._received(c, block)) for name, c in inputs.items()}))

        with one_blas_thread(), ThreadPoolExecutor(self._threads) as pool:
            for block, letters in enumerate(list(pool.map(work, range(self.blocks)))):
                self._store(step, block, letters)

    def _scatter(self, step: int, source: Source, task: ChunkTask) -> None:
        self._store(step, 0, chunk_letters(task, collect_table(source).to_batches()))

    def _store(self, step: int, sender: int, letters: Iterable[Letter]) -> None:
        for channel, to, cell in letters:
            boxes = self._cells.setdefault((step, channel), [[] for _ in range(self.blocks)])
            boxes[sender if to is None else to].append(cell)

    def _received(self, channel: Channel, block: int) -> list[Cell]:
        if channel.delivery == "everyone's":
            return list(self.read(channel))
        boxes = self._cells.get((channel.step, channel.name))
        return boxes[block] if boxes else []

    def read(self, channel: Channel) -> Iterator[Cell]:
        return (cell for box in self._cells.get((channel.step, channel.name), []) for cell in box)

    def frame(self, channel: Channel, convert: Callable[[Cell], pa.Table], schema: Any) -> DataFrame:
        batches = (batch for cell in self.read(channel) for batch in convert(cell).to_batches(_ROWS_PER_PIECE))
        pieces = self.spark.createDataFrame([(_serialized(batch),) for batch in batches], "piece binary")
        return pieces.mapInArrow(_deserialize_pieces, schema)

    def release(self, *channels: Channel | None) -> None:
        for channel in filter(None, channels):
            self._cells.pop((channel.step, channel.name), None)

    def close(self) -> None:
        self._cells.clear()


def collect_table(source: Source, most: int | None = None) -> pa.Table:
    """A table's rows on the driver, or the first `most`. Without that, the caller bounds their number."""
    if isinstance(source, pa.Table):
        return source[:most]
    if (files := PlainParquet.behind(source)) and (most is None or files.rows <= most):
        return pa.Table.from_batches(files.batches(), files.schema)
    source = source if most is None else source.limit(most)
    if hasattr(type(source), "toArrow"):
        return source.toArrow()
    numbered = source.toDF(*(f"c{place}" for place in range(len(source.columns))))  # Spark 3.5 trips on dots in names
    rows = numbered.mapInArrow(_serialize_pieces, "piece binary").collect()
    batches = [pa.ipc.open_stream(row.piece).read_next_batch() for row in rows]
    table = pa.Table.from_batches(batches) if batches else to_arrow_schema(source.schema).empty_table()
    return table.rename_columns(source.columns)


def _serialized(batch: pa.RecordBatch) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return bytes(sink.getvalue())


def _serialize_pieces(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    return (pa.record_batch([[_serialized(batch)]], names=["piece"]) for batch in batches)


def _deserialize_pieces(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    return (pa.ipc.open_stream(piece.as_py()).read_next_batch() for batch in batches for piece in batch.column(0))
