"""Which items the same users pick, normalised by both items' counts."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.sparse import csr_matrix

from recsys_spark.components import low_rank, picks
from recsys_spark.components.item_sums import ItemRows, summed_rows
from recsys_spark.components.model import Component, FittedModel, Training
from recsys_spark.data.dataset import Statistics
from recsys_spark.data.events import Events
from recsys_spark.data.history import UserBlock
from recsys_spark.data.timeline import Timeline
from recsys_spark.kernels import pairs
from recsys_spark.kernels.arrays import F32, keep_entries, row_of_entry

# A user costs as many terms as their items have links. So where histories are short, items keep more.
_TERMS_OF_A_USER, _FEWEST_LINKS, _MOST_LINKS, _LINKS_IN_ALL = 8000, 60, 300, 12_000_000
_LINKS_FOLLOWED = 25  # in each of two steps
_PAIR_BUDGET, _SMALLEST_GROUP, _LARGEST_GROUP = 30_000_000, 6, 200
_GRAIN = 64  # weights are multiples of 1/64, so their sums are exact and the order of the blocks cannot matter


@dataclass(frozen=True)
class Cooccurrence(Component):
    name = "cooccurrence"
    stage = "counting what goes together"
    item_by_item = ("weights", "two_steps")

    weights: csr_matrix  # items × items
    two_steps: csr_matrix  # from an item to those that its strongest links lead to in turn
    group: int

    @classmethod
    def fit(cls, model: FittedModel, training: Training) -> FittedModel:
        stats, catalog = model.data.stats, model.data.catalog
        group = int(np.clip(_PAIR_BUDGET // stats.ratings, _SMALLEST_GROUP, _LARGEST_GROUP))
        affordable = min(_TERMS_OF_A_USER * stats.raters // stats.ratings, _LINKS_IN_ALL // len(catalog))
        kept = int(np.clip(affordable, _FEWEST_LINKS, _MOST_LINKS))
        finish = partial(picks.normalised, catalog.counts, kept)
        weights = summed_rows(model, partial(_count_pairs, stats, group), finish)
        return model.with_component(cls(weights, _two_steps(weights, low_rank.head_of(catalog), kept), group))


def _two_steps(weights: csr_matrix, head: np.ndarray, kept: int) -> csr_matrix:
    """Only from the items of the head, which bounds the work."""
    step, in_head = picks.strongest(weights, _LINKS_FOLLOWED), np.isin(np.arange(weights.shape[0]), head)
    return picks.strongest(keep_entries(step, in_head[row_of_entry(step)]) @ step, kept // 2)


def _count_pairs(stats: Statistics, group: int, block: UserBlock) -> Iterator[ItemRows]:
    """A long history is shuffled and cut into groups, and only pairs within a group count. So the cost is linear.

    A pair counts for 1 / (1 + its group's size): on average, as much as 1 / (1 + the history's length) for every pair.
    """
    history = block.history
    shuffled = Timeline.of(history.user_ids, picks.picks_among(Events(history.ratings), stats))
    counted = shuffled.from_the_end < stats.longest_history
    items, ends = shuffled.events.items[counted], np.flatnonzero(shuffled.from_the_end[counted] % group == 0) + 1
    sizes = np.diff(ends, prepend=0)
    roots = (np.round(_GRAIN / np.sqrt(sizes + 1)) / _GRAIN).astype(F32)
    groups = csr_matrix((np.repeat(roots, sizes), items, np.append(0, ends)), (len(ends), history.ratings.shape[1]))
    return (ItemRows(numbers, rows) for numbers, rows in pairs.all_pairs(groups))
