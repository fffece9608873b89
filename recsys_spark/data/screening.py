"""The one pass over the ratings: set unusable rows aside, and send the rest to their users' blocks."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys_spark.blocks.base import Addressed
from recsys_spark.config.settings import Settings
from recsys_spark.data import ids
from recsys_spark.data.clock import TICKS_PER_SECOND, TimeSummary, band_counts
from recsys_spark.data.event_kinds import event_values
from recsys_spark.data.interactions import IdColumn, Interactions
from recsys_spark.data.rejects import RejectCount, Rejects
from recsys_spark.data.spread import Spread
from recsys_spark.data.visits import NO_BASKET, with_guest_ids
from recsys_spark.errors import InputError
from recsys_spark.io import parsing
from recsys_spark.io.names import PROBLEM
from recsys_spark.kernels.hashing import hash_text

LONGEST_ID = 1000
_LARGEST_RATING = 1e12
_NULL_IDS = pa.array(["", "\\N", "NULL", "null", "NaN", "nan", "#N/A", "<NA>"])
_DAMAGED_IDS = {
    r"^\d(?:[.,]\d+)?E\+\d\d$": "has been rounded by a spreadsheet, which merges ids. Export them as text",
    r"[,;\t].*\n.*[,;\t]": "spans several rows, so a quote is not closed. Correct the file",
}


@dataclass(frozen=True)
class ChunkSummary:
    rows: int
    spread: Spread | None  # None without a rating column
    times: TimeSummary
    rejects: list[RejectCount]
    kinds: Counter[str] | None = None  # None unless the rows are read as kinds of event


@dataclass(frozen=True)
class _Times:
    """As `Interactions` has them. A missing time is NaN."""

    values: np.ndarray | None = None
    dated: np.ndarray | None = None
    unreadable: np.ndarray | None = None


def reads_events(columns: list[str], settings: Settings) -> bool:
    """Beside ratings, a column of events is read only on request."""
    asked_for = settings.feedback == "implicit" or bool(settings.columns.event)
    return "event" in columns and ("rating" not in columns or asked_for)


def screen(settings: Settings, blocks: int, table: pa.Table) -> tuple[Addressed[Interactions | Rejects], ChunkSummary]:
    """`table` has user_id and item_id, and may have the other standard columns and a reader's PROBLEM."""
    read, faults, has_events = len(table), row_faults(table, "ratings"), reads_events(table.column_names, settings)
    are_guests = faults.pop("missing user_id") if settings.events.guests else np.zeros(read, bool)
    amounts = next((table[name] for name in ("count", "rating") if name in table.column_names), None)
    values = None
    if amounts is not None:
        values, unreadable = _numbers(amounts, settings, counts=settings.feedback == "implicit" or has_events)
        faults |= {"rating is not a number": unreadable, "missing rating": np.isnan(values) & (not has_events)}
        faults["infinite rating"] = (values > _LARGEST_RATING) | (values < -_LARGEST_RATING)
    if has_events:
        faults["missing event"] = parsing.by_distinct(table["event"], parsing.is_blank)
    times = _times(table["timestamp"], settings) if "timestamp" in table.column_names else _Times()
    if times.unreadable is not None:
        faults["unreadable time"] = times.unreadable
    positions = None
    if "position" in table.column_names:
        positions, faults["position is not a number"] = _numbers(table["position"], settings, counts=True)

    usable, rejects, counts = _set_aside(table, amounts, faults)
    baskets = _basket_keys(table["basket"]) if "basket" in table.column_names else None
    if are_guests.any():
        table = with_guest_ids(table, are_guests)
    kinds = None
    if has_events:
        quantities, values = values, np.full(read, np.nan)
        values[usable], kinds = event_values(
            table["event"].filter(usable), None if quantities is None else quantities[usable], settings.events.weights
        )
        usable &= ~np.isnan(values)
    columns = [values, times.values, times.dated, positions, baskets]
    if not usable.all():
        table, columns = table.filter(usable), [None if column is None else column[usable] for column in columns]

    rows = Interactions(IdColumn.of(table["user_id"]), IdColumn.of(table["item_id"]), *columns)
    spread = None if rows.values is None or has_events else Spread.of(rows.values)
    pieces: Addressed[Interactions | Rejects] = chain(rows.by_block(blocks), ((0, group) for group in rejects))
    return pieces, ChunkSummary(read, spread, _time_summary(table, rows), counts, kinds)


def _set_aside(
    table: pa.Table, amounts: pa.ChunkedArray | None, faults: dict[str, np.ndarray]
) -> tuple[np.ndarray, list[Rejects], list[RejectCount]]:
    """Which rows are usable, and the others by their first fault."""
    usable, rejects, counts = np.ones(len(table), bool), [], []
    for reason, faulty in faults.items():
        if (faulty := faulty & usable).any():
            usable &= ~faulty
            bad = table.filter(faulty)
            rejects.append(
                Rejects.of(bad["user_id"], bad["item_id"], None if amounts is None else amounts.filter(faulty), reason)
            )
            counts.append(rejects[-1].counted(bad["timestamp"] if reason == "unreadable time" else None))
    return usable, rejects, counts


