"""From loose rows to one entry for each pair of user and item."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_matrix

from recsys_spark.data import ids
from recsys_spark.data.history import History
from recsys_spark.data.interactions import Interactions
from recsys_spark.kernels.arrays import F32, offsets_of, with_columns

ONLY_SEEN = np.nan  # the value of a loose row that is no rating


@dataclass(frozen=True)
class Unnumbered:
    """A history whose columns are places in an item list of its own, not yet item numbers."""

    history: History
    item_ids: pa.Array

    def numbered(self, catalog: pa.Array, *, timed: bool) -> History:
        """The catalogue must have all of the items."""
        history, numbers = self.history, ids.numbers_in(self.item_ids, catalog)
        ratings, seen = (with_columns(matrix, numbers, len(catalog)) for matrix in (history.ratings, history.seen))
        return replace(history, ratings=ratings, seen=seen, times=history.entry_times if timed else None)


def merge(rows: Interactions, *, add: bool) -> tuple[Unnumbered, np.ndarray]:
    """The history of rows whose values have been read, and its ratings at full precision.

    Repeats of a pair add up if `add`. Otherwise the latest wins, and those that tie for latest are averaged, so
    that the order of the rows never matters. A row without a time is older than any row with one. A rating of any
    age beats a row that is ONLY_SEEN.
    """
    assert rows.values is not None
    shape = len(rows.users.ids), len(rows.items.ids)
    pair = rows.users.places.astype(np.int64) * shape[1] + rows.items.places
    only_seen = np.isnan(rows.values)
    order = _sorting_order(pair, shape[0] * shape[1])
    if only_seen.any():
        order = order[~only_seen[order]]
    times = None if rows.times is None else rows.times[order]
    rated, values, times = without_repeats(pair[order], rows.values[order], times, add=add)
    history = History(
        rows.users.ids, matrix_of(rated, values, shape), seen_matrix(pair[only_seen], rated, shape), times
    )
    return Unnumbered(history, rows.items.ids), values


def without_repeats(
    pair: np.ndarray, value: np.ndarray, time: np.ndarray | None, *, add: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """`pair` is sorted."""
    if (pair[1:] != pair[:-1]).all():
        return pair, value, time
    first, counts = np.flatnonzero(np.diff(pair, prepend=-1)), np.ones(len(pair))
    if time is not None:
        every, time = time, np.fmax.reduceat(time, first)
        latest = np.repeat(time, np.diff(np.r_[first, len(pair)]))
        counts = counts if add else (every == latest) | np.isnan(latest)
    value = np.add.reduceat(value * counts, first) / (1 if add else np.add.reduceat(counts * 1.0, first))
    return pair[first], value, time


def _sorting_order(keys: np.ndarray, bound: int) -> np.ndarray:
    bits = len(keys).bit_length()
    if bound.bit_length() + bits > 63:
        return np.argsort(keys)
    # Sorting plain integers, with the position in their low bits, is several times as fast as argsort.
    placed = keys << bits
    placed |= np.arange(len(keys))
    placed.sort()
    placed &= (1 << bits) - 1
    return np.asarray(placed)


def matrix_of(pair: np.ndarray, value: np.ndarray, shape: tuple[int, int]) -> csr_matrix:
    """From distinct pairs in order. A pair is its user's row × the number of columns + its item's column."""
    row_starts = np.arange(shape[0] + 1, dtype=np.int64) * shape[1]
    counts = np.diff(np.searchsorted(pair, row_starts))
    item = (pair - np.repeat(row_starts[:-1], counts)).astype(np.int32)
    return csr_matrix((value.astype(F32), item, offsets_of(counts)), shape=shape)


def seen_matrix(seen: np.ndarray, rated: np.ndarray, shape: tuple[int, int]) -> csr_matrix:
    """From pairs in any order, less the `rated` ones, which are distinct and in order."""
    seen = np.unique(seen)
    unrated = np.searchsorted(rated, seen, side="left") == np.searchsorted(rated, seen, side="right")
    return matrix_of(seen[unrated], np.ones(np.count_nonzero(unrated)), shape)
