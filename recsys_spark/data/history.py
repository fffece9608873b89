"""A block's users, and what is known of each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar

import numpy as np
import pyarrow as pa
from scipy import sparse
from scipy.sparse import csr_matrix

from recsys_spark.data.ids import UNKNOWN
from recsys_spark.kernels.arrays import F32, flip_negatives, order_within_rows, row_of_entry, with_data
from recsys_spark.kernels.hashing import hash_text, pair_draws

Arrays = TypeVar("Arrays")

_DRAW_BITS = 30


@dataclass(frozen=True)
class History:
    """One entry for each pair of user and item. Columns are item numbers, once there is a catalogue."""

    user_ids: pa.Array  # in text order
    ratings: csr_matrix  # users × items
    seen: csr_matrix  # 1 for each other pair that was seen but not rated; only lists look at it, so it teaches nothing
    times: np.ndarray | None = None  # in seconds, for each entry of `ratings`; NaN where unknown

    def __len__(self) -> int:
        return len(self.user_ids)

    @classmethod
    def stacked(cls, parts: Sequence["History"]) -> Self:
        times = [part.times for part in parts if part.times is not None]
        return cls(
            pa.concat_arrays([part.user_ids for part in parts]),
            sparse.vstack([part.ratings for part in parts], format="csr"),
            sparse.vstack([part.seen for part in parts], format="csr"),
            np.concatenate(times) if times else None,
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

    def take(self, rows: np.ndarray | slice) -> "History":
        times = None if self.times is None else with_data(self.ratings, self.times)[rows].data
        user_ids = self.user_ids[rows] if isinstance(rows, slice) else self.user_ids.take(rows)
        return History(user_ids, self.ratings[rows], self.seen[rows], times)

    def rater_rows(self, rows: np.ndarray) -> np.ndarray:
        """The rows, with UNKNOWN for users who have rated nothing: no method knows more of them than of a stranger."""
        return np.where(np.append(self.counts, 0)[rows] > 0, rows, UNKNOWN)

    def entry_draws(self, item_hashes: np.ndarray, seed: int) -> np.ndarray:
        """A number in [0, 1) for each rating, which depends only on its ids and the seed."""
        users = hash_text(self.user_ids)[row_of_entry(self.ratings)]
        return pair_draws(users, item_hashes[self.ratings.indices], seed)

    def time_order(self, draws: np.ndarray) -> np.ndarray:
        """Sorts entries by user, then by time; ties, and entries without a time, fall in the order of their draws."""
        luck = (draws * 2**_DRAW_BITS).astype(np.int64)
        if self.times is None:
            return order_within_rows(self.ratings, luck)
        times = np.nan_to_num(self.times, nan=-np.inf) + 0.0  # no −0
        moments = (flip_negatives(times.view(np.int64)) >> 1) + (1 << 62)  # from 0 up, and exact to a microsecond
        order = order_within_rows(self.ratings, moments)
        moment_number = np.cumsum(np.diff(moments[order], prepend=0) != 0)
        return np.asarray(order[order_within_rows(self.ratings, moment_number << _DRAW_BITS | luck[order])])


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


@dataclass(frozen=True)
class UserBlock:
    history: History
    arrays: Mapping[str, Any] = field(default_factory=dict)  # what each component has learned of them, by its name

    def of(self, component: str, kind: type[Arrays]) -> Arrays:
        arrays = self.arrays[component]
        assert isinstance(arrays, kind)
        return arrays

    def with_arrays(self, component: str, arrays: Any) -> "UserBlock":
        return replace(self, arrays={**self.arrays, component: arrays})
