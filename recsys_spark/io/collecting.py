"""Bringing a small table to the driver."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import pyarrow as pa

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def collect_table(source: "DataFrame | pa.Table", most: int | None = None) -> pa.Table:
    """A table's rows, or the first `most`. Without that, the caller bounds their number."""
    if isinstance(source, pa.Table):
        return source[:most]
    source = source if most is None else source.limit(most)
    return source.toArrow() if hasattr(type(source), "toArrow") else _collect_on_spark_3(source)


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
