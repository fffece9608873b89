"""How the values of a rating column are spread, and what their shape says."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

_BINS = 512
_ODD_SHARE = 0.05  # of refunds and fractions among counts


@dataclass(frozen=True)
class Spread:
    """Distinct values and their counts. Where there are many, the extremes stay exact and the middle is binned."""

    levels: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> "Spread":
        levels, counts = np.unique(values, return_counts=True)
        if len(levels) <= 3 * _BINS:
            return cls(levels, counts)
        middle = np.linspace(_BINS, len(levels) - _BINS, _BINS, endpoint=False).astype(int)
        starts = np.r_[np.arange(_BINS), middle, np.arange(len(levels) - _BINS, len(levels))]
        return cls(levels[starts], np.add.reduceat(counts, starts))

    @classmethod
    def joined(cls, spreads: Iterable["Spread"]) -> "Spread":
        parts = list(spreads)
        levels, place = np.unique(np.concatenate([part.levels for part in parts]), return_inverse=True)
        return cls(levels, np.bincount(place, np.concatenate([part.counts for part in parts])))

    def only(self, kept: np.ndarray) -> "Spread":
        return Spread(self.levels[kept], self.counts[kept])

    def share(self, which: np.ndarray) -> float:
        return float(self.counts[which].sum() / self.counts.sum())

    def are_few(self, which: np.ndarray, share: float) -> bool:
        """Whether these levels have one row, or at most this share of the rows."""
        return bool(self.counts[which].sum() <= max(1, share * self.counts.sum()))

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
        """Counts are hardly ever negative and have a long upper tail; no rating scale does."""
        counts = self.only(self.levels >= 0)
        if len(counts.levels) < 4 or not self.are_few(self.levels < 0, _ODD_SHARE):
            return False
        if counts._has_long_tail() or counts._falls_from_one():
            return True
        # Many zeros hide the shape. They are looked past only where the values outgrow the usual scales.
        return bool(counts.levels[-2] > 10) and counts.only(counts.levels > 0)._falls_from_one()

    def _has_long_tail(self) -> bool:
        lowest, median = self.levels[0], self.quantile(0.5)
        high = min(self.quantile(0.99), self.levels[-2])  # one value is no tail
        return bool(len(self.levels) > 11 and high - median > 5 * (median - lowest) and high > 11)

    def _falls_from_one(self) -> bool:
        odd = (self.levels < 1) | (self.levels % 1 != 0)
        whole = self.only(~odd)
        if not self.are_few(odd, _ODD_SHARE) or whole.counts[3:].sum() < 2:
            return False
        return whole.quantile(0.5) == 1 and bool((whole.counts[:3] > 1.5 * whole.counts[1:4]).all())
