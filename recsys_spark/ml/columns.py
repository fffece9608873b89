"""The caller's id columns, of any type, as the integers or text that training takes; and back."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sf
from pyspark.sql import types as st

from recsys_spark.errors import InputError
from recsys_spark.io.columns import quoted
from recsys_spark.io.names import listed


def column_of(frame: DataFrame, name: str, parameter: str) -> tuple[Column, st.DataType]:
    """Letter case aside, as Spark finds columns."""
    if not hasattr(type(frame), "sparkSession"):
        raise InputError(
            f"As in MLlib, this takes a Spark DataFrame, not a {type(frame).__name__}. Use spark.createDataFrame."
        )
    fitting = [field for field in frame.schema if field.name.lower() == name.lower()]
    if not fitting:
        raise InputError(
            f"{parameter} is {name!r}, but the columns are {listed(frame.columns)}. Set it to one of them."
            + ' If the rows are clicks, set ratingCol="" and implicitPrefs=True.' * (parameter == "ratingCol")
        )
    return quoted(fitting[0].name), fitting[0].dataType


def _is_nested(kind: st.DataType) -> bool:
    return isinstance(kind, st.StructType | st.ArrayType)


def as_key(column: Column, kind: st.DataType) -> Column:
    if isinstance(kind, st.IntegralType | st.StringType):
        return column
    if isinstance(kind, st.BinaryType):
        return sf.concat(sf.lit("x"), sf.hex(column))  # bare hex digits could pass for a number
    return sf.to_json(column) if _is_nested(kind) else column.cast("string")


def from_key(key: Column, kind: st.DataType) -> Column:
    if isinstance(kind, st.BinaryType):
        return sf.unhex(key.substr(sf.lit(2), sf.length(key)))
    return sf.from_json(key, kind) if _is_nested(kind) else key.cast(kind)  # type: ignore[arg-type]


def same_id(given: Column, given_type: st.DataType, known: Column, known_type: st.DataType) -> Column:
    """Beside text, a number is compared as text: Spark would do the reverse, and take "007" for 7."""
    if isinstance(given_type, st.StringType) != isinstance(known_type, st.StringType):
        return given.cast("string") == known.cast("string")
    return given == known
