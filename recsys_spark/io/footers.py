"""The columns of Parquet files whose schemas Spark cannot merge, from the files' own footers."""

import io
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import unquote, urlparse

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame
from pyspark.sql import functions as sf
from pyspark.sql import types as st
from pyspark.sql.pandas.types import from_arrow_type

from recsys_spark.errors import InputError
from recsys_spark.io.storage import is_connect

_FOOTER_BYTES = 4 << 20
_LARGEST_FETCHED = 256 << 20  # Spark holds a whole file in memory to give its last bytes
_UNSIGNED = {8: st.ShortType(), 16: st.IntegerType(), 32: st.LongType(), 64: st.DecimalType(20, 0)}
_PLAIN = (
    pa.types.is_signed_integer,
    pa.types.is_float32,
    pa.types.is_float64,
    pa.types.is_boolean,
    pa.types.is_date32,
    pa.types.is_timestamp,
    pa.types.is_decimal128,
)


@dataclass(frozen=True)
class Columns:
    readable: st.StructType
    unreadable: dict[str, str]  # the type of each column that Spark has no type for


def columns_of(files: DataFrame) -> Columns:
    """Every column that any file has. `files` comes from Spark's `binaryFile` reader."""
    spellings: dict[str, str] = {}
    kinds: dict[str, list[pa.DataType]] = defaultdict(list)
    for schema in _schemas(files):
        for field in schema:
            name = spellings.setdefault(field.name.lower(), field.name)
            if not pa.types.is_null(field.type) and field.type not in kinds[name]:
                kinds[name].append(field.type)
    readable, unreadable = st.StructType(), {}
    for name, found in kinds.items():
        if lacking := [kind for kind in found if _spark_type(kind) is None]:
            unreadable[name] = str(lacking[0]).replace("halffloat", "float16")
        else:
            readable.add(name, _widest([known for kind in found if (known := _spark_type(kind)) is not None]))
    return Columns(readable, unreadable)


def float16_columns(files: DataFrame) -> list[str]:
    return sorted({field.name for schema in _schemas(files) for field in schema if field.type == pa.float16()})


def _schemas(files: DataFrame) -> Iterator[pa.Schema]:
    uris = [urlparse(file) for file in sorted(files.inputFiles())]
    if not is_connect(files.sparkSession) and all(uri.scheme == "file" for uri in uris):
        yield from (_schema(unquote(uri.path), uri.geturl()) for uri in uris)
        return
    # Elsewhere only Spark has the credentials. The driver holds one partition's footers at a time.
    large = files.where(sf.col("length") > _LARGEST_FETCHED).orderBy("length").select("path").limit(1).collect()
    fetched = files.where((sf.col("length") <= _LARGEST_FETCHED) | sf.col("path").isin([row.path for row in large]))
    last_bytes = sf.expr(f"substring(content, -least(length(content), {_FOOTER_BYTES}))")
    for path, tail in fetched.select("path", last_bytes).toLocalIterator():
        yield _schema(io.BytesIO(tail), path)


def _schema(file: str | io.BytesIO, uri: str) -> pa.Schema:
    try:
        # Spark's own INT96 times would otherwise pass for nanoseconds, which it reads as numbers.
        with pq.ParquetFile(file, coerce_int96_timestamp_unit="us") as opened:
            return opened.schema_arrow
    except (OSError, pa.ArrowInvalid):
        raise InputError(
            f"{uri} is not a whole Parquet file, or has a column of a type that is too new for this Spark, such as "
            "float16. Replace the file, or store that column as a 32-bit or 64-bit number."
        ) from None


def _spark_type(kind: pa.DataType) -> st.DataType | None:
    if pa.types.is_dictionary(kind):
        return _spark_type(kind.value_type)
    if pa.types.is_unsigned_integer(kind):
        return _UNSIGNED[kind.bit_width]
    if pa.types.is_timestamp(kind) and kind.unit == "ns":
        return st.LongType()
    if str(kind) in ("string", "large_string", "string_view"):
        return st.StringType()
    if str(kind) in ("binary", "large_binary", "binary_view") or pa.types.is_fixed_size_binary(kind):
        return st.BinaryType()
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        element = _spark_type(kind.value_type)
        return None if element is None else st.ArrayType(element)
    if pa.types.is_struct(kind):
        inner = [st.StructField(field.name, known) for field in kind if (known := _spark_type(field.type)) is not None]
        return st.StructType(inner) if inner else None
    return from_arrow_type(kind) if any(is_plain(kind) for is_plain in _PLAIN) else None


def _widest(kinds: list[st.DataType]) -> st.DataType:
    """Where no type holds them all, Spark names the column, but only if the column is needed."""
    if len(set(kinds)) > 1:
        if all(isinstance(kind, st.IntegralType) for kind in kinds):
            return st.LongType()
        if all(isinstance(kind, st.IntegralType | st.FloatType | st.DoubleType) for kind in kinds):
            return st.DoubleType()
    return kinds[0]
