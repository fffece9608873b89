"""The one pass over the ratings: set unusable rows aside, and send the rest to their users' blocks."""

from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys_spark.engine.base import Letter, report, send
from recsys_spark.engine.cells import Cell
from recsys_spark.errors import InputError
from recsys_spark.ingest import ids
from recsys_spark.ingest.scale import histogram

LONGEST_ID = 1000
REJECTED = pa.schema([(name, pa.string()) for name in ("user_id", "item_id", "rating", "reason")])
_LARGEST_RATING = 1e12
_TICKS_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


def screen(blocks: int, table: pa.Table) -> Iterator[Letter]:
    """`table` has user_id and item_id, and may have rating, timestamp, and the `problem` found in reading a row."""
    names, rows = table.column_names, len(table)
    values = {}
    faults = id_faults(table)
    if "problem" in names:
        faults |= {
            why: np.asarray(pc.equal(table["problem"], why).fill_null(False))
            for why in pc.unique(table["problem"]).drop_null().to_pylist()
        }
    if "rating" in names:
        values["value"] = table["rating"].cast(pa.float64(), safe=False).to_numpy()
        faults["missing rating"] = np.isnan(values["value"])
        faults["infinite rating"] = np.abs(values["value"]) > _LARGEST_RATING
    if "timestamp" in names:
        values["time"] = _times(table["timestamp"])

    usable, reasons = np.ones(rows, bool), []
    for reason, faulty in faults.items():
        if (faulty := faulty & usable).any():
            usable &= ~faulty
            bad = table.filter(faulty)
            rating = bad["rating_text" if "rating_text" in names else "rating"] if "rating" in names else None
            reasons.append(rejected(bad["user_id"], bad["item_id"], rating, reason))
            yield send("rejected", 0, reasons[-1])
    if reasons:
        table, values = table.filter(usable), {name: column[usable] for name, column in values.items()}

    for block, piece in ids.pieces_by_user(table, values, blocks):
        yield send("pieces", block, piece)
    summary = histogram(values["value"]) if "value" in values else {}
    latest = np.fmax.reduce(np.abs(values["time"]), initial=0) if "time" in values else 0.0
    yield report(rows=rows, latest=latest, **summary, **tally(reasons))


def id_faults(table: pa.Table) -> dict[str, np.ndarray]:
    faults = {}
    for name in ("user_id", "item_id"):
        if name in table.column_names:
            column = table[name]
            if ids.IdKind.of(column.type).name == "string":
                size = pc.binary_length(column).fill_null(0).to_numpy()
                faults[f"missing {name}"], faults[f"{name} over {LONGEST_ID} bytes"] = size == 0, size > LONGEST_ID
            else:
                faults[f"missing {name}"] = column.is_null().to_numpy()
    return faults


def _times(column: pa.ChunkedArray) -> np.ndarray:
    """Seconds for dates and timestamps; numbers stay in their own unit. A missing time is NaN."""
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("s"))
    if pa.types.is_timestamp(column.type):
        ticks = column.cast(pa.int64()).cast(pa.float64(), safe=False)
        return np.asarray(ticks.to_numpy() / _TICKS_PER_SECOND[column.type.unit])
    return np.asarray(column.cast(pa.float64(), safe=False).to_numpy())


def ticks_per_second(latest: float) -> float:
    """The unit of a table's times, from the largest: 10¹¹ is the year 5138 in seconds, and 1973 in milliseconds."""
    return next((ticks for ticks in _TICKS_PER_SECOND.values() if latest < 1e11 * ticks), 1.0)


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
        hint = ", set rating_scale if they are real ratings" if any("outside" in why for why in counts) else ""
        raise InputError(
            f"{counts.total():,} of {rows:,} rating rows cannot be used:\n" + "\n".join(lines)
            + f"\nCorrect them{hint}, or raise input.max_rejected (now {most:g})."
        )  # fmt: skip
    return dict(counts)
