"""Picks: the events that speak for an item. A dislike is none."""

import numpy as np
from scipy.sparse import csr_matrix

from recsys_spark.components.item_sums import ItemRows
from recsys_spark.data.dataset import Statistics
from recsys_spark.data.events import Events
from recsys_spark.kernels.arrays import F32, row_of_entry, spread_rows, with_data
from recsys_spark.kernels.pairs import as_matrix
from recsys_spark.kernels.topn import largest_by_row

_DAMPING = 3  # added to an item's count, so that a single pair of rare items is no strong link


def picks_among(events: Events, stats: Statistics) -> Events:
    disliked = stats.is_disliked(events.values.data)
    return events.only(~disliked) if disliked.any() else events


def pick_strengths(ratings: csr_matrix, stats: Statistics) -> csr_matrix:
    return stats.strengths(picks_among(Events(ratings), stats).values)


def damping(counts: np.ndarray) -> np.ndarray:
    return np.asarray((counts + _DAMPING) ** -0.5, F32)


def strongest(weights: csr_matrix, kept: int) -> csr_matrix:
    """Each row's largest entries."""
    is_long = np.diff(weights.indptr) > kept  # in a large catalogue few rows are, and the others need no sorting
    long = np.flatnonzero(is_long)
    cut = spread_rows(as_matrix(largest_by_row(weights[long], kept), weights.shape[1]), long, len(is_long))
    whole = spread_rows(weights[~is_long].astype(F32), np.flatnonzero(~is_long), len(is_long))
    whole.sort_indices()
    return cut + whole


def normalised(counts: np.ndarray, kept: int, together: ItemRows) -> csr_matrix:
    """Divided by the roots of both items' counts. Each row keeps its largest."""
    source, target, damped = together.items[row_of_entry(together.rows)], together.rows.indices, damping(counts)
    weights = with_data(together.rows, together.rows.data * damped[source] * damped[target] * (source != target))
    return strongest(weights, kept)
