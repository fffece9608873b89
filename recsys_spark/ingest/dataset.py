"""Ratings made ready for training: histories in their users' blocks, and a catalogue that the driver holds."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import pyarrow as pa

from recsys_spark.config.settings import Settings
from recsys_spark.engine import cells
from recsys_spark.engine.base import Channel, Engine, Letter, Source, Step, keep, report
from recsys_spark.engine.cells import Cell
from recsys_spark.engine.layout import Layout, Placement
from recsys_spark.errors import InputError
from recsys_spark.ingest import ids, intake
from recsys_spark.ingest.ids import IdKind
from recsys_spark.ingest.intake import Intake, Screened
from recsys_spark.ingest.items import MOST_ITEMS, ItemTable
from recsys_spark.ingest.scale import Reading, nothing_rated
from recsys_spark.ingest.spread import Spread
from recsys_spark.kernels.arrays import with_columns


@dataclass(frozen=True)
class Catalog:
    """Every item, rated or only listed, by item number."""

    ids: pa.Array
    counts: np.ndarray
    means: np.ndarray  # NaN for an item without ratings
    table: pa.Table | None = None  # the other columns of the item table
    listed_and_rated: int = 0

    def __len__(self) -> int:
        return len(self.ids)


@dataclass(frozen=True)
class Facts:
    """What is known of the ratings as a whole."""

    implicit: bool
    counted: bool  # false where every row was one event, whatever its value
    low: float
    high: float
    mean: float
    deviation: float
    liked: float  # a rating from here up counts as liked
    typical: float  # the median of the values above 0
    users: int  # in the history, with ratings or without
    ratings: int
    timed: bool
    user_kind: IdKind
    item_kind: IdKind
    # Models of format 1 lack these.
    unrated: float | None = None  # the marker for "seen, not rated"
    seen: int = 0  # pairs that were only seen
    users_without_ratings: int = 0

    @property
    def raters(self) -> int:
        return self.users - self.users_without_ratings

    def matching(self, cleaned: Step, screened: Screened, name: str) -> IdKind:
        """Check the ids of further ratings against these. Returns a type for the users of both."""
        blocks, joined = list(cleaned.reports()), []
        for side, mine, kind in zip(("user", "item"), (self.user_kind, self.item_kind), screened.kinds, strict=True):
            theirs = IdKind.of(kind.arrow, (block[f"odd_{side}"] for block in blocks))
            joined.append(mine.joined(theirs, f"{side}_id", ("the ratings", name)))
        return joined[0]

    def reading(self, settings: Settings) -> Reading:
        """How further ratings are to be read, to go with these. One may lie a little off the scale seen so far."""
        unrated = self.unrated if settings.input.unrated is None else settings.input.unrated
        if self.implicit:
            return Reading(True, counted=self.counted, unrated=unrated)
        if settings.rating_scale:
            return Reading(False, self.low, self.high, unrated=unrated)
        margin, scale = (self.high - self.low) / 4, (self.low, self.high)
        return Reading(False, self.low - margin, self.high + margin, unrated=unrated, trained_scale=scale)


@dataclass
class Dataset:
    engine: Engine
    history: Channel
    catalog: Catalog
    facts: Facts
    row_cap: int | None = None
    intake: Intake | None = field(default=None, repr=False)

    @cached_property
    def layout(self) -> Layout:
        placement = Placement.balanced(self.catalog.counts, self.engine.blocks, self.row_cap)
        return Layout.pack(self.engine, self.history, placement)


def ingest(engine: Engine, ratings: Source, items: ItemTable | None, settings: Settings) -> Dataset:
    """`ratings` has the standard column names."""
    screened = intake.screen(engine, ratings, settings)
    cleaned, account = intake.clean(screened, settings)
    return assemble(cleaned, screened, account, items, settings)


def assemble(
    described: Step, screened: Screened, account: Intake, items: ItemTable | None, settings: Settings
) -> Dataset:
    """Number the items of cleaned histories."""
    kinds, blocks = screened.kinds, list(described.reports())
    if not any(block["ratings"] for block in blocks):
        raise nothing_rated()
    engine = described.engine
    rated = cells.concat(list(engine.run(_add_item_sums, sums=described.mail("item_sums")).reports()))
    item_kind = IdKind.of(kinds[1].arrow, (block["odd_item"] for block in blocks))
    item_ids, (place, listed) = ids.unite([rated["item_id"], items.ids if items else rated["item_id"][:0]])
    if len(item_ids) > MOST_ITEMS:
        raise InputError(f"There are {len(item_ids):,} items; the limit is {MOST_ITEMS:,}. Are the id columns swapped?")
    counts, means = np.zeros(len(item_ids), np.int64), np.full(len(item_ids), np.nan)
    counts[place] = rated["count"]
    means[place] = rated["sum"] / np.where(rated["count"] > 0, rated["count"], np.nan)
    if items:
        item_kind = items.match(item_kind, rated["item_id"])
    catalog = Catalog(
        item_ids, counts, means, items.aligned(item_ids) if items else None, int(np.count_nonzero(counts[listed]))
    )

    facts = _facts(blocks, screened.reading, kinds[0], item_kind, settings)
    numbered = engine.run(partial(_number_items, item_ids, facts.timed), history=described.kept("history"))
    engine.release(described.kept("history"), described.mail("item_sums"))
    return Dataset(engine, numbered.kept("history"), catalog, facts, settings.engine.row_cap, account)


def _add_item_sums(block: int, sums: list[Cell]) -> Iterator[Letter]:
    parts = cells.concat(sums)
    item_ids, (place,) = ids.unite([parts["item_id"]])
    yield report(item_id=item_ids, **{name: np.bincount(place, parts[name]) * 1.0 for name in ("count", "sum")})


def _number_items(item_ids: pa.Array, timed: bool, block: int, history: Cell) -> Iterator[Letter]:
    numbers = ids.numbers_in(history["item_id"], item_ids)
    matrices = {name: with_columns(history[name], numbers, len(item_ids)) for name in ("ratings", "seen")}
    times = (
        {"times": history.get("times", np.empty(0))} if timed else {}
    )  # in every block, even an empty one, or in none
    yield keep("history", {"user_id": history["user_id"]} | matrices | times)


def _facts(blocks: list[Cell], reading: Reading, user_kind: IdKind, item_kind: IdKind, settings: Settings) -> Facts:
    count, total, shift, squares = (
        np.array([b[name] for b in blocks]) for name in ("ratings", "sum", "shift", "squares")
    )
    mean = total.sum() / count.sum()
    scatter = squares - 2 * (mean - shift) * (total - count * shift) + count * (mean - shift) ** 2
    spread = Spread.of(blocks)
    low, high = settings.rating_scale or (spread.levels[0], spread.levels[-1])
    positive = spread.levels > 0
    return Facts(
        implicit=reading.implicit,
        counted=reading.counted,
        low=float(low),
        high=float(high),
        mean=float(mean),
        deviation=float(np.sqrt(max(scatter.sum(), 0) / count.sum())) or 1.0,
        liked=float(spread.levels[min(np.searchsorted(spread.levels, mean), len(spread.levels) - 1)]),
        typical=spread.only(positive).quantile(0.5) if positive.any() else 1.0,
        users=sum(int(block["users"]) for block in blocks),
        ratings=int(count.sum()),
        timed=any(block["timed"] for block in blocks),
        user_kind=IdKind.of(user_kind.arrow, (block["odd_user"] for block in blocks)),
        item_kind=item_kind,
        unrated=reading.unrated,
        seen=sum(int(block["seen"]) for block in blocks),
        users_without_ratings=sum(int(block["users_without_ratings"]) for block in blocks),
    )
