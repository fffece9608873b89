"""The one pass over the ratings: set unusable rows aside, and send the rest to their users' blocks."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys_spark.config.settings import Settings
from recsys_spark.engine.base import Letter, report, send
from recsys_spark.engine.cells import Cell
from recsys_spark.errors import InputError
from recsys_spark.ingest import ids, parsing
from recsys_spark.ingest.clock import TICKS_PER_SECOND, band_counts
from recsys_spark.ingest.columns import PROBLEM
from recsys_spark.ingest.spread import histogram

LONGEST_ID = 1000
REJECTED = pa.schema([(name, pa.string()) for name in ("user_id", "item_id", "rating", "reason")])
_LARGEST_RATING = 1e12
_NULL_IDS = pa.array(["", "\\N", "NULL", "null", "NaN", "nan", "#N/A", "<NA>"])
_DAMAGED_IDS = {
    r"^\d(?:[.,]\d+)?E\+\d\d$": "has been rounded by a spreadsheet, which merges ids. Export them as text",
    r"[,;\t].*\n.*[,;\t]": "spans several rows, so a quote is not closed. Correct the file",
}
_FIXES = {  # by a word of the reason
    "outside": "If a value means 'seen, not rated', set input.unrated; if they are real ratings, train with a "
    "rating_scale that holds them.",
    "negative": "If a value means 'seen, not used', set input.unrated; leave refunds out with input.filter.",
    "not a number": "If the numbers group their thousands, set input.decimal.",
    "time": "If the times are dates of another form, set input.time_format.",
    "fields": "Quote cells that hold the separator.",
}


def screen(settings: Settings, blocks: int, table: pa.Table) -> Iterator[Letter]:
    """`table` has user_id and item_id, and may have rating, timestamp and a reader's PROBLEM."""
    rows, values, faults = len(table), {}, row_faults(table, "ratings")
    if "rating" in table.column_names:
        values["value"], unreadable = _ratings(table["rating"], settings)
        faults |= {"rating is not a number": unreadable, "missing rating": np.isnan(values["value"])}
        faults["infinite rating"] = np.abs(values["value"]) > _LARGEST_RATING
    if "timestamp" in table.column_names:
        times, faults["unreadable time"] = _times(table["timestamp"], settings)
        values |= times

    usable, reasons = np.ones(rows, bool), []
    for reason, faulty in faults.items():
        if (faulty := faulty & usable).any():
            usable &= ~faulty
            bad = table.filter(faulty)
            shown = "timestamp" if reason == "unreadable time" else "rating"
            reasons.append(
                rejected(bad["user_id"], bad["item_id"], bad["rating"] if "value" in values else None, reason)
            )
            yield send("rejected", 0, reasons[-1])
            reasons[-1] = reasons[-1] | ({"rating": ids.as_text(bad[shown])} if shown in bad.column_names else {})
    if reasons:
        table, values = table.filter(usable), {name: column[usable] for name, column in values.items()}

    for block, piece in ids.pieces_by_user(table, values, blocks):
        yield send("pieces", block, piece)
    summary = histogram(values["value"]) if "value" in values else {}
    yield report(rows=rows, **summary, **_time_summary(table, values), **tally(reasons))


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


def _ratings(column: pa.ChunkedArray, settings: Settings) -> tuple[np.ndarray, np.ndarray]:
    if not _is_text(column):
        return _as_floats(column), np.zeros(len(column), bool)
    parse = partial(parsing.numbers, decimal=settings.input.decimal, counts=settings.feedback == "implicit")
    values = parsing.by_distinct(column, parse)
    return values, _unreadable(column, np.isnan(values))


def _times(column: pa.ChunkedArray, settings: Settings) -> tuple[Cell, np.ndarray]:
    """`time` is in seconds for the rows that are `dated`; plain numbers stay in their own unit. A missing time is NaN.

    Dates whose day and month could be swapped have two columns, until the whole table shows which is right.
    """
    if _is_text(column):
        parsed = parsing.by_distinct(column, partial(parsing.times_and_kinds, pattern=settings.input.time_format))
        both, dated = parsed[:, :2], parsed[:, 2] > 0
        agreed = np.array_equal(both[:, 0], both[:, 1], equal_nan=True)
        times = {"time": both[:, 0] if agreed else both, "dated": dated}
        return times, _unreadable(column, np.isnan(both).all(axis=1))
    unreadable = np.zeros(len(column), bool)
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("s"))
    if pa.types.is_timestamp(column.type):
        seconds = _as_floats(column.cast(pa.int64())) / TICKS_PER_SECOND[column.type.unit]
        return {"time": seconds, "dated": np.ones(len(column), bool)}, unreadable
    values = _as_floats(column)
    return {"time": np.where(np.isfinite(values), values, np.nan)}, unreadable


def _time_summary(table: pa.Table, values: Cell) -> Cell:
    """What `clock_of` needs to know of a chunk."""
    times, misfits, example = values.get("time", np.empty(0)), np.zeros(2, np.int64), []
    if times.ndim == 2:
        misfits = (np.isnan(times) & ~np.isnan(times[:, ::-1])).sum(axis=0)
        example = [table["timestamp"][int(np.argmax(np.abs(times[:, 0] - times[:, 1]) > 0))].as_py()]
        times = times[:, 0]
    numbers = times[~values["dated"]] if "dated" in values else times
    return {"time_bands": band_counts(numbers), "date_misfits": misfits, "two_way_date": pa.array(example, pa.string())}


def rejected(users: pa.Array, items: pa.Array, ratings: pa.Array | None, reason: str) -> Cell:
    columns = [users, items, pa.nulls(len(users)) if ratings is None else ratings, pa.repeat(reason, len(users))]
    return {name: ids.as_text(column) for name, column in zip(REJECTED.names, columns, strict=True)}


def tally(groups: list[Cell]) -> Cell:
    """For the driver: the size and first row of each group of rejected rows."""
    firsts = [[group[name][0].as_py() for name in REJECTED.names] for group in groups]
    return {
        "reasons": pa.array([first[-1] for first in firsts], pa.string()),
        "examples": pa.array([", ".join(str(cell)[:40] for cell in first[:-1]) for first in firsts], pa.string()),
        "reason_counts": np.array([len(group["reason"]) for group in groups], np.int64),
    }


def count_rejected(reports: Iterable[Cell], rows: int, most: float) -> dict[str, int]:
    """Rejected rows by reason. Refuses the input if there are too many."""
    counts: Counter[str] = Counter()
    examples: dict[str, str] = {}
    for cell in reports:
        counts.update(dict(zip(cell["reasons"].to_pylist(), cell["reason_counts"].tolist(), strict=True)))
        examples |= dict(zip(cell["reasons"].to_pylist(), cell["examples"].to_pylist(), strict=True))
    if counts.total() == rows or counts.total() > max(most * rows, most > 0):
        lines = [f"  {count:,} × {why}, such as ({examples[why]})" for why, count in counts.most_common(4)]
        fixes = ["Correct them.", *(fix for word, fix in _FIXES.items() if any(word in why for why in counts))]
        if counts.total() < rows:
            fixes.append(f"To go on without them, raise input.max_rejected (now {most:g}).")
        heading = f"{counts.total():,} of {rows:,} rating rows cannot be used:"
        raise InputError("\n".join([heading, *lines, " ".join(fixes)]))
    return dict(counts)
