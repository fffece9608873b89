"""From a ratings table to merged histories, in two passes: one over the table, and one in the users' blocks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa

from recsys_spark.blocks.base import Blocks, Runtime, Source
from recsys_spark.blocks.table import Columns, Table
from recsys_spark.config.settings import Settings
from recsys_spark.data import ids, screening
from recsys_spark.data.clock import Clock, clock_of
from recsys_spark.data.event_kinds import KindCount, count_kinds
from recsys_spark.data.ids import IdKind
from recsys_spark.data.interactions import Interactions
from recsys_spark.data.item_totals import ItemTotals
from recsys_spark.data.merging import ONLY_SEEN, Merging, Unnumbered, merge
from recsys_spark.data.rejects import REJECTED, RejectCount, Rejects, RowAccount, count_rejected
from recsys_spark.data.scale import Reading, interpret, require_fit
from recsys_spark.data.spread import Spread
from recsys_spark.data.visits import Visits, is_guest, visits_of
from recsys_spark.errors import InputError
from recsys_spark.io.collecting import id_type
from recsys_spark.kernels.ranking import contains
from recsys_spark.progress import log

Divide = Callable[[Interactions], np.ndarray]  # which of a block's rows are held out

_REPORTED_BYTES = 48 << 20  # of all blocks' item totals; more are added up in a shuffle first


class NoRows(InputError):
    pass


@dataclass(frozen=True)
class ReadRows:
    """A block's rows, with their values as read and their times in seconds."""

    rows: Interactions
    rejects: list[Rejects]
    off_scale: list[RejectCount]
    wild_times: int


@dataclass(frozen=True)
class Screened:
    """The table after the first pass, which has shown how its values and times are to be read."""

    blocks: Blocks[ReadRows]
    rows: int
    rejects: list[RejectCount]
    reading: Reading
    user_type: pa.DataType
    item_type: pa.DataType
    kinds: list[KindCount]


@dataclass(frozen=True)
class Moments:
    """Of some ratings. Squares are taken around their own mean, which keeps the variance exact far from zero."""

    count: int
    mean: float
    squares: float

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        return (
            cls(len(values), float(values.mean()), float(values.var()) * len(values)) if len(values) else cls(0, 0, 0)
        )

    @classmethod
    def joined(cls, parts: list["Moments"]) -> Self:
        count = sum(part.count for part in parts)
        mean = sum(part.count * part.mean for part in parts) / max(count, 1)
        return cls(count, mean, sum(part.squares + part.count * (part.mean - mean) ** 2 for part in parts))


@dataclass(frozen=True)
class BlockSummary:
    users: int
    users_without_ratings: int
    seen: int
    moments: Moments
    spread: Spread
    timed: bool
    positioned: bool
    earliest_time: float  # NaN without times
    latest_time: float
    guests: int
    odd_user: pa.Array  # as `ids.first_odd` gives them
    odd_item: pa.Array
    repeats: int
    wild_times: int
    off_scale: list[RejectCount]
    totals: ItemTotals | None
    totals_bytes: int


@dataclass(frozen=True)
class CleanBlock:
    kept: Unnumbered
    held_out: Unnumbered | None
    visits: tuple[Visits, pa.Array] | None  # with the ids of its columns
    rejects: list[Rejects]
    summary: BlockSummary  # of what was kept


@dataclass(frozen=True)
class Cleaned:
    blocks: Blocks[CleanBlock]
    summaries: list[BlockSummary]
    account: RowAccount
    reading: Reading
    user_kind: IdKind
    item_kind: IdKind

    @property
    def ratings(self) -> int:
        return sum(summary.moments.count for summary in self.summaries)

    def item_totals(self) -> ItemTotals:
        if len(reported := [summary.totals for summary in self.summaries if summary.totals]) == len(self.summaries):
            return ItemTotals.added(reported)
        by_item = self.blocks.exchange(partial(_totals_by_item, self.blocks.runtime.blocks))
        return ItemTotals.added(
            by_item.map(ItemTotals.added).collect(max(summary.totals_bytes for summary in self.summaries))
        )


