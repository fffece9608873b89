"""What users did, and in which order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_matrix

from recsys_spark.kernels.arrays import entries_of_rows, offsets_of, row_of_entry
from recsys_spark.kernels.ordering import sort_runs


class Order(NamedTuple):
    entries: np.ndarray  # user by user, and each user's oldest first
    moments: np.ndarray  # the offsets in `entries` of the runs of events that nothing but chance can tell apart


@dataclass(frozen=True)
class Events:
    """A row of `values` has a user's events in any order, and may hold an item several times."""

    values: csr_matrix  # users × items
    times: np.ndarray | None = None  # in seconds, for each entry; NaN where unknown
    positions: np.ndarray | None = None  # likewise; they order a user's events where the times do not

    def __len__(self) -> int:
        return int(self.values.nnz)

    @classmethod
    def stacked(cls, parts: Sequence["Events"]) -> Self:
        """The users of one part after those of another."""
        counts = np.concatenate([np.diff(part.values.indptr) for part in parts])
        data, items = (np.concatenate([getattr(part.values, name) for part in parts]) for name in ("data", "indices"))
        return cls(
            csr_matrix((data, items, offsets_of(counts)), (len(counts), parts[0].values.shape[1])),
            _end_to_end(parts, lambda part: part.times),
            _end_to_end(parts, lambda part: part.positions),
        )

    @property
    def users(self) -> np.ndarray:
        """The row of each event."""
        return row_of_entry(self.values)

    @property
    def items(self) -> np.ndarray:
        return np.asarray(self.values.indices)

    @property
    def keys(self) -> list[np.ndarray]:
        """What orders the events, the weightier first."""
        return [key for key in (self.times, self.positions) if key is not None]

    def picked(self, entries: np.ndarray, indptr: np.ndarray) -> "Events":
        """These entries, in rows that start at `indptr`."""
        shape = len(indptr) - 1, self.values.shape[1]
        times, positions = (None if key is None else key[entries] for key in (self.times, self.positions))
        return Events(csr_matrix((self.values.data[entries], self.items[entries], indptr), shape), times, positions)

    def take(self, rows: np.ndarray | slice) -> "Events":
        return self.picked(*entries_of_rows(self.values.indptr, rows))

    def only(self, kept: np.ndarray) -> "Events":
        """The same users, with only the events where `kept` is true."""
        return self.picked(np.flatnonzero(kept), offsets_of(kept)[self.values.indptr])

    def followed_by(self, other: "Events") -> "Events":
        """The events of both, which are of the same users."""
        by_user = np.argsort(np.concatenate([self.users, other.users]), kind="stable")
        return Events.stacked([self, other]).picked(by_user, self.values.indptr + other.values.indptr)

    def order(self, draws: np.ndarray) -> Order:
        """By time, then by position, then by the draws. An event without a time is older than any with one."""
        entries, moments = np.arange(len(self)), self.values.indptr
        for key in self.keys:
            entries, moments = sort_runs(entries, moments, np.nan_to_num(key, nan=-np.inf))
        return Order(sort_runs(entries, moments, draws)[0], moments)


def _end_to_end(parts: Sequence[Events], key_of: Callable[[Events], np.ndarray | None]) -> np.ndarray | None:
    keys = [key_of(part) for part in parts]
    if all(key is None for key in keys):
        return None
    return np.concatenate([np.full(len(p), np.nan) if key is None else key for p, key in zip(parts, keys, strict=True)])
