"""Which items the same users pick, normalised by both items' counts."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.sparse import csr_matrix

from recsys_spark.components import picks
from recsys_spark.components.item_sums import ItemRows, summed_rows
from recsys_spark.components.model import Component, FittedModel, Training
from recsys_spark.data.dataset import Statistics
from recsys_spark.data.events import Events
from recsys_spark.data.history import History
from recsys_spark.data.timeline import Timeline
from recsys_spark.kernels import pairs
from recsys_spark.kernels.arrays import F32

_LINKS_KEPT = 100
_PAIR_BUDGET, _SMALLEST_GROUP, _LARGEST_GROUP = 30_000_000, 6, 200
_GRAIN = 64  # weights are multiples of 1/64, so their sums are exact and the order of the blocks cannot matter


@dataclass(frozen=True)
class Cooccurrence(Component):
    name = "cooccurrence"
    stage = "counting what goes together"

    weights: csr_matrix  # items × items
    group: int

    @classmethod
    def fit(cls, model: FittedModel, training: Training) -> FittedModel:
        stats, catalog = model.data.stats, model.data.catalog
        group = int(np.clip(_PAIR_BUDGET // stats.ratings, _SMALLEST_GROUP, _LARGEST_GROUP))
        finish = partial(picks.normalised, catalog.counts, _LINKS_KEPT)
        return model.with_component(cls(summed_rows(model.users, partial(_count_pairs, stats, group), finish), group))


def _count_pairs(stats: Statistics, group: int, history: History) -> Iterator[ItemRows]:
    """A long history is shuffled and cut into groups, and only pairs within a group count. So the cost is linear.

    A pair counts for 1 / (1 + its group's size): on average, as much as 1 / (1 + the history's length) for every pair.
    """
    shuffled = Timeline.of(history.user_ids, picks.picks_among(Events(history.ratings), stats))
    items = shuffled.events.items
    ends = np.flatnonzero(shuffled.from_the_end % group == 0) + 1
    sizes = np.diff(ends, prepend=0)
    roots = (np.round(_GRAIN / np.sqrt(sizes + 1)) / _GRAIN).astype(F32)
    groups = csr_matrix((np.repeat(roots, sizes), items, np.append(0, ends)), (len(ends), history.ratings.shape[1]))
    return (ItemRows(numbers, rows) for numbers, rows in pairs.all_pairs(groups))
