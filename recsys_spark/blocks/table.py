"""A finished table, still in its blocks."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic, Self

import numpy as np
import pyarrow as pa
from scipy import sparse

from recsys_spark.blocks.base import Blocks, T
from recsys_spark.blocks.local import LocalBlocks, LocalRuntime

SPARSE_ROW = pa.struct([("columns", pa.list_(pa.int32())), ("values", pa.list_(pa.float32()))])

_MOST_PACKED_BYTES = 2**31 - 1  # in one Arrow array
Columns = Mapping[str, Any]  # some rows of a table: NumPy arrays, Arrow arrays or sparse matrices, by column name


@dataclass(frozen=True)
class Table(Generic[T]):
    blocks: Blocks[T]
    columns_of: Callable[[T], Iterable[Columns]]  # a block's rows, a bounded number at a time
    schema: pa.Schema
    rows: int | None = None  # where they have been counted

    @classmethod
    def held(cls: type[Self], columns: Columns, schema: pa.Schema) -> Self:
        """Rows that the driver has, such as one for each item."""
        values: list[Any] = [[columns]]
        batches: Callable[[Any], Iterable[Columns]] = iter
        return cls(LocalBlocks(LocalRuntime(), values), batches, schema, len(as_column(columns[schema.names[0]])))

    @property
    def convert(self) -> Callable[[T], Iterator[pa.Table]]:
        return partial(_as_tables, self.schema, self.columns_of)

    def counted(self) -> "Table[T]":
        """With its rows counted. If they were not, they are made now and kept."""
        if self.rows is not None:
            return self
        blocks, counts = self.blocks.keep(partial(_count_rows, self.schema.names[0], self.columns_of))
        return replace(self, blocks=blocks, rows=sum(counts))

    def collect(self) -> pa.Table:
        """All rows on the driver. The caller bounds their number."""
        tables = [table for value in self.blocks.collect() for table in self.convert(value)]
        return pa.concat_tables(tables) if tables else self.schema.empty_table()


def _count_rows(column: str, columns_of: Callable[[T], Iterable[Columns]], value: T) -> int:
    return sum(len(columns[column]) for columns in columns_of(value))


def _as_tables(schema: pa.Schema, columns_of: Callable[[T], Iterable[Columns]], value: T) -> Iterator[pa.Table]:
    """Ids go from their text form back to their own type here."""
    for columns in columns_of(value):
        yield pa.table([as_column(columns[field.name]).cast(field.type) for field in schema], schema=schema)


def as_column(value: Any) -> pa.Array:
    """NaN becomes null, a matrix becomes arrays, and a sparse matrix becomes SPARSE_ROWs."""
    if isinstance(value, pa.Array | pa.ChunkedArray):
        return value
    if sparse.issparse(value):
        parts = [pa.ListArray.from_arrays(value.indptr, part) for part in (value.indices, value.data)]
        return pa.StructArray.from_arrays(parts, names=["columns", "values"]).cast(SPARSE_ROW)
    if value.ndim == 2:
        return pa.ListArray.from_arrays(np.arange(len(value) + 1) * value.shape[1], value.ravel())
    return pa.array(value, from_pandas=True)


def as_packed_column(value: Any) -> pa.Array:
    """As `as_column`, but a matrix's row is one cell of little-endian bytes. Spark writes those faster."""
    is_sparse = sparse.issparse(value)
    if not (is_sparse or (isinstance(value, np.ndarray) and value.ndim == 2 and value.dtype == np.float32)):
        return as_column(value)
    if 4 * value.size > _MOST_PACKED_BYTES:
        return as_column(value)
    if not is_sparse:
        return _as_cells(value.ravel(), "<f4", np.arange(len(value) + 1) * value.shape[1])
    parts = [_as_cells(value.indices, "<i4", value.indptr), _as_cells(value.data, "<f4", value.indptr)]
    return pa.StructArray.from_arrays(parts, names=["columns", "values"])


def _as_cells(values: np.ndarray, kind: str, starts: np.ndarray) -> pa.Array:
    buffers = [pa.py_buffer((4 * starts).astype(np.int32)), pa.py_buffer(np.ascontiguousarray(values, kind))]
    return pa.Array.from_buffers(pa.binary(), len(starts) - 1, [None, *buffers])


def _as_lists(column: pa.Array, kind: str) -> pa.Array:
    """From cells of bytes, or from lists."""
    if not pa.types.is_binary(column.type):
        return column
    _, offsets, data = column.buffers()
    starts = np.frombuffer(offsets, np.int32)[column.offset : column.offset + len(column) + 1] // 4
    return pa.ListArray.from_arrays(starts, np.frombuffer(data or b"", kind, count=starts[-1]))


def from_column(column: pa.Array, width: int | None) -> Any:
    """The reverse of `as_column` and `as_packed_column`. Without a width, lists stay as they are."""
    if pa.types.is_struct(column.type):
        columns, values = map(_as_lists, column.flatten(), ("<i4", "<f4"))
        indptr = np.asarray(columns.offsets) - columns.offsets[0].as_py()
        entries = np.asarray(values.flatten()), np.asarray(columns.flatten()), indptr
        return sparse.csr_matrix(entries, shape=(len(column), width))
    if pa.types.is_list((column := _as_lists(column, "<f4")).type):
        return column if width is None else np.asarray(column.flatten()).reshape(len(column), width)
    return np.asarray(column)
