"""How large a table is: its rows exactly, and its users roughly."""

from typing import Any, NamedTuple

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sf


class Size(NamedTuple):
    rows: int = 0
    users: int = 0

    def with_room_for(self, other: "Size") -> "Size":
        return Size(*map(max, self, other))


def size_of(frame: DataFrame, *, ratings: bool) -> Size:
    """Only the users of ratings get vectors, so only they are counted."""
    return size_and_totals(frame, [], ratings=ratings)[0]


def size_and_totals(frame: DataFrame, totals: list[Column], *, ratings: bool) -> tuple[Size, list[Any]]:
    """The size, and the values of further aggregates from the same pass."""
    distinct = sf.approx_count_distinct("user_id") if ratings else sf.lit(0)
    rows, users, *values = frame.agg(sf.count(sf.lit(1)), distinct, *totals).collect()[0]
    return Size(rows, users), values