def _basket_keys(column: pa.ChunkedArray) -> np.ndarray:
    def keys(text: pa.Array) -> np.ndarray:
        is_missing = np.asarray(pc.is_in(text, _NULL_IDS))
        return np.where(is_missing, np.uint64(NO_BASKET), hash_text(text))

    return parsing.by_distinct(column, keys)


def _is_text(column: pa.ChunkedArray) -> bool:
    return ids.IdKind.of(column.type).name == "string"


def require_decoded(text: pa.Array | pa.ChunkedArray, place: str) -> None:
    """Spark puts U+FFFD for bytes that do not fit the encoding, which would make different ids equal."""
    if len(broken := text.filter(pc.match_substring(text, "\ufffd"))):
        raise InputError(
            f"{place} has bytes that do not fit the encoding, as in {broken[0].as_py()[:60]!r}. "
            "Save the file as UTF-8, or set input.encoding, for example to 'windows-1252'."
        )


def row_faults(table: pa.Table, name: str) -> dict[str, np.ndarray]:
    """Which rows are unusable, by reason. Refuses ids that have been damaged in a way that merges them."""
    faults = {}
    if PROBLEM in table.column_names:
        problems = table[PROBLEM].unique().drop_null()
        require_decoded(problems, f"A line of the {name}")
        faults = {why: np.asarray(pc.equal(table[PROBLEM], why).fill_null(False)) for why in problems.to_pylist()}
    for column in (column for column in ("user_id", "item_id") if column in table.column_names):
        faults[f"missing {column}"] = table[column].is_null().to_numpy()
        if _is_text(table[column]):
            distinct = ids.as_text(table[column].unique().drop_null())
            if PROBLEM in table.column_names:  # only text that we decoded; elsewhere U+FFFD is a character like any
                require_decoded(distinct, f"{column} in the {name}")
            for pattern, fault in _DAMAGED_IDS.items():
                if len(damaged := distinct.filter(pc.match_substring_regex(distinct, pattern))):
                    raise InputError(f"The {column} {damaged[0].as_py()[:60]!r} in the {name} {fault}.")
            too_long = pc.greater(pc.binary_length(distinct), LONGEST_ID)
            for why, bad in (
                (f"missing {column}", pc.is_in(distinct, _NULL_IDS)),
                (f"{column} over {LONGEST_ID} bytes", too_long),
            ):
                if len(found := distinct.filter(bad)):
                    faults[why] = faults.get(why, False) | np.asarray(pc.is_in(ids.as_text(table[column]), found))
    return faults


def _as_floats(column: pa.ChunkedArray) -> np.ndarray:
    return np.asarray(column.cast(pa.float64(), safe=False).to_numpy())


def _unreadable(column: pa.ChunkedArray, failed: np.ndarray) -> np.ndarray:
    """Of the rows that gave no value, those that were not simply blank."""
    unreadable = failed.copy()
    unreadable[failed] = ~parsing.by_distinct(column.filter(failed), parsing.is_blank)
    return unreadable


def _numbers(column: pa.ChunkedArray, settings: Settings, *, counts: bool) -> tuple[np.ndarray, np.ndarray]:
    """The values, and which of them could not be read."""
    if not _is_text(column):
        return _as_floats(column), np.zeros(len(column), bool)
    parse = partial(parsing.numbers, decimal=settings.input.decimal, counts=counts)
    values = parsing.by_distinct(column, parse)
    return values, _unreadable(column, np.isnan(values))


def _times(column: pa.ChunkedArray, settings: Settings) -> _Times:
    if _is_text(column):
        parsed = parsing.by_distinct(column, partial(parsing.times_and_kinds, pattern=settings.input.time_format))
        both, dated = parsed[:, :2], parsed[:, 2] > 0
        agreed = np.array_equal(both[:, 0], both[:, 1], equal_nan=True)
        return _Times(both[:, 0] if agreed else both, dated, _unreadable(column, np.isnan(both).all(axis=1)))
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("s"))
    if pa.types.is_timestamp(column.type):
        seconds = _as_floats(column.cast(pa.int64())) / TICKS_PER_SECOND[column.type.unit]
        return _Times(seconds, np.ones(len(column), bool))
    values = _as_floats(column)
    return _Times(values if pa.types.is_integer(column.type) else np.where(np.isfinite(values), values, np.nan))


def _time_summary(table: pa.Table, rows: Interactions) -> TimeSummary:
    times = np.empty(0) if rows.times is None else rows.times
    plain = times if times.ndim == 1 else times[:, 0]
    summary = TimeSummary(band_counts(plain if rows.dated is None else plain[~rows.dated]), np.zeros(2, np.int64), None)
    if times.ndim == 1 or not len(times):
        return summary
    misfits = (np.isnan(times) & ~np.isnan(times[:, ::-1])).sum(axis=0)
    example = table["timestamp"][int(np.argmax(np.abs(times[:, 0] - times[:, 1]) > 0))].as_py()
    return replace(summary, date_misfits=misfits, two_way_date=example)
