"""What the driver knows of the ratings: the catalogue, and statistics of the whole."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_matrix

from recsys_spark.config.settings import Settings
from recsys_spark.data.ids import IdKind
from recsys_spark.data.merging import Merging
from recsys_spark.data.rejects import RowAccount
from recsys_spark.data.scale import Reading
from recsys_spark.kernels.arrays import F32, with_data

EARLIEST_DATE = 1e8  # in seconds; smaller times are day numbers or the like
_LONG_HISTORY = 5000
_DISLIKED_SHARE = 0.4001  # of the scale; just over two fifths, so that rounding cannot decide


@dataclass(frozen=True)
class Catalog:
    """Every item, rated or only listed, by item number."""

    ids: pa.Array
    counts: np.ndarray
    means: np.ndarray  # NaN for an item without ratings
    table: pa.Table | None = None  # the other columns of the item table
    listed: np.ndarray | None = None  # whether that table has the item; None without one

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def unlisted(self) -> np.ndarray:
        """The items that the item table lacks."""
        return np.zeros(len(self), bool) if self.listed is None else ~self.listed

    def titles(self, items: np.ndarray) -> list[str]:
        """For people to read. The id stands in for a missing one."""
        item_ids = self.ids.take(items).to_pylist()
        if self.table is None or "title" not in self.table.column_names:
            return [item_id[:200] for item_id in item_ids]
        titles = self.table["title"].take(items).to_pylist()
        return [(title or item_id)[:200] for title, item_id in zip(titles, item_ids, strict=True)]

    def most_rated(self, size: int) -> np.ndarray:
        """Up to `size` item numbers, the most rated first."""
        return np.argsort(-self.counts, kind="stable")[: min(size, np.count_nonzero(self.counts))].astype(np.int32)


@dataclass(frozen=True)
class Statistics:
    """Of the ratings as a whole."""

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
    # Those of format 2 lack these too.
    positioned: bool = False  # whether a `position` column gives the order of each user's events
    events: bool = False  # whether the values come from kinds of event
    guests: int = 0  # rows
    baskets: bool = False
    earliest_time: float | None = None
    latest_time: float | None = None
    linear: bool = False  # whether an interaction's strength is its plain count

    @property
    def merging(self) -> Merging:
        return Merging(self.implicit, self.events)

    @property
    def ordered(self) -> bool:
        return self.timed or self.positioned

    @property
    def raters(self) -> int:
        return self.users - self.users_without_ratings

    @property
    def longest_history(self) -> int:
        """That counts in full toward what goes together. A longer one is most likely a crawler's."""
        return max(_LONG_HISTORY, 20 * self.ratings // max(self.raters, 1))

    def strength(self, values: np.ndarray) -> np.ndarray:
        """Of an interaction: 1 for any rating, and for a typical count; it grows with the logarithm of the count."""
        if not self.implicit:
            return np.ones(len(values), F32)
        return values if self.linear else np.log2(1 + values / F32(self.typical))

    def strengths(self, ratings: csr_matrix) -> csr_matrix:
        return with_data(ratings, self.strength(ratings.data))

    def is_liked(self, values: np.ndarray) -> np.ndarray:
        return values > 0 if self.implicit else values >= F32(self.liked)

    def is_disliked(self, values: np.ndarray) -> np.ndarray:
        """In the lowest two fifths of the scale, as 2 stars of 5 or 4 points of 10 are, and below what is liked."""
        if self.implicit:
            return np.zeros(len(values), bool)
        return (values <= F32(self.low + _DISLIKED_SHARE * (self.high - self.low))) & ~self.is_liked(values)

    def matching(self, user_kind: IdKind, item_kind: IdKind, table: str) -> IdKind:
        """Check the ids of further ratings against these. Returns a type for the users of both."""
        joined = self.user_kind.joined(user_kind, "user_id", ("the ratings", table))
        self.item_kind.joined(item_kind, "item_id", ("the ratings", table))
        return joined

    def reading(self, settings: Settings) -> Reading:
        """How further ratings are to be read, to go with these. One may lie a little off the scale seen so far."""
        unrated = self.unrated if settings.input.unrated is None else settings.input.unrated
        if self.implicit:
            return Reading(True, counted=self.counted, unrated=unrated)
        if settings.rating_scale:
            return Reading(False, self.low, self.high, unrated=unrated)
        margin, scale = (self.high - self.low) / 4, (self.low, self.high)
        return Reading(False, self.low - margin, self.high + margin, unrated=unrated, trained_scale=scale)


@dataclass(frozen=True)
class Dataset:
    catalog: Catalog
    stats: Statistics
    account: RowAccount | None = None  # of the rows that were last read; a loaded model has none

    def item_means(self, damping: float) -> np.ndarray:
        """μ, as if each item also had `damping` ratings at the global mean."""
        counts, mean = self.catalog.counts, self.stats.mean
        plain = np.where(counts > 0, self.catalog.means, mean)
        return np.asarray(plain + (mean - plain) * damping / np.maximum(counts + damping, 1e-9))
