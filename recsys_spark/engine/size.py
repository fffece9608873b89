"""How large a table is: its rows exactly, and its users roughly."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sf

from recsys_spark.engine.parquet import PlainParquet
from recsys_spark.kernels.hashing import hash_text, mix

_HASHES_KEPT = 1024  # the estimate is within about 3%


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
    if files := PlainParquet.behind(frame):
        size = Size(files.rows, _distinct(batch[0] for batch in files.only("user_id").batches()) if ratings else 0)
        return size, list(frame.agg(*totals).collect()[0]) if totals else []
    distinct = sf.approx_count_distinct("user_id") if ratings else sf.lit(0)
    rows, users, *values = frame.agg(sf.count(sf.lit(1)), distinct, *totals).collect()[0]
    return Size(rows, users), values


def _distinct(columns: Iterable[pa.Array]) -> int:
    """From the smallest hashes: the more ids there are, the closer together those lie."""
    smallest = np.empty(0, np.uint64)
    for column in columns:
        ids = column.unique().drop_null()
        hashes = mix(np.asarray(ids)) if pa.types.is_integer(ids.type) else hash_text(ids.cast(pa.string()))
        if len(smallest) == _HASHES_KEPT:
            hashes = hashes[hashes < smallest[-1]]
        smallest = np.union1d(smallest, hashes)[:_HASHES_KEPT]
    return len(smallest) if len(smallest) < _HASHES_KEPT else int(_HASHES_KEPT * 2.0**64 / smallest[-1])
