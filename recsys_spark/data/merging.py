"""From loose rows to one entry for each pair of user and item."""

from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Self

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_matrix

from recsys_spark.data import ids
from recsys_spark.data.events import Events
from recsys_spark.data.history import History
from recsys_spark.data.interactions import Interactions
from recsys_spark.data.netting import net, units_of, value_of
from recsys_spark.kernels.arrays import F32, offsets_of, with_columns
from recsys_spark.kernels.fields import each_field

ONLY_SEEN = np.nan  # the value of a loose row that is no rating


@dataclass(frozen=True)
class Merging:
    adds_up: bool  # whether repeats do, as clicks and counts; then a negative value is a refund or a dislike
    events: bool = False  # whether the values come from kinds of event, which stay apart even if nothing orders them
    netted: bool = True


@dataclass(frozen=True)
class Unnumbered:
    """A history whose columns are places in an item list of its own, not yet item numbers."""

    history: History
    item_ids: pa.Array
    unnetted: Events | None = None  # refunds and dislikes that are not in the history

    def numbered(self, catalog: pa.Array, *, timed: bool, positioned: bool) -> History:
        """The catalogue must have all of the items."""
        history, numbers = self.history, ids.numbers_in(self.item_ids, catalog)

        def renumbered(events: Events) -> Events:
            unknown = np.full(len(events), np.nan) if timed or positioned else None
            times = None if not timed else unknown if events.times is None else events.times
            positions = None if not positioned else unknown if events.positions is None else events.positions
            return Events(with_columns(events.values, numbers, len(catalog)), times, positions)

        earlier = renumbered(history.earlier) if history.earlier else None
        seen = with_columns(history.seen, numbers, len(catalog))
        return History.of(history.user_ids, renumbered(history.latest), seen, earlier)


@dataclass(frozen=True)
class PairRows:
    """Loose rows. A pair is its user's row × the number of columns + its item's column."""

    pairs: np.ndarray
    values: np.ndarray
    times: np.ndarray | None
    positions: np.ndarray | None

    @classmethod
    def of(cls, events: Events) -> Self:
        pairs = events.users.astype(np.int64) * events.values.shape[1] + events.items
        return cls(pairs, events.values.data, events.times, events.positions)

    @staticmethod
    def joined(*parts: "PairRows") -> "PairRows":
        return each_field(lambda *columns: np.concatenate(columns), *parts)

    def take(self, rows: np.ndarray) -> "PairRows":
        return each_field(itemgetter(rows), self)

    def as_events(self, shape: tuple[int, int]) -> Events:
        """The pairs must be in order."""
        return Events(matrix_of(self.pairs, self.values, shape), self.times, self.positions)


def merge(rows: Interactions, merging: Merging) -> tuple[Unnumbered, np.ndarray]:
    """The history of rows whose values have been read, and its ratings at full precision."""
    assert rows.values is not None
    shape, unnetted = (len(rows.users.ids), len(rows.items.ids)), None
    loose = PairRows(
        rows.users.places.astype(np.int64) * shape[1] + rows.items.places, rows.values, rows.times, rows.positions
    )
    if merging.adds_up and not merging.netted and (negative := np.flatnonzero(rows.values < 0)).size:
        unnetted = loose.take(negative[np.argsort(loose.pairs[negative])]).as_events(shape)
        loose = replace(loose, values=np.where(rows.values < 0, ONLY_SEEN, rows.values))
    history, values = history_of(rows.users.ids, shape[1], loose, merging)
    return Unnumbered(history, rows.items.ids, unnetted), values


def history_of(user_ids: pa.Array, width: int, rows: PairRows, merging: Merging) -> tuple[History, np.ndarray]:
    """Where repeats do not add up, the latest wins, by time and then by position.

    Those that tie for latest are averaged, so that the order of the rows never matters. A row without a time is older
    than any row with one. A rating of any age beats a row that is ONLY_SEEN.
    """
    shape, disliked = (len(user_ids), width), np.empty(0, np.int64)
    if merging.adds_up and (rows.values < 0).any():
        rows, disliked = _netted(rows, merging)
    only_seen, order = np.isnan(rows.values), _sorting_order(rows.pairs, shape[0] * shape[1])
    if only_seen.any():
        order = order[~only_seen[order]]
    latest, earlier = _without_repeats(rows.take(order), merging)
    seen = _seen_matrix(rows.pairs[only_seen], disliked, latest.pairs, shape)
    history = History.of(user_ids, latest.as_events(shape), seen, earlier.as_events(shape) if earlier else None)
    return history, latest.values


