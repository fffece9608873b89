"""Opening the user's tables with Spark's readers."""

import io
import re
from contextlib import suppress
from urllib.parse import unquote

import pyarrow.parquet as pq
from pyspark.sql import DataFrame, DataFrameReader, SparkSession
from pyspark.sql import functions as sf
from pyspark.sql import types as st
from pyspark.sql.pandas.types import from_arrow_type

from recsys_spark.config.settings import Settings
from recsys_spark.errors import InputError, explained
from recsys_spark.ingest import delimited
from recsys_spark.ingest.columns import PROBLEM
from recsys_spark.ingest.names import RATINGS, label
from recsys_spark.storage import Folder

TABLE_PREFIX = "table:"
_FORMATS = {
    **dict.fromkeys(["parquet", "parq", "pq"], "parquet"),
    **dict.fromkeys(["json", "jsonl", "ndjson"], "json"),
    **dict.fromkeys(["csv", "tsv", "tab", "txt", "dat", "data", "psv"], "csv"),
    "orc": "orc",
    "avro": "avro",
}
_UNREADABLE = ("xlsx", "xls", "ods", "zip", "xz", "7z", "tar", "tgz")
_TABLE_FOLDERS = {"_delta_log": "delta", ".hoodie": "hudi", "metadata": "iceberg"}
_READABLE_TYPES = r"u?int\d+|double|float|bool|(large_)?(string|list<\w+: \w+>)|(date32|timestamp|decimal128|dict).*"
_SCHEMA_TROUBLE = r"CANNOT_MERGE|Failed (to )?merg|PARQUET_TYPE|UNSUPPORTED_\w*TYPE|(Illegal|Unsupported) Parquet type"
_FOOTER_BYTES = 4 << 20


def read_table(spark: SparkSession, location: str, table: str, settings: Settings) -> DataFrame:
    section = "ratings" if table in RATINGS else "items" if table == "items" else "others"
    given = getattr(settings.input, section)
    with explained(f"Cannot read the {label(table)} at {location}"):
        reader = spark.read.options(**given.options)
        if name := catalog_name(spark, location):
            frame = reader.table(name)
        else:
            kind = (
                given.format or ("csv" if given.names or given.separator else _format_of(spark, location, section))
            ).lower()
            if kind in ("csv", "tsv"):
                frame = delimited.read(spark, location, table, section, settings)
            elif kind in ("json", "jsonl"):
                frame = _json(reader, location, settings)
            else:
                frame = (
                    _parquet(spark, location, given.options)
                    if kind == "parquet"
                    else reader.format(kind).load(location)
                )
        frame.schema  # noqa: B018  Spark Connect looks at the files only now
    return frame


def catalog_name(spark: SparkSession, location: str) -> str | None:
    """`table:NAME`, or a bare name that is a table and not a file."""
    if location.startswith(TABLE_PREFIX):
        return location.removeprefix(TABLE_PREFIX)
    if re.fullmatch(r"\w+(\.\w+){0,2}", location) and not Folder.at(location, spark).exists():
        with suppress(Exception):  # as a path, it gets the clearer message
            return location if spark.catalog.tableExists(location) else None
    return None


def _extension(file: str) -> str:
    return re.sub(r"\.(gz|bz2|deflate|lz4|snappy|zst|zstd)$", "", file.lower()).rpartition("/")[2].rpartition(".")[2]


def _format_of(spark: SparkSession, location: str, section: str) -> str:
    files = spark.read.format("binaryFile").load(location).inputFiles()
    if not _is_one_file(files, location) and not re.search(r"[*?\[{]", location):
        inside = Folder.at(location, spark).names()
        # The Parquet files of such a table include deleted and outdated rows.
        if kinds := {kind for name, kind in _TABLE_FOLDERS.items() if name in inside}:
            return kinds.pop()
    if not files:
        raise InputError(f"There are no data files at {location}. Spark passes over names that start with _ or a dot.")
    extensions = {_extension(file) for file in files}
    if unreadable := extensions.intersection(_UNREADABLE):
        raise InputError(
            f"Spark does not read .{unreadable.pop()} files, as at {location}. Save or unpack them as CSV or Parquet."
        )
    kinds = {_FORMATS.get(extension, "") for extension in extensions}
    if len(kinds) > 1:
        raise InputError(
            f"{location} holds files of several kinds, such as {sorted(extensions)[:4]}. "
            f"Give a glob such as {location}/*.csv."
        )
    if kind := kinds.pop():
        return kind
    start = "".join(row.value for row in spark.read.text(location).limit(1).collect()).lstrip("\ufeff ")
    return (
        "parquet"
        if start.startswith("PAR1")
        else "orc"
        if start.startswith("ORC")
        else "json"
        if start.startswith(("{", "["))
        else "csv"
    )


def _is_one_file(files: list[str], location: str) -> bool:
    return len(files) == 1 and unquote(files[0]).endswith("/" + location.rpartition("/")[2])


def _parquet(spark: SparkSession, location: str, options: dict[str, str]) -> DataFrame:
    def reader() -> DataFrameReader:
        return spark.read.options(**options)

    try:
        # From every file, so that a column which only some of them have is not overlooked.
        frame = reader().option("mergeSchema", True).parquet(location)
        frame.schema  # noqa: B018
    except Exception as error:
        if not re.search(_SCHEMA_TROUBLE, str(error)):
            raise
        return reader().schema(_widest_readable(spark, location)).parquet(location)
    return frame


def _widest_readable(spark: SparkSession, location: str) -> st.StructType:
    """The smallest file's columns, less those of types that Spark lacks, with numbers at their widest."""
    files = spark.read.format("binaryFile").load(location)
    smallest = files.orderBy("length").select("path").limit(1).collect()[0].path
    tail = (
        files.where(sf.col("path") == smallest).select(sf.substring("content", -_FOOTER_BYTES, 1 << 30)).collect()[0][0]
    )
    schema = st.StructType()
    for field in pq.read_schema(io.BytesIO(tail)):
        if re.fullmatch(_READABLE_TYPES, str(field.type)):
            name = str(field.type)
            wide = (
                st.DecimalType(20, 0)
                if name == "uint64"
                else st.LongType()
                if re.match(r"u?int|timestamp\[ns", name)
                else None
            )
            schema.add(field.name, wide or (st.DoubleType() if name == "float" else from_arrow_type(field.type)))
    return schema


def _json(reader: DataFrameReader, location: str, settings: Settings) -> DataFrame:
    # As text, so that an id keeps its digits whatever their number.
    reader = reader.options(primitivesAsString=True, columnNameOfCorruptRecord=PROBLEM)
    frame = (reader.option("encoding", settings.input.encoding) if settings.input.encoding else reader).json(location)
    if frame.columns in ([], [PROBLEM]) or all(
        isinstance(field.dataType, st.StructType) and len(field.dataType) > 50 for field in frame.schema
    ):
        raise InputError(
            f"{location} is not JSON Lines in {settings.input.encoding or 'UTF-8'}, "
            "with one row's object on each line. "
            "For an array of objects over many lines, set the reader option multiLine = true under `input`."
        )
    if PROBLEM not in frame.columns:
        return frame
    # The damaged line stays in the reason only if it holds bytes that do not fit the encoding, which are an error.
    undecodable = sf.decode(sf.encode(sf.col(PROBLEM), "UTF-16"), "UTF-16").contains("\ufffd")
    return frame.withColumn(PROBLEM, sf.when(undecodable, "\ufffd").when(sf.col(PROBLEM).isNotNull(), "not valid JSON"))
