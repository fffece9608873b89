"""Reading one user's row of a stored table, without Spark and without holding the others.

Each file has whole blocks, each block's users are in text order, and row groups are small.
"""

from bisect import bisect_right
from functools import lru_cache
from threading import Lock

import pyarrow as pa
import pyarrow.compute as pc

from recsys_spark.data import ids
from recsys_spark.io.storage import ArrowFolder

_OPEN_FILES = 64  # of one table; each keeps its footer in memory

Key = tuple[int, str]  # a user's block and id, by which the rows are sorted


class UserRows:
    def __init__(self, files: list[ArrowFolder], blocks: int) -> None:
        self._files, self._blocks = files, blocks
        self._opened = lru_cache(_OPEN_FILES)(self._open)
        self._spans = {number: span for number in range(len(files)) if (span := self._opened(number).span)}

    def row_of(self, user_id: str) -> pa.Table | None:
        key = _key(user_id, self._blocks)
        holders = (number for number, (first, last) in self._spans.items() if first <= key <= last)
        return next((row for number in holders if (row := self._opened(number).row_of(key)) is not None), None)

    def _open(self, number: int) -> "_File":
        return _File(self._files[number], self._blocks)


class _File:
    def __init__(self, file: ArrowFolder, blocks: int) -> None:
        self._parquet, self._lock = file.open_parquet(), Lock()
        user_ids, footer = self._parquet.read(["user_id"], use_threads=False)["user_id"], self._parquet.metadata
        self._starts: list[Key] = []  # of the row groups
        self.span: tuple[Key, Key] | None = None
        if len(user_ids):
            rows = [0]
            for group in range(footer.num_row_groups):
                rows.append(rows[-1] + footer.row_group(group).num_rows)
            *self._starts, last = _keys(ids.as_text(user_ids.take([*rows[:-1], len(user_ids) - 1])), blocks)
            self.span = self._starts[0], last

    def row_of(self, key: Key) -> pa.Table | None:
        with self._lock:
            group = self._parquet.read_row_group(bisect_right(self._starts, key) - 1, use_threads=False)
        place = pc.index(ids.as_text(group["user_id"]), key[1]).as_py()
        return None if place < 0 else group.slice(place, 1)


@lru_cache(1)  # a call reads several tables for the same user
def _key(user_id: str, blocks: int) -> Key:
    return _keys(pa.array([user_id]), blocks)[0]


def _keys(user_ids: pa.Array, blocks: int) -> list[Key]:
    return list(zip(ids.block_of(user_ids, blocks).tolist(), user_ids.to_pylist(), strict=True))
