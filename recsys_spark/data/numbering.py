"""From cleaned histories to a catalogue, and to blocks whose columns are item numbers."""

from datetime import UTC, datetime
from functools import partial

import numpy as np
import pyarrow as pa

from recsys_spark.blocks.base import Blocks
from recsys_spark.config.limits import MOST_ITEMS, too_many_items
from recsys_spark.config.settings import Settings
from recsys_spark.data import ids
from recsys_spark.data.cleaning import CleanBlock, Cleaned, Moments
from recsys_spark.data.dataset import Catalog, Dataset, Statistics
from recsys_spark.data.history import UserBlock
from recsys_spark.data.ids import IdKind
from recsys_spark.data.items import ItemTable
from recsys_spark.data.scale import nothing_rated
from recsys_spark.errors import InputError


def number_items(cleaned: Cleaned, items: ItemTable | None, settings: Settings) -> tuple[Dataset, Blocks[UserBlock]]:
    if not cleaned.ratings:
        raise nothing_rated()
    rated = cleaned.item_totals()
    item_ids, (place, listed) = ids.unite([rated.item_ids, items.ids if items else rated.item_ids[:0]])
    if len(item_ids) > MOST_ITEMS:
        raise too_many_items(f"{len(item_ids):,}")
    counts, means = np.zeros(len(item_ids), np.int64), np.full(len(item_ids), np.nan)
    counts[place] = rated.counts
    means[place] = rated.sums / np.where(rated.counts > 0, rated.counts, np.nan)
    item_kind = items.match(cleaned.item_kind, rated.item_ids) if items else cleaned.item_kind
    table = items.aligned(item_ids) if items else None
    catalog = Catalog(item_ids, counts, means, table, np.isin(np.arange(len(item_ids)), listed) if items else None)

    stats = _statistics(cleaned, item_kind, settings)
    known_blocks = {(summary.users, summary.moments.count) for summary in cleaned.summaries}
    users = cleaned.blocks.map(partial(_numbered, item_ids, stats, known_blocks))
    return Dataset(catalog, stats, cleaned.account), users


def _numbered(catalog: pa.Array, stats: Statistics, known_blocks: set[tuple[int, int]], block: CleanBlock) -> UserBlock:
    # After losing an executor, Spark reads the table again, and it may no longer be what the catalogue was made from.
    if (block.summary.users, block.summary.moments.count) not in known_blocks:
        raise InputError("The ratings have changed since they were first read. Run again on a table that stays put.")
    visits = block.visits and block.visits[0].numbered(ids.numbers_in(block.visits[1], catalog), len(catalog))
    return UserBlock(block.kept.numbered(catalog, timed=stats.timed, positioned=stats.positioned), visits=visits)


def latest_of(times: list[float | None]) -> float | None:
    """The end of the log. A stray date in the future does not move it past today."""
    known = [time for time in times if time is not None and np.isfinite(time)]
    return (
        min(max(known), datetime.now(UTC).replace(hour=23, minute=59, second=59, microsecond=0).timestamp())
        if known
        else None
    )


def _statistics(cleaned: Cleaned, item_kind: IdKind, settings: Settings) -> Statistics:
    blocks, spread = cleaned.summaries, cleaned.account.spread
    moments = Moments.joined([block.moments for block in blocks])
    low, high = settings.rating_scale or (spread.levels[0], spread.levels[-1])
    first_from_the_mean = min(int(np.searchsorted(spread.levels, moments.mean)), len(spread.levels) - 1)
    positive = spread.levels > 0
    return Statistics(
        implicit=cleaned.reading.implicit,
        counted=cleaned.reading.counted,
        low=float(low),
        high=float(high),
        mean=moments.mean,
        deviation=float(np.sqrt(moments.squares / moments.count)) or 1.0,
        liked=float(spread.levels[first_from_the_mean]),
        typical=spread.only(positive).quantile(0.5) if positive.any() else 1.0,
        users=sum(block.users for block in blocks),
        ratings=moments.count,
        timed=any(block.timed for block in blocks),
        user_kind=cleaned.user_kind,
        item_kind=item_kind,
        unrated=cleaned.reading.unrated,
        seen=sum(block.seen for block in blocks),
        users_without_ratings=sum(block.users_without_ratings for block in blocks),
        positioned=any(block.positioned for block in blocks),
        events=cleaned.reading.events,
        baskets=bool(settings.columns.basket),
        guests=cleaned.account.guests,
        linear=settings.interest.linear,
        earliest_time=min((block.earliest_time for block in blocks if block.timed), default=None),
        latest_time=latest_of([block.latest_time for block in blocks]),
    )
