"""The stored `history` table: a row for each user. docs/output.md describes its columns."""

from typing import Any

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_matrix

from recsys_spark.blocks.table import SPARSE_ROW, Columns, from_column
from recsys_spark.data import ids
from recsys_spark.data.dataset import Statistics
from recsys_spark.data.events import Events
from recsys_spark.data.history import History
from recsys_spark.kernels.arrays import F32

_EARLIER = "earlier_"  # before the names of the columns for repeats


def _keys(stats: Statistics) -> list[str]:
    return ["times"] * stats.timed + ["positions"] * stats.positioned


def types(stats: Statistics) -> dict[str, pa.DataType]:
    of_events = {"ratings": SPARSE_ROW} | dict.fromkeys(_keys(stats), pa.list_(pa.float64()))
    repeats = (
        {_EARLIER + name: kind for name, kind in of_events.items()}
        if stats.implicit and (stats.ordered or stats.events)
        else {}
    )
    return {"ratings": SPARSE_ROW, "seen": SPARSE_ROW} | of_events | repeats


def as_columns(history: History, stats: Statistics) -> Columns:
    columns: dict[str, Any] = {"user_id": history.user_ids, "seen": history.seen}
    earlier = history.earlier or Events(csr_matrix(history.ratings.shape, dtype=F32), np.empty(0), np.empty(0))
    for prefix, events in (("", history.latest), (_EARLIER, earlier)):
        columns[prefix + "ratings"] = events.values
        for key in _keys(stats):
            columns[prefix + key] = pa.ListArray.from_arrays(events.values.indptr, getattr(events, key))
    return columns


def from_table(table: pa.Table | None, items: int, stats: Statistics) -> History:
    """Without a table, that of no users. Format 1 has no `seen`, and format 2 no repeats."""
    table = pa.schema({"user_id": pa.string(), **types(stats)}).empty_table() if table is None else table
    columns = {name: table[name].combine_chunks() for name in table.column_names}

    def events(prefix: str) -> Events:
        keys = {key: columns[prefix + key].flatten().to_numpy(zero_copy_only=False) for key in _keys(stats)}
        return Events(from_column(columns[prefix + "ratings"], items), **keys)

    seen = from_column(columns["seen"], items) if "seen" in columns else csr_matrix((len(table), items), dtype=F32)
    earlier = events(_EARLIER) if _EARLIER + "ratings" in columns else None
    return History.of(ids.as_text(table["user_id"]), events(""), seen, earlier)
