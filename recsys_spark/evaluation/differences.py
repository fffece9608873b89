"""How far one method is ahead of another on the same users, with a 95% interval."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import stdtrit

from recsys_spark.evaluation.metrics import GROUPS, Measured, UserResults, groups_of

Metric = Literal["ndcg", "rmse"]


class Difference(NamedTuple):
    value: float
    low: float | None  # a single user gives no interval
    high: float | None

    @property
    def sign(self) -> int:
        """0 unless the whole interval is on one side."""
        return 0 if self.low is None or self.high is None else (self.low > 0) - (self.high < 0)


@dataclass(frozen=True)
class _Sums:
    """Over the users of each of GROUPS. A user's gap d is the total over their n cases."""

    users: np.ndarray
    n: np.ndarray
    d: np.ndarray
    nn: np.ndarray
    dn: np.ndarray
    dd: np.ndarray


def differences(ours: Measured, theirs: Measured, metric: Metric) -> dict[str, Difference]:
    """Ours minus theirs, for "all" and for each group of users that has the metric."""
    sums = ours.by_user.zip(theirs.by_user).map(_ndcg_gaps if metric == "ndcg" else _error_gaps).sum()
    found = {}
    for own, other in zip(ours.figures, theirs.figures, strict=True):
        if getattr(own, metric) is not None:
            # a − b = (a² − b²) / (a + b), which turns a gap in squared errors into one in RMSE.
            scale = 1.0 if metric == "ndcg" else 1 / ((own.rmse or 0) + (other.rmse or 0) or 1)
            found[own.users] = _interval(sums, groups_of(own.users), scale)
    return found


def _ndcg_gaps(both: tuple[UserResults, UserResults]) -> _Sums:
    ours, theirs = both
    has_likes = np.isfinite(ours.ndcg)
    return _summed(ours.groups[has_likes], (ours.ndcg - theirs.ndcg)[has_likes], np.ones(has_likes.sum()))


def _error_gaps(both: tuple[UserResults, UserResults]) -> _Sums:
    ours, theirs = both
    return _summed(ours.groups, ours.squared_errors - theirs.squared_errors, ours.ratings * 1.0)


def _summed(groups: np.ndarray, d: np.ndarray, n: np.ndarray) -> _Sums:
    return _Sums(*(np.bincount(groups, terms, len(GROUPS)) for terms in (None, n, d, n * n, d * n, d * d)))


def _interval(sums: _Sums, groups: slice, scale: float) -> Difference:
    """Student's, for the ratio Σd / Σn. Users are the units, since one user's errors go together."""
    users, n, d, nn, dn, dd = (float(values[groups].sum()) for values in vars(sums).values())
    mean = d / n
    if users < 2:
        return Difference(scale * mean, None, None)
    variance = max(dd - 2 * mean * dn + mean**2 * nn, 0) * users / (users - 1) / n**2
    reach = float(stdtrit(users - 1, 0.975)) * variance**0.5
    return Difference(scale * mean, scale * (mean - reach), scale * (mean + reach))
