"""Opening the user's tables with Spark's readers."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from urllib.parse import unquote

from pyspark.sql import DataFrame, DataFrameReader, SparkSession
from pyspark.sql import functions as sf
from pyspark.sql import types as st

from recsys_spark.config.settings import Reader, Settings
from recsys_spark.errors import InputError, explained
from recsys_spark.io import delimited, footers, names, partitions, table_formats
from recsys_spark.io.columns import could_be_rating
from recsys_spark.io.names import PROBLEM, RATINGS, label
from recsys_spark.io.storage import Folder
from recsys_spark.io.withholding import withheld
from recsys_spark.progress import log

TABLE_PREFIX = "table:"
_FORMATS = {
    **dict.fromkeys(["parquet", "parq", "pq"], "parquet"),
    **dict.fromkeys(["json", "jsonl", "ndjson"], "json"),
    **dict.fromkeys(["csv", "tsv", "tab", "txt", "dat", "data", "psv"], "csv"),
    "orc": "orc",
    "avro": "avro",
}
_UNREADABLE = ("xlsx", "xls", "ods", "zip", "xz", "7z", "tar", "tgz")
_COLUMNAR = ("parquet", "orc", "avro")
_SCHEMA_TROUBLE = r"CANNOT_MERGE|Failed (to )?merg|PARQUET_TYPE|UNSUPPORTED_\w*TYPE|(Illegal|Unsupported) Parquet type"


def read_table(spark: SparkSession, location: str, table: str, settings: Settings) -> DataFrame:
    """A table that is decoded from text here has the column PROBLEM, and no other table has."""
    section = "ratings" if table in RATINGS else "items" if table == "items" else "others"
    given: Reader = getattr(settings.input, section)
    with _explained(f"Cannot read the {label(table)} at {location}", given, section):
        if name := catalog_name(spark, location):
            frame = _without_problem(spark.read.options(**given.options).table(name))
        else:
            frame = _read_files(spark, location, table, section, settings)
        frame.schema  # noqa: B018  Spark Connect looks at the files only now
    return frame


@contextmanager
def _explained(doing: str, given: Reader, section: str) -> Iterator[None]:
    if not given.options:
        with explained(doing):
            yield
        return
    fix = f"Check the path and input.{section}.options ({', '.join(given.options)}); Spark's message may quote them."
    with withheld(doing, fix), explained():
        yield


def _read_files(spark: SparkSession, location: str, table: str, section: str, settings: Settings) -> DataFrame:
    given: Reader = getattr(settings.input, section)
    kind = (given.format or ("csv" if given.names or given.separator else _format_of(spark, location))).lower()

    def reader() -> DataFrameReader:
        return spark.read.options(**given.options)

    if kind in ("csv", "tsv"):
        return delimited.read(spark, location, table, section, settings)
    if kind in ("json", "jsonl"):
        return _json(reader, location, table, section, settings)
    if kind not in _COLUMNAR:
        return _without_problem(_with_own_reader(reader(), kind, location))

    table_formats.refuse_glob_in_table(spark, location)
    if kind == "parquet":
        frame = _parquet(spark, reader, location, table, settings)
    else:
        frame = reader().option("mergeSchema", True).format(kind).load(location)
    files = frame.inputFiles()
    table_formats.refuse_files_of_table(spark, location, map(unquote, files))
    if schema := partitions.schema_keeping_ids(frame, files, table, settings):
        frame = reader().schema(schema).format(kind).load(location)
    return _without_problem(frame)


def _without_problem(frame: DataFrame) -> DataFrame:
    return frame.drop(PROBLEM) if PROBLEM in frame.columns else frame


def _with_own_reader(reader: DataFrameReader, kind: str, location: str) -> DataFrame:
    try:
        frame = reader.format(kind).load(location)
        frame.schema  # noqa: B018
    except Exception as error:
        if "DATA_SOURCE_NOT_FOUND" not in str(error):
            raise
        raise InputError(
            f"This Spark has no reader for the format {kind!r}, which {location} needs. "
            "Add the format's package, as with spark-submit --packages, or export the table as Parquet."
        ) from None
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


def _format_of(spark: SparkSession, location: str) -> str:
    if kind := table_formats.format_at(spark, location):
        return kind
    table_formats.refuse_glob_in_table(spark, location)
    files = spark.read.format("binaryFile").load(location).inputFiles()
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
            "Keep one kind there, or give a glob that matches only the table's files."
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


def _parquet(
    spark: SparkSession, reader: Callable[[], DataFrameReader], location: str, table: str, settings: Settings
) -> DataFrame:
    try:
        # From every file, so that a column which only some of them have is not overlooked.
        frame = reader().option("mergeSchema", True).parquet(location)
        frame.schema  # noqa: B018
    except Exception as error:
        if "CANNOT_READ_FILE_FOOTER" in str(error) and spark.version.startswith("3."):
            _refuse_float16(reader().format("binaryFile").load(location), table)
        if not re.search(_SCHEMA_TROUBLE, str(error)):
            raise
        found = footers.columns_of(reader().format("binaryFile").load(location))
        _mind_unreadable(found, table, settings)
        return reader().schema(found.readable).parquet(location)
    return frame


def _refuse_float16(files: DataFrame, table: str) -> None:
    """Spark 3 takes a file with such a column for damaged, whether or not the column is needed."""
    if found := footers.float16_columns(files):
        raise InputError(
            f"The {label(table)} have float16 in {names.listed(found)}, and Spark 3 cannot open such a file. "
            "Store it as a 32-bit or 64-bit number."
        ) from None


def _mind_unreadable(found: footers.Columns, table: str, settings: Settings) -> None:
    """A column of a type that Spark lacks is left out, unless the run needs it."""
    every = [*found.readable.names, *found.unreadable]
    fitting = {role: names.candidates(every, role, table, settings) for role in names.all_roles(table)}
    needed = {name for candidates in fitting.values() for name in candidates}
    if fitting.get("rating") == [] and settings.columns.rating is None:
        needed |= {name for name, kind in found.unreadable.items() if could_be_rating(name, numeric=kind == "float16")}
    for name, kind in found.unreadable.items():
        fault = f"Column {name!r} of the {label(table)} is {kind[:60]}, a type that Spark cannot read"
        if name in needed:
            raise InputError(f"{fault}. Store it as a 32-bit or 64-bit number, a timestamp or a string.")
        if table == "items":
            log.warning("%s, so it gives no features", fault)


def _json(
    reader: Callable[[], DataFrameReader], location: str, table: str, section: str, settings: Settings
) -> DataFrame:
    def json_reader() -> DataFrameReader:
        # As text, so that an id keeps its digits whatever their number.
        as_text = reader().options(primitivesAsString=True, columnNameOfCorruptRecord=PROBLEM)
        return as_text.option("encoding", settings.input.encoding) if settings.input.encoding else as_text

    frame = json_reader().json(location)
    if frame.columns in ([], [PROBLEM]) or all(
        isinstance(field.dataType, st.StructType) and len(field.dataType) > 50 for field in frame.schema
    ):
        raise InputError(
            f"{location} is not JSON Lines in {settings.input.encoding or 'UTF-8'}, "
            "with one row's object on each line. "
            f"For an array of objects over many lines, set input.{section}.options.multiLine = true."
        )
    if schema := partitions.schema_keeping_ids(frame, frame.inputFiles(), table, settings):
        frame = json_reader().schema(schema).json(location)
    if PROBLEM not in frame.columns:
        return frame.withColumn(PROBLEM, sf.lit(None).cast("string"))
    # The damaged line stays in the reason only if it holds bytes that do not fit the encoding, which are an error.
    undecodable = sf.decode(sf.encode(sf.col(PROBLEM), "UTF-16"), "UTF-16").contains("\ufffd")
    return frame.withColumn(PROBLEM, sf.when(undecodable, "\ufffd").when(sf.col(PROBLEM).isNotNull(), "not valid JSON"))
