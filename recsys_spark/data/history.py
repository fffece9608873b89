"""A block's users, and what is known of each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar

import numpy as np
import pyarrow as pa
from scipy import sparse
from scipy.sparse import csr_matrix

from recsys_spark.data.events import Events
from recsys_spark.data.ids import UNKNOWN
from recsys_spark.data.visits import Visits
from recsys_spark.kernels.arrays import F32, are_all, entry_places, keep_entries, row_of_entry, take_rows, with_data
from recsys_spark.kernels.hashing import hash_text, pair_draws
from recsys_spark.kernels.lazy import lazy

Arrays = TypeVar("Arrays")


@dataclass(frozen=True)
class History:
    """One entry for each pair of user and item. Columns are item numbers, once there is a catalogue."""

    user_ids: pa.Array  # in text order
    ratings: csr_matrix  # users × items
    seen: csr_matrix  # the other pairs: 1 if only seen or fully refunded, −1 if an event made it a dislike
    times: np.ndarray | None = None  # of each pair's latest event, in seconds; NaN where unknown
    positions: np.ndarray | None = None  # likewise
    earlier: Events | None = None  # where repeats add up: all but each pair's latest, if their order or kinds are known

    def __len__(self) -> int:
        return len(self.user_ids)

    @classmethod
    def of(cls, user_ids: pa.Array, pairs: Events, seen: csr_matrix, earlier: Events | None = None) -> Self:
        return cls(user_ids, pairs.values, seen, pairs.times, pairs.positions, earlier or None)

    @classmethod
    def stacked(cls, parts: Sequence["History"]) -> Self:
        return cls.of(
            pa.concat_arrays([part.user_ids for part in parts]),
            Events.stacked([part.latest for part in parts]),
            sparse.vstack([part.seen for part in parts], format="csr"),
            Events.stacked([part.earlier or Events(csr_matrix(part.ratings.shape, dtype=F32)) for part in parts]),
        )

    @property
    def counts(self) -> np.ndarray:
        """Each user's number of ratings."""
        return np.diff(self.ratings.indptr)

    @property
    def pairs(self) -> int:
        return int(self.ratings.nnz + self.seen.nnz)

    @property
    def entry_times(self) -> np.ndarray:
        return np.full(self.ratings.nnz, np.nan) if self.times is None else self.times

    @property
    def latest(self) -> Events:
        """One event for each pair, with the pair's whole value."""
        return Events(self.ratings, self.times, self.positions)

    @property
    def disliked(self) -> csr_matrix:
        """1 for the pairs that events made dislikes. Low ratings are not among them."""
        return abs(keep_entries(self.seen, self.seen.data < 0))

    def events(self) -> Events:
        """With the repeats apart again, each with its own part of the pair's count."""
        if not self.earlier:
            return self.latest
        pair = entry_places(self.ratings, self.earlier.users, self.earlier.items)
        rest = self.ratings.data - np.bincount(pair, self.earlier.values.data, self.ratings.nnz)
        rest = np.maximum(rest, np.spacing(self.ratings.data)).astype(F32)  # a count must not round away to nothing
        return self.earlier.followed_by(replace(self.latest, values=with_data(self.ratings, rest)))

    def take(self, rows: np.ndarray | slice) -> "History":
        user_ids = self.user_ids[rows] if isinstance(rows, slice) else self.user_ids.take(rows)
        earlier = self.earlier.take(rows) if self.earlier else None
        return History.of(user_ids, self.latest.take(rows), self.seen[rows], earlier)

    def rater_rows(self, rows: np.ndarray) -> np.ndarray:
        """The rows, with UNKNOWN for users who have rated nothing: no method knows more of them than of a stranger."""
        return np.where(np.append(self.counts, np.int32(0))[rows] > 0, rows, UNKNOWN)

    def entry_draws(self, item_hashes: np.ndarray, seed: int) -> np.ndarray:
        """A number in [0, 1) for each rating, which depends only on its ids and the seed."""
        users = hash_text(self.user_ids)[row_of_entry(self.ratings)]
        return pair_draws(users, item_hashes[self.ratings.indices], seed)

    def time_order(self, draws: np.ndarray) -> np.ndarray:
        """Sorts the ratings by user, and then as `Events.order` does."""
        return self.latest.order(draws).entries


@dataclass(frozen=True)
class UserFactors:
    bias: np.ndarray  # (users)
    factors: np.ndarray  # (users, rank)

    @classmethod
    def without_bias(cls, factors: np.ndarray) -> Self:
        return cls(np.zeros(len(factors), F32), factors)

    @classmethod
    def zeros(cls, users: int, rank: int) -> Self:
        return cls.without_bias(np.zeros((users, rank), F32))

    def take(self, rows: np.ndarray) -> "UserFactors":
        return UserFactors(self.bias[rows], self.factors[rows])


@dataclass(frozen=True)
class UserBlock:
    history: History
    arrays: Mapping[str, Any] = field(default_factory=dict)  # what each component has learned of them, by its name
    visits: Visits | None = None
    session: np.ndarray | None = None  # in `serving`, the numbers of the items that the one user is looking at now

    def of(self, component: str, kind: type[Arrays]) -> Arrays:
        arrays = self.arrays[component]
        assert isinstance(arrays, kind)
        return arrays

    def take(self, rows: np.ndarray) -> "UserBlock":
        return UserBlock(self.history.take(rows), {name: own.take(rows) for name, own in self.arrays.items()})

    def with_arrays(self, component: str, arrays: Any) -> "UserBlock":
        return replace(self, arrays={**self.arrays, component: arrays})


@dataclass(frozen=True)
class Users:
    """Some of a block's known users."""

    block: UserBlock
    rows: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: np.ndarray | slice) -> "Users":
        return self if are_all(which, len(self)) else replace(self, rows=self.rows[which])

    @property
    def known_rows(self) -> np.ndarray:
        """The places of those who have rated anything."""
        return np.flatnonzero(self.block.history.rater_rows(self.rows) != UNKNOWN)

    def factors(self, component: str) -> np.ndarray:
        return np.asarray(self.block.of(component, UserFactors).factors[self.rows])

    def bias(self, component: str) -> np.ndarray:
        return np.asarray(self.block.of(component, UserFactors).bias[self.rows])

    @lazy
    def ratings(self) -> csr_matrix:
        return take_rows(self.block.history.ratings, self.rows)

    @lazy
    def history(self) -> History:
        whole = self.block.history
        return whole if are_all(self.rows, len(whole)) else whole.take(self.rows)

    @property
    def met(self) -> csr_matrix:
        """Users × items: 1 for each item that was rated, or only seen."""
        rated, seen = (
            with_data(self.ratings, np.ones(self.ratings.nnz, np.float32)),
            take_rows(self.block.history.seen, self.rows),
        )
        return rated + abs(seen) if seen.nnz else rated
