"""Finished tables, still in their blocks, on their way to a DataFrame or to Parquet."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import from_arrow_schema
from scipy import sparse

from recsys_spark.engine.base import Channel, Engine, Letter, keep
from recsys_spark.engine.cells import Cell
from recsys_spark.engine.memory import MemoryEngine
from recsys_spark.storage import Folder

SPARSE_ROW = pa.struct([("columns", pa.list_(pa.int32())), ("values", pa.list_(pa.float32()))])


@dataclass(frozen=True)
class Rows:
    engine: Engine
    channel: Channel
    schema: pa.Schema
    count: int
    expand: Callable[[Cell], Cell] = dict  # for cells that are kept in a smaller form

    @property
    def _convert(self) -> Callable[[Cell], pa.Table]:
        return partial(_as_table, self.schema, self.expand)

    @classmethod
    def held(cls, engine: Engine, cell: Cell, schema: pa.Schema) -> "Rows":
        """Rows that the driver has, such as one for each item."""
        driver = MemoryEngine(engine.session)
        channel = driver.run(lambda _: [keep("rows", cell)]).mail("rows")
        return cls(driver, channel, schema, len(as_column(cell[schema.names[0]])))

    def frame(self) -> DataFrame:
        return self.engine.frame(self.channel, self._convert, from_arrow_schema(self.schema))

    def collect(self) -> pa.Table:
        """All rows on the driver. The caller bounds their number."""
        tables = [self._convert(cell) for cell in self.engine.read(self.channel)]
        return pa.concat_tables(tables) if tables else self.schema.empty_table()

    def write(self, folder: Folder) -> None:
        if not (folder.local and self.engine.shares_storage):
            self.frame().write.parquet(folder.uri)
            return
        folder.local.mkdir(parents=True)
        self.engine.run_again(
            partial(_write_part, folder.local, self.schema, self._convert), cells=self.channel.as_mail()
        )


def _write_part(
    folder: Path, schema: pa.Schema, convert: Callable[[Cell], pa.Table], block: int, cells: list[Cell]
) -> Iterator[Letter]:
    if cells or block == 0:
        # Readers skip hidden files, so a task that dies part-way leaves nothing that they would read.
        draft = folder / f".part-{block:05}"
        with pq.ParquetWriter(draft, schema) as writer:
            for cell in cells:
                writer.write_table(convert(cell))
        draft.replace(folder / f"part-{block:05}.parquet")
    yield from ()


def _as_table(schema: pa.Schema, expand: Callable[[Cell], Cell], cell: Cell) -> pa.Table:
    """The schema's columns of a cell. Ids go from their text form back to their own type here."""
    cell = expand(cell)
    return pa.table([as_column(cell[field.name]).cast(field.type) for field in schema], schema=schema)


def as_column(value: Any) -> pa.Array:
    """NaN becomes null, a matrix becomes arrays, and a sparse matrix becomes SPARSE_ROWs."""
    if isinstance(value, pa.Array):
        return value
    if sparse.issparse(value):
        parts = [pa.ListArray.from_arrays(value.indptr, part) for part in (value.indices, value.data)]
        return pa.StructArray.from_arrays(parts, names=["columns", "values"]).cast(SPARSE_ROW)
    if value.ndim == 2:
        return pa.ListArray.from_arrays(np.arange(len(value) + 1) * value.shape[1], value.ravel())
    return pa.array(value, from_pandas=True)


def from_column(column: pa.Array, width: int | None) -> Any:
    """The reverse of `as_column`. Without a width, lists stay as they are."""
    if pa.types.is_struct(column.type):
        columns, values = column.flatten()
        indptr = np.asarray(columns.offsets) - columns.offsets[0].as_py()
        entries = np.asarray(values.flatten()), np.asarray(columns.flatten()), indptr
        return sparse.csr_matrix(entries, shape=(len(column), width))
    if pa.types.is_list(column.type):
        return column if width is None else np.asarray(column.flatten()).reshape(len(column), width)
    return np.asarray(column)
