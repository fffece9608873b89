"""A DataFrame that is only columns of local Parquet files, read straight into Arrow.

Spark would turn the columns into rows and back, which takes ten times as long as reading them. Any other DataFrame, and
any file that Spark might read differently, is left to Spark.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple, Self
from urllib.parse import unquote, urlparse

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import from_arrow_type, to_arrow_type
from pyspark.sql.types import DataType, TimestampType

from recsys_spark.errors import InputError
from recsys_spark.storage import is_connect

CHECKS_PAGES = int(pa.__version__.split(".")[0]) >= 15  # an older PyArrow would miss damage that Spark finds
_MOST_FILES = 2000  # the driver reads their footers one by one
_BATCH_ROWS = 1 << 18
_SPARK_FORMAT = "org.apache.spark.sql.execution.datasources.parquet.ParquetFileFormat"  # Delta and Hudi extend it
_HARMLESS_OPTIONS = {"path", "paths", "mergeschema", "serialization.format"}
_CAST_ALIKE = ("tinyint", "smallint", "int", "bigint", "float")  # to double, by Spark and by Arrow


class Column(NamedTuple):
    name: str  # in the files
    kind: str  # as Spark spells it


class RowGroup(NamedTuple):
    file: str
    number: int
    rows: int


@dataclass(frozen=True)
class PlainParquet:
    schema: pa.Schema
    names: list[str]  # in the files, for each field of the schema
    groups: list[RowGroup]

    @classmethod
    def behind(cls, frame: DataFrame) -> Self | None:
        if not CHECKS_PAGES or is_connect(frame.sparkSession):
            return None
        if not (scan := _scan(frame._jdf.queryExecution().optimizedPlan())):
            return None
        (columns, files), groups = scan, []
        try:
            for file in files:
                with _open(file) as opened:
                    schema, footer = opened.schema_arrow, opened.metadata
                if any(_spark_kind(schema.field(name).type) != kind.removesuffix("_ntz") for name, kind in columns):
                    return None
                groups += [RowGroup(file, n, footer.row_group(n).num_rows) for n in range(footer.num_row_groups)]
        except (OSError, KeyError, pa.ArrowException, PySparkException):
            return None
        schema = pa.schema((field.name, _arrow_type(field.dataType)) for field in frame.schema)
        return cls(schema, [column.name for column in columns], groups)

    @property
    def rows(self) -> int:
        return sum(group.rows for group in self.groups)

    def only(self, name: str) -> Self:
        place = self.schema.get_field_index(name)
        return replace(self, schema=pa.schema([self.schema.field(place)]), names=[self.names[place]])

    def share(self, number: int, shares: int) -> Self:
        """One of several runs of row groups, with about equal numbers of rows."""
        groups, before, rows = [], 0, self.rows
        for group in self.groups:
            if group.rows and (before + group.rows // 2) * shares // rows == number:
                groups.append(group)
            before += group.rows
        return replace(self, groups=groups)

    def batches(self) -> Iterator[pa.RecordBatch]:
        for file, groups in groupby(self.groups, lambda group: group.file):
            numbers = [group.number for group in groups]
            try:
                with _open(file) as opened:
                    for batch in opened.iter_batches(_BATCH_ROWS, numbers, list(set(self.names)), use_threads=False):
                        columns = zip(self.names, self.schema.types, strict=True)
                        yield pa.record_batch([batch[n].cast(to, safe=False) for n, to in columns], schema=self.schema)
            except (OSError, pa.ArrowInvalid):
                raise InputError(
                    f"Cannot read file://{file}: it is damaged, or it changed during the run. Replace it, "
                    "and run again."
                ) from None


def _open(file: str) -> pq.ParquetFile:
    return pq.ParquetFile(Path(file), coerce_int96_timestamp_unit="us", page_checksum_verification=True)


def _arrow_type(kind: DataType) -> pa.DataType:
    return pa.timestamp("us", "UTC") if isinstance(kind, TimestampType) else to_arrow_type(kind)


def _spark_kind(kind: pa.DataType) -> str:
    in_nanoseconds = pa.types.is_timestamp(kind) and kind.unit == "ns"
    return "bigint" if in_nanoseconds else from_arrow_type(kind).simpleString().removesuffix("_ntz")


def _scan(plan: Any) -> tuple[list[Column], list[str]] | None:
    """The columns and the files, if Spark's plan does no more than read them."""
    outputs, source = (plan.projectList(), plan.child()) if plan.nodeName() == "Project" else (plan.output(), plan)
    if source.nodeName() != "LogicalRelation" or source.relation().getClass().getSimpleName() != "HadoopFsRelation":
        return None
    relation = source.relation()
    options = set(relation.options().keySet().mkString("\n").lower().splitlines())
    if relation.fileFormat().getClass().getName() != _SPARK_FORMAT or options - _HARMLESS_OPTIONS:
        return None
    columns = [column for place in range(outputs.size()) if (column := _column(outputs.apply(place)))]
    from_folders = set(relation.partitionSchema().fieldNames())
    if len(columns) < outputs.size() or from_folders.intersection(column.name for column in columns):
        return None
    if len(listed := relation.inputFiles()) > _MOST_FILES:
        return None
    uris = [urlparse(file) for file in listed]
    if any(uri.scheme != "file" or Path(uri.path).name.startswith("_") for uri in uris):
        return None
    return columns, sorted(unquote(uri.path) for uri in uris)


def _column(output: Any) -> Column | None:
    value = output.child() if output.nodeName() == "Alias" else output
    widened = value.nodeName() == "Cast" and value.dataType().catalogString() == "double"
    value = value.child() if widened else value
    if value.nodeName() != "AttributeReference":
        return None
    column = Column(value.name(), value.dataType().catalogString())
    nested_times = "<" in column.kind and "timestamp" in column.kind
    return None if nested_times or (widened and column.kind not in _CAST_ALIKE) else column
