"""Tables and ids that a caller holds in memory: pandas, Arrow and plain lists."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import pyarrow as pa

from recsys_spark.errors import InputError

_FLOATS_EXACT_BELOW = 2**53


def id_texts(given: Any, name: str) -> pa.Array:
    """Each id in its text form. As in a table, 7.0 is 7."""
    if isinstance(given, pa.Array) and given.type == pa.string() and not given.null_count:
        return given
    if isinstance(given, str | bytes | Mapping) or not isinstance(given, Iterable):
        raise InputError(f"`{name}` takes a list of ids, not {type(given).__name__}. Put a single id in brackets.")
    values = given.to_pylist() if isinstance(given, pa.Array | pa.ChunkedArray) else given
    return pa.array([_id_text(value, name) for value in values], pa.string())


def _id_text(value: Any, name: str) -> str:
    if isinstance(value, str):
        return value
    is_whole = isinstance(value, Real) and abs(float(value)) < _FLOATS_EXACT_BELOW and value % 1 == 0
    if isinstance(value, bool) or not (is_whole or hasattr(value, "__index__")):
        raise InputError(f"`{name}` has {repr(value)[:60]}. Ids must be integers or strings.")
    return str(int(value))


def as_arrow(table: Any) -> pa.Table:
    """A pandas or Arrow table, in the types that Spark has. A named index of pandas is a column."""
    if not isinstance(table, pa.Table):
        table = table.reset_index(drop=not all(name and name not in table for name in table.index.names))
        table = pa.table([_column(name, values) for name, values in table.items()], list(map(str, table.columns)))
    return pa.table([_in_plain_type(column) for column in table.columns], table.column_names)


def _column(name: object, values: Any) -> pa.Array:
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        raise InputError(
            f"Column {name!r} mixes types, or has one that Spark lacks. Convert it with astype(str), or drop it."
        ) from None


def _in_plain_type(column: pa.ChunkedArray) -> pa.ChunkedArray:
    kind = _plain_type(column.type)
    if kind == column.type:
        return column
    if pa.types.is_float16(column.type):  # PyArrow 14 cannot cast it
        return pa.chunked_array([pa.array(column.to_numpy().astype("float32"), from_pandas=True)])
    # Nanoseconds are dropped, and nothing else may be.
    return column.cast(kind, safe=not pa.types.is_timestamp(kind))


def _plain_type(kind: pa.DataType) -> pa.DataType:
    types = pa.types
    if types.is_dictionary(kind):
        return _plain_type(kind.value_type)
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        return pa.list_(_plain_type(kind.value_type))
    if types.is_timestamp(kind):
        return pa.timestamp("us", "UTC")
    if types.is_unsigned_integer(kind):
        return pa.decimal128(20, 0) if kind.bit_width == 64 else pa.int64()
    if types.is_duration(kind):
        return pa.int64()
    plainer = {"large_string": "string", "string_view": "string", "null": "string", "halffloat": "float32"}
    plainer |= {"large_binary": "binary", "date64[ms]": "date32", "time64[us]": "string"}
    return pa.type_for_alias(plainer[str(kind)]) if str(kind) in plainer else kind


def from_lists(given: Iterable[Any], columns: tuple[str, ...], name: str) -> pa.Table:
    """From ids, or from pairs of a user and an item. Integers stay integers."""
    rows = given.to_pylist() if isinstance(given, pa.Array | pa.ChunkedArray) else list(given)
    are_pairs = bool(rows) and all(isinstance(row, tuple | list) and len(row) == 2 for row in rows)
    if are_pairs:
        columns = "user_id", "item_id"
    elif len(columns) > 1 and rows:
        raise InputError(f"`{name}` takes a table, or a list of pairs (user_id, item_id).")
    by_column = list(zip(*rows, strict=True)) if are_pairs else [rows] * len(columns)
    return pa.table([_ids(values, name) for values in by_column], list(columns))


def _ids(values: Any, name: str) -> pa.Array:
    texts = id_texts(values, name)
    return texts if not values or any(isinstance(value, str) for value in values) else texts.cast(pa.int64())
