"""Adding newer rows to a history."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from recsys_spark.data import ids
from recsys_spark.data.cleaning import ReadRows
from recsys_spark.data.events import Events
from recsys_spark.data.history import History, UserBlock
from recsys_spark.data.ids import UNKNOWN
from recsys_spark.data.merging import ONLY_SEEN, Merging, PairRows, Unnumbered, history_of
from recsys_spark.data.netting import DISLIKE
from recsys_spark.kernels.arrays import row_of_entry, with_data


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
    asked = _pair_numbers(rows.users.numbers_in(history.user_ids), rows.items.numbers_in_sorted(catalog), len(catalog))
    counted = rows.times <= _times_of(asked, PairRows.of(history.latest).pairs, history.entry_times)
    return replace(read, rows=replace(rows, values=np.where(counted, ONLY_SEEN, rows.values)))


def extend(old: History, new: Unnumbered, catalog: pa.Array, merging: Merging) -> Extended:
    """Counts add up, and refunds cancel saved purchases. Otherwise the new rating wins, unless its time is earlier."""
    width, numbers, added = len(catalog), ids.numbers_in_sorted(new.item_ids, catalog), new.history
    of_known_items = [row_of_entry(m)[numbers[m.indices] != UNKNOWN] for m in (added.ratings, added.seen)]
    active = added.user_ids.take(np.unique(np.concatenate(of_known_items)))
    user_ids, (old_rows, _) = ids.unite([old.user_ids, active])
    new_rows = ids.numbers_in(added.user_ids, user_ids)

    def moved(events: Events, user_rows: np.ndarray, item_numbers: np.ndarray) -> PairRows:
        """With the history's own keys. Rows that come without a position follow all that have one."""
        pairs = _pair_numbers(user_rows[events.users], item_numbers[events.items], width)
        times = _key_like(old.times, events.times, np.full(len(events), np.nan))
        after_all = 1 + np.fmax.reduce([] if old.positions is None else old.positions, initial=0)
        positions = _key_like(old.positions, events.positions, np.full(len(events), after_all))
        return PairRows(pairs, events.values.data, times, positions).take(pairs != UNKNOWN)

    before, now = moved(old.events(), old_rows, np.arange(width)), moved(added.events(), new_rows, numbers)
    if new.unnetted:
        now = PairRows.joined(now, moved(new.unnetted, new_rows, numbers))
    if old.times is None:
        now = _after_saved_positions(now, moved(old.latest, old_rows, np.arange(width)), width, len(user_ids))
    changed_rows = np.unique(now.pairs // width)
    if not merging.adds_up:
        if before.times is not None and now.times is not None:
            now = now.take(~(now.times < _times_of(now.pairs, before.pairs, before.times)))
        before = before.take(~np.isin(before.pairs, now.pairs))
    seen = moved(_only_seen(old), old_rows, np.arange(width)), moved(_only_seen(added), new_rows, numbers)
    rows = PairRows.joined(before, now, *seen)
    return Extended(history_of(user_ids, width, rows, merging)[0], changed_rows, sum(map(len, of_known_items)))


def _after_saved_positions(new: PairRows, saved: PairRows, width: int, users: int) -> PairRows:
    """Positions may start afresh in each table. A row that is in the history already stays where it is."""
    if new.positions is None or saved.positions is None:
        return new
    last, first = np.full(users, -np.inf), np.full(users, np.inf)
    np.fmax.at(last, saved.pairs // width, saved.positions)
    is_new = new.positions != _times_of(new.pairs, saved.pairs, saved.positions)
    np.fmin.at(first, new.pairs[is_new] // width, new.positions[is_new])
    return replace(new, positions=new.positions + is_new * np.maximum(last + 1 - first, 0)[new.pairs // width])


def _only_seen(history: History) -> Events:
    """A dislike among them is older than any other event."""
    values = with_data(history.seen, np.where(history.seen.data < 0, DISLIKE, ONLY_SEEN))
    return Events(values, positions=np.full(values.nnz, np.nan))


def _key_like(old: np.ndarray | None, given: np.ndarray | None, missing: np.ndarray) -> np.ndarray | None:
    return None if old is None else missing if given is None else given


def _pair_numbers(users: np.ndarray, items: np.ndarray, width: int) -> np.ndarray:
    return np.where((users == UNKNOWN) | (items == UNKNOWN), UNKNOWN, users.astype(np.int64) * width + items)


def _times_of(asked: np.ndarray, pairs: np.ndarray, times: np.ndarray) -> np.ndarray:
    """NaN for those that are not among the pairs."""
    order = np.argsort(pairs, kind="stable")
    # A last pair above all others gives every search a place to end.
    pairs, times = np.append(pairs[order], np.iinfo(np.int64).max), np.append(times[order], np.nan)
    place = np.searchsorted(pairs, asked)
    return np.where(pairs[place] == asked, times[place], np.nan)
