"""A block's ratings, one for each pair of user and item.

A history cell has `user_id` in text order and `ratings`, a users × items matrix, with `times` for its entries.
`seen`, of the same shape, has a 1 for each other pair that was seen but not rated. Only lists look at it, so such pairs
teach nothing; a user who has no others has an empty row of `ratings`.
The columns are places in its own `item_id` list until the catalogue exists, and item numbers after that.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_matrix

from recsys_spark.engine import cells
from recsys_spark.engine.base import Letter, keep, report, send
from recsys_spark.engine.cells import Cell
from recsys_spark.ingest import ids
from recsys_spark.ingest.clock import Clock
from recsys_spark.ingest.scale import Reading
from recsys_spark.ingest.screening import rejected
from recsys_spark.ingest.spread import histogram
from recsys_spark.kernels.arrays import F32, compact, offsets_of, split_by, with_data

ONLY_SEEN = np.nan  # the value of a loose row that is no rating


def users_of(history: Cell, rows: np.ndarray) -> Cell:
    chosen = {"user_id": history["user_id"].take(rows)} | {name: history[name][rows] for name in ("ratings", "seen")}
    return chosen | (
        {"times": with_data(history["ratings"], history["times"])[rows].data} if "times" in history else {}
    )


def rating_counts(history: Cell) -> np.ndarray:
    return np.diff(history["ratings"].indptr)


def rater_rows(history: Cell, rows: np.ndarray) -> np.ndarray:
    """The rows, with UNKNOWN for users who have rated nothing: no method knows more of them than of a stranger."""
    counts = np.append(rating_counts(history), 0)
    return np.where(counts[rows] > 0, rows, ids.UNKNOWN)


def rows_of(piece: Cell, rows: np.ndarray) -> Cell:
    return piece | {name: piece[name][rows] for name in ("user", "item", "value", "time") if name in piece}


def is_rated(piece: Cell) -> np.ndarray:
    """Of a piece whose values have been read."""
    return np.asarray(~np.isnan(piece["value"]))


def within_scale(reading: Reading, clock: Clock, pieces: list[Cell]) -> tuple[list[Cell], list[Cell]]:
    """The pieces with values as read and times in seconds, and the rows that were off the scale."""
    kept, strays = [], []
    for piece in map(dict, pieces):
        if "time" in piece:
            piece["time"] = clock.seconds(piece)
            piece.pop("dated", None)
        if "value" not in piece:
            kept.append(piece | {"value": np.ones(len(piece["user"]))})
            continue
        values, only_seen = piece["value"], reading.only_seen(piece["value"])
        piece["value"] = np.where(only_seen, ONLY_SEEN, values if reading.counted else 1.0)
        if (off := ((values < reading.low) | (values > reading.high)) & ~only_seen).any():
            users, items = (piece[f"{side}_id"].take(piece[side][off]) for side in ("user", "item"))
            reason = (
                f"rating outside {reading.low:g} to {reading.high:g}" if reading.high < np.inf else "negative count"
            )
            strays.append(rejected(users, items, pa.array(values[off]), reason))
            piece = rows_of(piece, ~off)
        kept.append(piece)
    return kept, [cells.concat(strays)] if strays else []


def merge(pieces: Sequence[Cell], *, add: bool) -> tuple[Cell, np.ndarray]:
    """A history from loose rows, and its values at full precision. Ids that no row uses are dropped.

    Repeats of a pair add up if `add`. Otherwise the latest wins, and those that tie for latest are averaged, so
    that the order of the rows never matters. A row without a time is older than any row with one. A rating of any
    age beats a row that is ONLY_SEEN.
    """
    (user_ids, user), (item_ids, item) = _used_ids(pieces, "user"), _used_ids(pieces, "item")
    shape = len(user_ids), len(item_ids)
    pair = user.astype(np.int64) * len(item_ids) + item
    value = np.concatenate([np.empty(0), *(piece["value"] for piece in pieces)])
    time = np.concatenate([piece["time"] for piece in pieces]) if pieces and "time" in pieces[0] else None

    only_seen = np.isnan(value)
    order = _sorting_order(pair, shape[0] * shape[1])
    order = order[~only_seen[order]]
    rated, value, time = _without_repeats(pair[order], value[order], None if time is None else time[order], add=add)
    history = {"user_id": user_ids, "item_id": item_ids, "ratings": matrix_of(rated, value, shape)}
    history["seen"] = seen_matrix(pair[only_seen], rated, shape)
    return history if time is None else history | {"times": time}, value


def _used_ids(pieces: Sequence[Cell], side: str) -> tuple[pa.Array, np.ndarray]:
    listed, codes = ids.unite_pieces(pieces, side)
    used, place = compact(codes, len(listed))
    return listed.take(used), place[codes]


def _without_repeats(
    pair: np.ndarray, value: np.ndarray, time: np.ndarray | None, *, add: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """`pair` is sorted."""
    first = np.flatnonzero(np.diff(pair, prepend=-1))
    if len(first) == len(pair):
        return pair, value, time
    counts = np.ones(len(pair))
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
    return np.sort(keys << bits | np.arange(len(keys))) & ((1 << bits) - 1)


def matrix_of(pair: np.ndarray, value: np.ndarray, shape: tuple[int, int]) -> csr_matrix:
    """From distinct pairs in order. A pair is its user's row × the number of columns + its item's column."""
    user, item = np.divmod(pair, max(shape[1], 1))
    return csr_matrix((value.astype(F32), item, offsets_of(np.bincount(user, minlength=shape[0]))), shape=shape)


def seen_matrix(seen: np.ndarray, rated: np.ndarray, shape: tuple[int, int]) -> csr_matrix:
    """From pairs in any order, less the `rated` ones, which are distinct and in order."""
    seen = np.unique(seen)
    unrated = np.searchsorted(rated, seen, side="left") == np.searchsorted(rated, seen, side="right")
    return matrix_of(seen[unrated], np.ones(np.count_nonzero(unrated)), shape)


def pair_count(history: Cell) -> int:
    return int(history["ratings"].nnz + history["seen"].nnz)


def describe(history: Cell, values: np.ndarray, blocks: int, **facts: object) -> Iterator[Letter]:
    """Keep a history, send each item's count and sum to where they are added up, and report the rest."""
    yield keep("history", history)
    item_ids, column = history["item_id"], history["ratings"].indices
    sums = {
        "item_id": item_ids,
        "count": np.bincount(column, minlength=len(item_ids)),
        "sum": np.bincount(column, values, minlength=len(item_ids)).astype(float),
    }
    for to, rows in enumerate(split_by(ids.block_of(item_ids, blocks), blocks)):
        yield send("item_sums", to, cells.take(sums, rows))
    shift = values[0] if len(values) else 0.0  # keeps the variance exact far from zero
    yield report(
        users=len(history["user_id"]),
        users_without_ratings=np.count_nonzero(rating_counts(history) == 0),
        ratings=len(values),
        seen=history["seen"].nnz,
        sum=values.sum(),
        shift=shift,
        squares=np.square(values - shift).sum(),
        timed="times" in history and bool(np.isfinite(history["times"]).any()),
        odd_user=ids.first_odd(history["user_id"]),
        odd_item=ids.first_odd(item_ids),
        **histogram(values),
        **facts,
    )
