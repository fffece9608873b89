"""How large a table is: its rows exactly, and its users and items roughly."""

from typing import Any, NamedTuple

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sf

_IDS = ("user_id", "item_id")


class Size(NamedTuple):
    rows: int = 0
    users: int = 0
    items: int = 0
    id_bytes: int = 0  # of the text ids in all rows
    item_id_bytes: int = 0  # of the distinct items

    def with_room_for(self, other: "Size") -> "Size":
        return Size(*map(max, self, other))


def size_of(frame: DataFrame, *, ratings: bool) -> Size:
    """Only the users and items of ratings get vectors, so only they are counted."""
    return size_and_totals(frame, [], ratings=ratings)[0]


def size_and_totals(frame: DataFrame, totals: list[Column], *, ratings: bool) -> tuple[Size, list[Any]]:
    """The size, and the values of further aggregates from the same pass."""
    types = dict(frame.dtypes)
    distinct = [sf.approx_count_distinct(name) if ratings and name in types else sf.lit(0) for name in _IDS]
    lengths = [sf.sum(sf.octet_length(name)) if types.get(name) == "string" else sf.lit(0) for name in _IDS]
    found = frame.agg(sf.count(sf.lit(1)), *distinct, *lengths, *totals).collect()[0]
    rows, users, items, user_bytes, item_bytes = (value or 0 for value in found[:5])
    return Size(rows, users, items, user_bytes + item_bytes, item_bytes * items // max(rows, 1)), list(found[5:])