def screen(runtime: Runtime, ratings: Source, settings: Settings, reading: Reading | None = None) -> Screened:
    """`ratings` has the standard column names. `reading` is that of other ratings which these must go with."""
    pieces, chunks = runtime.deal(ratings, partial(screening.screen, settings, runtime.blocks))
    if not chunks:
        raise NoRows("The ratings have no rows. Check the path, and any filter.")
    rows, rejects = sum(chunk.rows for chunk in chunks), [group for chunk in chunks for group in chunk.rejects]
    count_rejected(rejects, rows, settings.input.max_rejected)
    spreads = [chunk.spread for chunk in chunks if chunk.spread]
    spread = Spread.joined(spreads) if spreads else None
    has_events = screening.reads_events(ratings.schema.names, settings)
    kinds = count_kinds((chunk.kinds for chunk in chunks if chunk.kinds), settings.events.weights)
    if reading and not reading.implicit and not spread:
        raise InputError("These ratings have no rating column, but the training ratings have one. Set columns.rating.")
    if reading and spread:
        require_fit(spread, reading)
    if has_events:
        reading = Reading(implicit=True, events=True)
    else:
        reading = reading or interpret(spread, settings)
        reading = replace(reading, counted=reading.counted and spread is not None)
    if "event" in ratings.schema.names and not has_events:
        if reading.implicit:
            raise InputError(
                "The ratings are all alike, and there is a column of events. Set feedback = 'implicit' to read the "
                'kinds of event, or columns.event = "" to count every row as a click.'
            )
        log.warning("The rows are read as ratings. To read their kinds of event instead, set columns.rating = ''")
    blocks = pieces.map(partial(_read, reading, clock_of([chunk.times for chunk in chunks])))
    return Screened(blocks, rows, rejects, reading, id_type(ratings, "user_id"), id_type(ratings, "item_id"), kinds)


def _read(reading: Reading, clock: Clock, pieces: list[Interactions | Rejects]) -> ReadRows:
    rejects = [piece for piece in pieces if isinstance(piece, Rejects)]
    rows, wild_times = Interactions.joined([piece for piece in pieces if isinstance(piece, Interactions)]), 0
    if rows.times is not None:
        seconds, wild_times = clock.seconds(rows.times, rows.dated)
        rows = replace(rows, times=seconds, dated=None)
    if rows.values is None:
        return ReadRows(replace(rows, values=np.ones(len(rows))), rejects, [], wild_times)

    given, only_seen = rows.values, reading.only_seen(rows.values)
    if only_seen.any() or not reading.counted:
        rows = replace(rows, values=np.where(only_seen, ONLY_SEEN, given if reading.counted else np.sign(given)))
    off = ((given < reading.low) | (given > reading.high)) & ~only_seen
    if not off.any():
        return ReadRows(rows, rejects, [], wild_times)
    reason = f"rating outside {reading.low:g} to {reading.high:g}"
    strays = Rejects.of(rows.users.take(off).text(), rows.items.take(off).text(), pa.array(given[off]), reason)
    return ReadRows(rows.take(~off), [*rejects, strays], [strays.counted()], wild_times)


