"""A block's ratings, one for each pair of user and item.

A history cell has `user_id` in text order and `ratings`, a users × items matrix, with `times` for its entries.
Its columns are places in its own `item_id` list until the catalogue exists, and item numbers after that.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_matrix

from recsys_spark.engine import cells
from recsys_spark.engine.base import Letter, keep, report, send
from recsys_spark.engine.cells import Cell
from recsys_spark.ingest import ids
from recsys_spark.ingest.scale import Reading, histogram
from recsys_spark.ingest.screening import rejected
from recsys_spark.kernels.arrays import F32, compact, offsets_of, split_by, with_data


def users_of(history: Cell, rows: np.ndarray) -> Cell:
    chosen = {"user_id": history["user_id"].take(rows), "ratings": history["ratings"][rows]}
    return chosen | (
        {"times": with_data(history["ratings"], history["times"])[rows].data} if "times" in history else {}
    )


def rows_of(piece: Cell, rows: np.ndarray) -> Cell:
    return piece | {name: piece[name][rows] for name in ("user", "item", "value", "time") if name in piece}


def seconds(times: np.ndarray, clock: tuple[float, int]) -> np.ndarray:
    ticks, reading = clock
    return (times[:, reading] if times.ndim == 2 else times) / ticks


def within_scale(reading: Reading, clock: tuple[float, int], pieces: list[Cell]) -> tuple[list[Cell], list[Cell]]:
    """The pieces with values as read and times in seconds, and the rows that were off the scale."""
    kept, strays = [], []
    for piece in map(dict, pieces):
        if "value" in piece and (off := (piece["value"] < reading.low) | (piece["value"] > reading.high)).any():
            users, items = (piece[f"{side}_id"].take(piece[side][off]) for side in ("user", "item"))
            reason = (
                f"rating outside {reading.low:g} to {reading.high:g}" if reading.high < np.inf else "negative count"
            )
            strays.append(rejected(users, items, pa.array(piece["value"][off]), reason))
            piece = rows_of(piece, ~off)
        if not reading.counted:
            piece["value"] = np.ones(len(piece["user"]))
        if "time" in piece:
            piece["time"] = seconds(piece["time"], clock)
        kept.append(piece)
    return kept, [cells.concat(strays)] if strays else []


def merge(pieces: Sequence[Cell], *, add: bool) -> tuple[Cell, np.ndarray]:
    """A history from loose rows, and its values at full precision.

    Repeats of a pair add up if `add`. Otherwise the latest wins, and those that tie for latest are averaged, so
    that the order of the rows never matters. A row without a time is older than any row with one.
    """
    (user_ids, user), (item_ids, item) = ids.unite_pieces(pieces, "user"), ids.unite_pieces(pieces, "item")
    pair = user.astype(np.int64) * len(item_ids) + item
    order = _sorting_order(pair, len(user_ids) * len(item_ids))
    pair = pair[order]
    value = np.concatenate([np.empty(0), *(piece["value"] for piece in pieces)])[order]
    time = np.concatenate([piece["time"] for piece in pieces])[order] if pieces and "time" in pieces[0] else None
    first = np.flatnonzero(np.r_[True, pair[1:] != pair[:-1]]) if len(pair) else order
    if len(first) < len(pair):
        counts = np.ones(len(pair))
        if time is not None:
            every, time = time, np.fmax.reduceat(time, first)
            latest = np.repeat(time, np.diff(np.r_[first, len(pair)]))
            counts = counts if add else (every == latest) | np.isnan(latest)
        value = np.add.reduceat(value * counts, first) / (1 if add else np.add.reduceat(counts * 1.0, first))
        order = order[first]
    return from_entries(user_ids, user[order], item_ids, item[order], value, time), value


def _sorting_order(keys: np.ndarray, bound: int) -> np.ndarray:
    bits = len(keys).bit_length()
    if bound.bit_length() + bits > 63:
        return np.argsort(keys)
    # Sorting plain integers, with the position in their low bits, is several times as fast as argsort.
    return np.sort(keys << bits | np.arange(len(keys))) & ((1 << bits) - 1)


def from_entries(
    user_ids: pa.Array,
    user: np.ndarray,
    item_ids: pa.Array,
    item: np.ndarray,
    value: np.ndarray,
    time: np.ndarray | None,
) -> Cell:
    """A history from distinct entries in order. Ids that no entry uses are dropped."""
    counts = np.bincount(user, minlength=len(user_ids))
    users, (items, column) = np.flatnonzero(counts), compact(item, len(item_ids))
    ratings = csr_matrix((value.astype(F32), column[item], offsets_of(counts[users])), shape=(len(users), len(items)))
    history = {"user_id": user_ids.take(users), "item_id": item_ids.take(items), "ratings": ratings}
    return history if time is None else history | {"times": time}


def describe(history: Cell, values: np.ndarray, blocks: int, **facts: object) -> Iterator[Letter]:
    """Keep a history, send each item's count and sum to where they are added up, and report the rest."""
    yield keep("history", history)
    item_ids, column = history["item_id"], history["ratings"].indices
    sums = {
        "item_id": item_ids,
        "count": np.bincount(column, minlength=len(item_ids)),
        "sum": np.bincount(column, values, minlength=len(item_ids)),
    }
    for to, rows in enumerate(split_by(ids.block_of(item_ids, blocks), blocks)):
        yield send("item_sums", to, cells.take(sums, rows))
    shift = values[0] if len(values) else 0.0  # keeps the variance exact far from zero
    yield report(
        users=len(history["user_id"]),
        ratings=len(values),
        sum=values.sum(),
        shift=shift,
        squares=np.square(values - shift).sum(),
        timed="times" in history and bool(np.isfinite(history["times"]).any()),
        odd_user=ids.first_odd(history["user_id"]),
        odd_item=ids.first_odd(item_ids),
        **histogram(values),
        **facts,
    )
