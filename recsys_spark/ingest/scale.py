"""What the rating column holds: ratings on some scale, or clicks and counts."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from recsys_spark.config.settings import Settings
from recsys_spark.engine.cells import Cell
from recsys_spark.errors import InputError
from recsys_spark.progress import log

_BINS = 512


def histogram(values: np.ndarray) -> Cell:
    """Distinct values and their counts. Where there are many, the extremes stay exact and the middle is binned."""
    levels, counts = np.unique(values, return_counts=True)
    if len(levels) > 3 * _BINS:
        middle = np.linspace(_BINS, len(levels) - _BINS, _BINS, endpoint=False).astype(int)
        starts = np.r_[np.arange(_BINS), middle, np.arange(len(levels) - _BINS, len(levels))]
        levels, counts = levels[starts], np.add.reduceat(counts, starts)
    return {"levels": levels, "level_counts": counts}


@dataclass(frozen=True)
class Spread:
    levels: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, histograms: Iterable[Cell]) -> "Spread":
        parts = list(histograms)
        levels, place = np.unique(np.concatenate([part["levels"] for part in parts]), return_inverse=True)
        return cls(levels, np.bincount(place, np.concatenate([part["level_counts"] for part in parts])))

    def place_of(self, share: float) -> int:
        return int(np.searchsorted(np.cumsum(self.counts), share * self.counts.sum()))

    def quantile(self, share: float) -> float:
        return float(self.levels[self.place_of(share)])

    def robust_range(self) -> tuple[float, float]:
        """Grow from the middle of the data for as long as the next value is near: nearer than the range is large."""
        levels = self.levels
        low, high = self.place_of(0.2), self.place_of(0.8)
        while True:
            reach = max(levels[high] - levels[low], abs(levels[low]), abs(levels[high]))
            if low == high:  # one value says little about the scale
                reach = max(10 * reach, 10.5)
            elif levels[high] > 1:  # in few ratings, a 5 may stand alone beside 1s and 2s
                reach = max(reach, 4.5)
            lower = min(low, int(np.searchsorted(levels, levels[low] - reach, side="right")))
            higher = max(high, int(np.searchsorted(levels, levels[high] + reach)) - 1)
            # A step no larger than those already seen is always near: a rare −1 beside 0 and 1, say.
            step = np.diff(levels[low : high + 1]).max(initial=0)
            lower -= lower > 0 and levels[lower] - levels[lower - 1] <= step
            higher += higher + 1 < len(levels) and levels[higher + 1] - levels[higher] <= step
            if (lower, higher) == (low, high):
                return float(levels[low]), float(levels[high])
            low, high = lower, higher

    def looks_like_counts(self) -> bool:
        """Counts are never negative and have a long upper tail; no rating scale does."""
        lowest, median, high = float(self.levels[0]), self.quantile(0.5), self.quantile(0.99)
        if lowest < 0 or len(self.levels) < 4:
            return False
        if len(self.levels) > 11 and high - median > 5 * (median - lowest) and high > 11:
            return True
        whole = bool((self.levels % 1 == 0).all())
        return whole and lowest == median == 1 and bool((self.counts[:3] > 1.5 * self.counts[1:4]).all())


@dataclass(frozen=True)
class Reading:
    """How the values are to be read. Those outside `low` to `high` are set aside."""

    implicit: bool
    low: float = 0.0
    high: float = np.inf
    counted: bool = True  # false where every row is one event, whatever its value


def interpret(spread: Spread | None, settings: Settings) -> Reading:
    if spread is None:
        if settings.feedback == "explicit":
            raise InputError("feedback is 'explicit', but the ratings have no rating column. Set columns.rating.")
        log.info("No rating column: the rows are read as clicks or views")
        return Reading(implicit=True, counted=False)
    if settings.feedback == "implicit":
        return Reading(implicit=True)
    low, high = settings.rating_scale or spread.robust_range()
    if settings.feedback == "auto" and not settings.rating_scale and spread.looks_like_counts():
        raise InputError(
            f"The ratings look like counts: half are at most {spread.quantile(0.5):g}, but they reach "
            f"{spread.levels[-1]:g}. Set feedback = 'implicit' for counts, or feedback = 'explicit' for ratings."
        )
    within = spread.levels[(spread.levels >= low) & (spread.levels <= high)]
    if settings.feedback == "auto" and len(within) == 1:
        log.info("Every rating is %g: the rows are read as implicit feedback", within[0])
        return Reading(True, low, high, counted=False)
    return Reading(False, low, high)