def clean(screened: Screened, settings: Settings, divide: Divide | None = None, *, netted: bool = True) -> Cleaned:
    """Unless `netted`, refunds and dislikes are left as they are, for a history that has what they refer to."""
    merging = Merging(screened.reading.implicit, screened.reading.events, netted)
    merged = screened.blocks.map(partial(_clean, merging, divide))
    blocks, summaries = merged.keep(partial(_reported, _REPORTED_BYTES // merged.runtime.blocks))

    rejects = screened.rejects + [group for summary in summaries for group in summary.off_scale]
    reasons = count_rejected(rejects, screened.rows, settings.input.max_rejected)
    for reason, count in reasons.items():
        log.warning("Set aside %s row(s): %s", f"{count:,}", reason)
    if wild := sum(summary.wild_times for summary in summaries):
        log.warning("%s row(s) have a time thousands of years away, and are read as having none", f"{wild:,}")
    account = RowAccount(
        read=screened.rows,
        duplicates=sum(summary.repeats for summary in summaries),
        reasons=reasons,
        rejected=Table(blocks, _rejected_rows, REJECTED, sum(reasons.values())) if reasons else None,
        spread=Spread.joined(summary.spread for summary in summaries),
        kinds=screened.kinds,
        guests=sum(summary.guests for summary in summaries),
    )
    user_kind = IdKind.of(screened.user_type, (summary.odd_user for summary in summaries))
    item_kind = IdKind.of(screened.item_type, (summary.odd_item for summary in summaries))
    return Cleaned(blocks, summaries, account, screened.reading, user_kind, item_kind)


def _clean(merging: Merging, divide: Divide | None, block: ReadRows) -> CleanBlock:
    rows, held_out = block.rows, None
    if divide:
        held = divide(rows)
        rows, held_out = rows.take(~held), merge(_signed_in(rows.take(held)), merging)[0]
    kept, values = merge(_signed_in(rows), merging)
    history = kept.history
    totals = ItemTotals.of(kept.item_ids, history.ratings.indices, values)
    summary = BlockSummary(
        users=len(history),
        users_without_ratings=int(np.count_nonzero(history.counts == 0)),
        seen=history.seen.nnz,
        moments=Moments.of(values),
        spread=Spread.of(values),
        timed=_any_known(history.times),
        positioned=_any_known(history.positions),
        odd_user=ids.first_odd(history.user_ids),
        odd_item=ids.first_odd(kept.item_ids),
        earliest_time=float(np.fmin.reduce(rows.times, initial=np.nan)) if rows.times is not None else np.nan,
        latest_time=float(np.fmax.reduce(history.entry_times, initial=np.nan)),
        guests=int(is_guest(block.rows).sum()),
        repeats=int((~is_guest(block.rows)).sum()) - history.pairs - (held_out.history.pairs if held_out else 0),
        wild_times=block.wild_times,
        off_scale=block.off_scale,
        totals=totals,
        totals_bytes=sum(part.nbytes for part in vars(totals).values()),
    )
    return CleanBlock(kept, held_out, _visits(rows, kept, merging), block.rejects, summary)


def _signed_in(rows: Interactions) -> Interactions:
    guest = is_guest(rows)
    return rows.take(~guest) if guest.any() else rows


def _visits(rows: Interactions, kept: Unnumbered, merging: Merging) -> tuple[Visits, pa.Array] | None:
    """A fully refunded purchase is in no basket."""
    guest = is_guest(rows)
    if rows.values is None or not (guest.any() or rows.baskets is not None):
        return None
    pairs = rows.users.numbers_in(kept.history.user_ids), rows.items.numbers_in(kept.item_ids)
    is_pick = rows.values > 0 if merging.adds_up else ~np.isnan(rows.values)
    picks = rows.take(is_pick & (guest | contains(kept.history.ratings, *pairs)))
    return visits_of(picks), picks.items.ids


def _any_known(key: np.ndarray | None) -> bool:
    return key is not None and bool(np.isfinite(key).any())


def _reported(most_bytes: int, block: CleanBlock) -> BlockSummary:
    return block.summary if block.summary.totals_bytes <= most_bytes else replace(block.summary, totals=None)


def _totals_by_item(blocks: int, block: CleanBlock) -> Iterator[tuple[int, ItemTotals]]:
    assert block.summary.totals is not None
    return block.summary.totals.by_block(blocks)


def _rejected_rows(block: CleanBlock) -> Iterator[Columns]:
    return (rejects.columns() for rejects in block.rejects)
