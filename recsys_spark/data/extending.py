"""Adding newer rows to a history."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_matrix

from recsys_spark.data import ids
from recsys_spark.data.cleaning import ReadRows
from recsys_spark.data.history import History, UserBlock
from recsys_spark.data.ids import UNKNOWN
from recsys_spark.data.merging import ONLY_SEEN, Unnumbered, matrix_of, seen_matrix, without_repeats
from recsys_spark.kernels.arrays import row_of_entry


@dataclass(frozen=True)
class Extended:
    history: History
    changed_rows: np.ndarray  # the users with new ratings
    known_pairs: int  # of the new ones; the others are of unknown items, and were left out


def without_counted(catalog: pa.Array, both: tuple[UserBlock, ReadRows]) -> ReadRows:
    """Events no later than the history's last of their pair are in its count already, and become only seen.

    This goes row by row, before repeats are added up: the sum would carry old events along with a new one.
    """
    history, read = both[0].history, both[1]
    rows = read.rows
    if rows.times is None or rows.values is None:
        return read
    pairs = _pairs(history.ratings, np.arange(len(history)), np.arange(len(catalog)), len(catalog))
    asked = _pair_numbers(rows.users.numbers_in(history.user_ids), rows.items.numbers_in(catalog), len(catalog))
    counted = rows.times <= _times_of(asked, pairs, history.entry_times)
    return replace(read, rows=replace(rows, values=np.where(counted, ONLY_SEEN, rows.values)))


def extend(old: History, new: Unnumbered, catalog: pa.Array, *, add: bool) -> Extended:
    """Counts add up if `add`. Otherwise the new rating wins, unless its time is earlier."""
    width, numbers, added = len(catalog), ids.numbers_in(new.item_ids, catalog), new.history
    of_known_items = [row_of_entry(m)[numbers[m.indices] != UNKNOWN] for m in (added.ratings, added.seen)]
    active = added.user_ids.take(np.unique(np.concatenate(of_known_items)))
    user_ids, (old_rows, _) = ids.unite([old.user_ids, active])
    new_rows = ids.numbers_in(added.user_ids, user_ids)
    old_rated, old_seen = (_pairs(matrix, old_rows, np.arange(width), width) for matrix in (old.ratings, old.seen))
    new_rated, new_seen = (_pairs(matrix, new_rows, numbers, width) for matrix in (added.ratings, added.seen))

    known, new_seen = new_rated != UNKNOWN, new_seen[new_seen != UNKNOWN]
    taken, kept = known, np.ones(len(old_rated), bool)
    if not add:
        taken = known & ~(added.entry_times < _times_of(new_rated, old_rated, old.entry_times))
        kept = ~np.isin(old_rated, new_rated[taken])
    pairs = np.concatenate([old_rated[kept], new_rated[taken]])
    values = np.concatenate([old.ratings.data[kept], added.ratings.data[taken]])
    times = np.concatenate([old.entry_times[kept], added.entry_times[taken]])
    order = np.argsort(pairs, kind="stable")
    pairs, values, merged_times = without_repeats(pairs[order], values[order], times[order], add=add)

    shape = len(user_ids), width
    seen = seen_matrix(np.concatenate([old_seen, new_seen]), pairs, shape)
    history = History(user_ids, matrix_of(pairs, values, shape), seen, None if old.times is None else merged_times)
    return Extended(history, np.unique(new_rated[known] // width), int(known.sum()) + len(new_seen))


def _pair_numbers(users: np.ndarray, items: np.ndarray, width: int) -> np.ndarray:
    return np.where((users == UNKNOWN) | (items == UNKNOWN), UNKNOWN, users.astype(np.int64) * width + items)


def _pairs(matrix: csr_matrix, user_rows: np.ndarray, item_numbers: np.ndarray, width: int) -> np.ndarray:
    return _pair_numbers(user_rows[row_of_entry(matrix)], item_numbers[matrix.indices], width)


def _times_of(asked: np.ndarray, pairs: np.ndarray, times: np.ndarray) -> np.ndarray:
    """NaN for those that are not among the pairs."""
    order = np.argsort(pairs, kind="stable")
    # A last pair above all others gives every search a place to end.
    pairs, times = np.append(pairs[order], np.iinfo(np.int64).max), np.append(times[order], np.nan)
    place = np.searchsorted(pairs, asked)
    return np.where(pairs[place] == asked, times[place], np.nan)
