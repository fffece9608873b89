"""From a user's table to one with the standard column names."""

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sf
from pyspark.sql import types as st
from pyspark.sql.pandas.types import to_arrow_type

from recsys_spark.config.settings import Columns, Settings
from recsys_spark.engine.base import Source
from recsys_spark.errors import InputError

_ID_ROLES = {
    "ratings": ("user", "item"),
    "test": ("user", "item"),
    "pairs": ("user", "item"),
    "items": ("item",),
    "users": ("user",),
    "exclusions": ("user", "item"),
    "allowed_items": ("item",),
    "blocked_items": ("item",),
}
_STANDARD = {"user": "user_id", "item": "item_id", "rating": "rating", "timestamp": "timestamp", "title": "title"}


def id_type(source: Source, column: str) -> pa.DataType:
    if isinstance(source, pa.Table):
        return source.schema.field(column).type
    return to_arrow_type(source.schema[column].dataType)


def quoted(name: str) -> Column:
    return sf.col(f"`{name.replace('`', '``')}`")


def _find(frame: DataFrame, role: str, columns: Columns, table: str) -> str | None:
    chosen = getattr(columns, role)
    name = next((name for name in (chosen or _STANDARD[role],) if name in frame.columns), None)
    if chosen == "" or (name is None and chosen is None and role not in ("user", "item")):
        return None
    if name is None:
        raise InputError(
            f"The {table} have no column {chosen or _STANDARD[role]!r}. They have: {', '.join(frame.columns)}. "
            f"Set columns.{role} to the right one."
        )
    return name


def _id(frame: DataFrame, role: str, columns: Columns, table: str) -> Column:
    name = str(_find(frame, role, columns, table))
    kind = frame.schema[name].dataType
    if not isinstance(kind, st.IntegralType | st.StringType):
        raise InputError(f"Column {name!r} of the {table} is {kind.simpleString()}. Ids must be integers or strings.")
    return quoted(name).alias(_STANDARD[role])


def standard(frame: DataFrame, table: str, settings: Settings) -> DataFrame:
    """`table` is ratings, items, pairs or users."""
    if not hasattr(type(frame), "sparkSession"):
        raise InputError(
            f"The {table} must be a Spark DataFrame, not {type(frame).__name__}. Use spark.createDataFrame."
        )
    columns = settings.columns
    chosen = [_id(frame, role, columns, table) for role in _ID_ROLES[table]]
    if table in ("ratings", "test"):
        found = {role: _find(frame, role, columns, table) for role in ("rating", "timestamp")}
        chosen += [quoted(name).alias(role) for role, name in found.items() if name]
    if table == "items":
        item, title = _find(frame, "item", columns, table), _find(frame, "title", columns, table)
        chosen += [quoted(name).alias("title" if name == title else name) for name in frame.columns if name != item]
    return frame.select(chosen)
