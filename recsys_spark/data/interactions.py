"""Loose rows of a table, on their way to their users' blocks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from recsys_spark.data import ids
from recsys_spark.kernels.arrays import compact, split_by
from recsys_spark.kernels.hashing import hash_text


@dataclass(frozen=True)
class IdColumn:
    """Each distinct id once, as text, and each row's place among them."""

    ids: pa.Array
    places: np.ndarray

    @classmethod
    def of(cls, column: pa.ChunkedArray) -> Self:
        return cls(*ids.distinct(column))

    @classmethod
    def joined(cls, columns: Sequence["IdColumn"]) -> Self:
        """End to end, with the ids in text order."""
        united, moves = ids.unite([column.ids for column in columns])
        places = [move[column.places] for move, column in zip(moves, columns, strict=True)]
        return cls(united, np.concatenate([np.empty(0, np.int32), *places]))

    def take(self, rows: np.ndarray) -> "IdColumn":
        """Without the ids that none of these rows has."""
        places = self.places[rows]
        used, move = compact(places, len(self.ids))
        return IdColumn(self.ids.take(used), move[places])

    def text(self) -> pa.Array:
        return self.ids.take(self.places)

    def numbers_in(self, known: pa.Array) -> np.ndarray:
        """Each row's place in `known`, or UNKNOWN."""
        return np.asarray(ids.numbers_in(self.ids, known)[self.places])

    def numbers_in_sorted(self, known: pa.Array) -> np.ndarray:
        return np.asarray(ids.numbers_in_sorted(self.ids, known)[self.places])

    def hashes(self) -> np.ndarray:
        return np.asarray(hash_text(self.ids)[self.places])


@dataclass(frozen=True)
class Interactions:
    users: IdColumn
    items: IdColumn
    values: np.ndarray | None = None
    times: np.ndarray | None = None  # dates whose day and month could be swapped have a column for each reading
    dated: np.ndarray | None = None  # the rows whose time is a date in seconds, not a number in an unknown unit
    positions: np.ndarray | None = None
    baskets: np.ndarray | None = None  # hashes of their ids

    def __len__(self) -> int:
        return len(self.users.places)

    @classmethod
    def joined(cls, pieces: Sequence["Interactions"]) -> Self:
        """Of pieces of one table. The ids come out in text order."""
        return cls(
            IdColumn.joined([piece.users for piece in pieces]),
            IdColumn.joined([piece.items for piece in pieces]),
            _end_to_end([piece.values for piece in pieces]),
            _end_to_end([piece.times for piece in pieces]),
            _end_to_end([piece.dated for piece in pieces]),
            _end_to_end([piece.positions for piece in pieces]),
            _end_to_end([piece.baskets for piece in pieces]),
        )

    def take(self, rows: np.ndarray) -> "Interactions":
        given = self.values, self.times, self.dated, self.positions, self.baskets
        columns = (None if column is None else column[rows] for column in given)
        return Interactions(self.users.take(rows), self.items.take(rows), *columns)

    def by_block(self, blocks: int) -> Iterator[tuple[int, "Interactions"]]:
        for block, rows in enumerate(split_by(ids.block_of(self.users.ids, blocks)[self.users.places], blocks)):
            if len(rows):
                yield block, self.take(rows)


def _end_to_end(columns: list[np.ndarray | None]) -> np.ndarray | None:
    present = [column for column in columns if column is not None]
    if any(column.ndim == 2 for column in present):
        present = [column if column.ndim == 2 else np.column_stack([column, column]) for column in present]
    return np.concatenate(present) if present else None
