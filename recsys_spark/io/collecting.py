"""Bringing a table to the driver."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import pyarrow as pa

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


_FEW_ROWS = 20_000  # so few fit one result, however wide they are
# The JVM holds three copies of a result. More than this overflows the default heap of 1 GiB, and Spark then hangs.
BYTES_AT_ONCE = 96 << 20
_BYTES_IN_A_PARTITION = 16 << 20


class TooManyRows(Exception):
    pass


def collect_table(source: "DataFrame | pa.Table") -> pa.Table:
    """A table's rows, in one result. The caller bounds their bytes."""
    if isinstance(source, pa.Table):
        return source
    return source.toArrow() if offers_arrow(source) else _collect_on_spark_3(source)


def collect_by_item(source: "DataFrame | pa.Table", most: int) -> pa.Table:
    """A table with an `item_id` and rows of any width. Its rows are counted before many of them are fetched."""
    first = collect_table(source if isinstance(source, pa.Table) else source.limit(_FEW_ROWS))
    is_whole = isinstance(source, pa.Table) or len(first) < _FEW_ROWS
    if (rows := len(first) if is_whole else source.count()) > most:
        raise TooManyRows
    if is_whole:
        return first
    return pa.concat_tables(map(collect_table, in_rounds(source, first.nbytes * rows // len(first), "item_id")))


def in_rounds(frame: "DataFrame", size: int, *keys: str) -> list["DataFrame"]:
    """A frame of `size` bytes, as some that fit Spark's default heaps and spark.driver.maxResultSize one by one.

    `toLocalIterator` would not do: the driver's JVM keeps all that it has passed on.
    """
    rounds, key = 1 + size // (bytes_in_a_round(frame) + 1), f"xxhash64({', '.join(keys)})"
    frames = [frame.where(f"pmod({key}, {rounds}) = {turn}") for turn in range(rounds)] if rounds > 1 else [frame]
    if size <= BYTES_AT_ONCE:
        return frames
    return [part.repartition(1 + size // rounds // _BYTES_IN_A_PARTITION, *keys) for part in frames]


def bytes_in_a_round(frame: "DataFrame") -> int:
    """By Arrow, the JVM passes each partition on as it arrives."""
    return BYTES_AT_ONCE * (4 if offers_arrow(frame) else 1)


def offers_arrow(frame: "DataFrame") -> bool:
    """Spark does from 4.0."""
    return hasattr(type(frame), "toArrow")


def id_type(source: "DataFrame | pa.Table", column: str) -> pa.DataType:
    return (source.schema if isinstance(source, pa.Table) else _arrow_schema(source.select(column))).field(column).type


def _arrow_schema(frame: "DataFrame") -> pa.Schema:
    from pyspark.sql.pandas.types import to_arrow_schema  # scoring imports this module, and must not need Spark

    return to_arrow_schema(frame.schema)


def _collect_on_spark_3(source: "DataFrame") -> pa.Table:
    numbered = source.toDF(*(f"c{place}" for place in range(len(source.columns))))  # it trips on dots in names
    rows = numbered.mapInArrow(_serialized, "piece binary").collect()
    batches = [pa.ipc.open_stream(row.piece).read_next_batch() for row in rows]
    table = pa.Table.from_batches(batches) if batches else _arrow_schema(source).empty_table()
    return table.rename_columns(source.columns)


def _serialized(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, batch.schema) as writer:
            writer.write_batch(batch)
        yield pa.record_batch([[bytes(sink.getvalue())]], names=["piece"])