def _netted(rows: PairRows, merging: Merging) -> tuple[PairRows, np.ndarray]:
    """Without refunds and dislikes, and the pairs that count against. The rows of a closed pair become ONLY_SEEN."""
    affected = np.isin(rows.pairs, rows.pairs[rows.values < 0]) & ~np.isnan(rows.values)
    some = rows.take(affected)
    keys = [np.nan_to_num(key, nan=-np.inf) for key in (some.positions, some.times) if key is not None]
    some = some.take(np.lexsort((-some.values, *keys, some.pairs)))  # within a moment, the negative ones come last
    outcome, times = net(some.pairs, units_of(some.values) if merging.events else some.values), some.times
    if times is not None:
        # A pair's last pick takes the time of a later refund, so that a fold-in knows that refund to be counted.
        picks = np.flatnonzero(outcome.values > 0)
        last_picks = picks[np.diff(some.pairs[picks], append=-1) != 0]
        times[last_picks] = times[np.searchsorted(some.pairs, some.pairs[last_picks], side="right") - 1]
    left = value_of(outcome.values) if merging.events else outcome.values
    some = replace(some, values=np.where(left > 0, left, ONLY_SEEN))
    return PairRows.joined(rows.take(~affected), some), some.pairs[outcome.disliked]


def _without_repeats(rows: PairRows, merging: Merging) -> tuple[PairRows, PairRows | None]:
    """From rows in the order of their pairs: one for each pair, and the others that were added to those."""
    if (rows.pairs[1:] != rows.pairs[:-1]).all():
        return rows, None
    first = np.flatnonzero(np.diff(rows.pairs, prepend=-1))
    sizes, is_latest = np.diff(first, append=len(rows.pairs)), np.ones(len(rows.pairs), bool)

    def last_of(key: np.ndarray | None) -> np.ndarray | None:
        if key is None:
            return None
        last = np.fmax.reduceat(np.where(is_latest, key, np.nan), first)
        of_the_pair = np.repeat(last, sizes)
        is_latest[(key != of_the_pair) & ~np.isnan(of_the_pair)] = False
        return np.asarray(last)

    times, positions = last_of(rows.times), last_of(rows.positions)
    if merging.adds_up:
        merged = PairRows(rows.pairs[first], np.add.reduceat(rows.values.astype(np.float64), first), times, positions)
        if times is None and positions is None and not merging.events:
            return merged, None
        is_other, latest = np.ones(len(rows.pairs), bool), np.flatnonzero(is_latest)
        is_other[latest[np.diff(rows.pairs[latest], prepend=-1) != 0]] = False
        return merged, rows.take(is_other)
    means = np.add.reduceat(rows.values * is_latest, first) / np.add.reduceat(is_latest * 1.0, first)
    return PairRows(rows.pairs[first], means, times, positions), None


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
    """From pairs in order."""
    row_starts = np.arange(shape[0] + 1, dtype=np.int64) * shape[1]
    counts = np.diff(np.searchsorted(pair, row_starts))
    item = (pair - np.repeat(row_starts[:-1], counts)).astype(np.int32)
    return csr_matrix((value.astype(F32), item, offsets_of(counts)), shape=shape)


def _seen_matrix(seen: np.ndarray, disliked: np.ndarray, rated: np.ndarray, shape: tuple[int, int]) -> csr_matrix:
    """From pairs in any order, less the `rated` ones, which are distinct and in order."""
    seen = np.unique(seen)
    unrated = np.searchsorted(rated, seen, side="left") == np.searchsorted(rated, seen, side="right")
    return matrix_of(seen[unrated], np.where(np.isin(seen[unrated], disliked), -1, 1), shape)
