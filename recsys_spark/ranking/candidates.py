"""The few hundred items that are worth ranking for each user. The cost does not grow with the catalogue."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from recsys_spark.kernels.arrays import take_rows, with_data
from recsys_spark.kernels.topn import NONE, Limits, best_in_order, best_positive, strike_out, top_n
from recsys_spark.ranking.relations import Factors
from recsys_spark.ranking.signals import Signal, Signals

FROM_CHART, _FROM_OWN = 60, 100
_SEARCHED_IN_FULL = 2048  # the most popular items; the others are reached only through links


def find(
    signals: Signals, applied: Mapping[Signal, Any], habits: csr_matrix | None, limits: Limits, fewest: int
) -> np.ndarray:
    """(users, places) within the limits: each signal's best items, and the top of the chart, with `fewest` at least."""
    most_excluded = int(np.diff(limits.excluded.indptr).max(initial=0))
    in_order = _first_allowed(
        signals.by_chart, limits.allowed, max(_SEARCHED_IN_FULL, FROM_CHART + fewest + most_excluded)
    )
    depth = max(1, fewest // FROM_CHART)
    found = [best_in_order(in_order, signals.chart, max(FROM_CHART, fewest), limits.excluded).columns]
    if habits is not None:
        found.append(best_positive(habits, depth * _FROM_OWN, limits).columns)
    head = in_order[:_SEARCHED_IN_FULL]
    excluded_from_head = limits.excluded[:, head]
    for signal, scores in applied.items():
        relation, wanted = signals.relations[signal.relation], depth * signal.candidates
        if wanted and isinstance(relation, Factors):
            active = np.flatnonzero(scores.any(axis=1))
            found.append(np.full((len(scores), wanted), NONE, np.int32))
            on_head = strike_out(scores[active] @ relation.targets[head].T, take_rows(excluded_from_head, active))
            found[-1][active] = top_n(on_head, wanted, head).columns
        elif wanted:
            found.append(best_positive(scores.copy(), wanted, limits).columns)
            if signal.rising:
                found.append(
                    best_positive(_times(scores, signals.root_of_chart), depth * signal.rising, limits).columns
                )
    return distinct(np.hstack(found))


def _first_allowed(order: np.ndarray, allowed: np.ndarray, n: int) -> np.ndarray:
    """At least the first n, if there are so many. Most calls need not look at the whole order."""
    looked_at = n
    while len(found := order[:looked_at][allowed[order[:looked_at]]]) < n and looked_at < len(order):
        looked_at *= 4
    return np.asarray(found)


def _times(scores: csr_matrix | np.ndarray, of_items: np.ndarray) -> csr_matrix | np.ndarray:
    return (
        scores * of_items
        if isinstance(scores, np.ndarray)
        else with_data(scores, scores.data * of_items[scores.indices])
    )


def distinct(items: np.ndarray) -> np.ndarray:
    """Each row's different items, with NONE after them, and no wider than is needed."""
    items = -np.sort(-items, axis=1)
    items[:, 1:][items[:, 1:] == items[:, :-1]] = NONE
    items = -np.sort(-items, axis=1)
    return np.ascontiguousarray(items[:, : max(1, np.count_nonzero(items != NONE, axis=1).max(initial=0))])
