"""Association rules: how many baskets, or users, have two items together."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse
from scipy.sparse import csr_matrix

from recsys_spark.components import likes
from recsys_spark.components.item_sums import ItemRows, summed_rows
from recsys_spark.components.model import Component, FittedModel, Training
from recsys_spark.config.settings import AlsoLiked
from recsys_spark.data.history import UserBlock
from recsys_spark.kernels import pairs
from recsys_spark.kernels.arrays import F32, entry_places, row_of_entry, with_data
from recsys_spark.kernels.topn import NONE, largest_by_row

_DEVIATIONS = 3.0  # of the lower bound; many, since each item's best rules are chosen from thousands
_DOUBT = 3.0  # added to the count that chance would give
_LARGEST_BASKET = 300  # items; a bulk order says little, and costs its square
_RULES_KEPT = 100  # for each item, at least: the rules that choose among them come later
_GRAIN = 64  # as in `cooccurrence`


@dataclass(frozen=True)
class Associations:
    together: csr_matrix  # items × items
    buyers: csr_matrix  # the same entries: roughly how many different buyers are behind them
    counts: np.ndarray
    total: int

    def merits(self, items: np.ndarray, rank_by: str) -> np.ndarray:
        """For each entry; `items` are the numbers of the rows. It orders the entries of one row."""
        together, others = self.together.data, self.counts[self.together.indices]
        if rank_by != "lower_bound":
            return np.asarray(together / others if rank_by == "lift" else together, F32)
        # The root of a Poisson count has a standard deviation of a half.
        certain = np.square((1 - _DEVIATIONS / 2 / np.sqrt(self.buyers.data)).clip(0.01))
        by_chance = self.counts[items][row_of_entry(self.together)] * others / self.total
        return np.asarray(together * certain / (by_chance + _DOUBT * together / self.buyers.data), F32)

    def strongest(self, items: np.ndarray, allowed: np.ndarray, settings: AlsoLiked, n: int) -> tuple[np.ndarray, ...]:
        """The rows, places and entries of each row's n best rules."""
        together = self.together
        usable = (together.data >= settings.min_count) & allowed[together.indices]
        usable &= items[row_of_entry(together)] != together.indices
        others = largest_by_row(with_data(together, self.merits(items, settings.rank_by)), n, usable).columns
        row, place = np.nonzero(others != NONE)
        return row, place, entry_places(together, row, others[row, place])


def liked_together(model: FittedModel, allowed: np.ndarray) -> Associations:
    """By users. Only each item's best rules are kept."""
    settings, counts, users = model.settings.also_liked, likes.like_counts(model), model.data.stats.raters
    finish = partial(_cut_short, counts, users, allowed, settings, settings.n)
    return _unpacked(likes.liked_together(model, counts >= settings.min_count, finish), counts, users)


@dataclass(frozen=True)
class BoughtTogether(Component):
    name = "bought_together"
    stage = "counting what is bought together"
    item_by_item = ("together", "buyers")

    together: csr_matrix
    buyers: csr_matrix
    counts: np.ndarray
    baskets: int

    @classmethod
    def fit(cls, model: FittedModel, training: Training) -> FittedModel:
        size, settings = len(model.data.catalog), model.settings.also_liked
        sums = model.users.map(_count_baskets).sum(8 * size)
        counts, baskets = sums[:-1], int(sums[-1])
        finish = partial(_cut_short, counts, baskets, np.ones(size, bool), settings, max(_RULES_KEPT, 2 * settings.n))
        found = _unpacked(summed_rows(model, _count_pairs, finish), counts, baskets)
        return model.with_component(cls(found.together, found.buyers, counts, baskets))

    @property
    def associations(self) -> Associations:
        return Associations(self.together, self.buyers, self.counts, self.baskets)


def _baskets(block: UserBlock) -> csr_matrix:
    if block.visits is None:  # a block without any row
        return csr_matrix((0, block.history.ratings.shape[1]), dtype=F32)
    return block.visits.baskets[np.diff(block.visits.baskets.indptr) <= _LARGEST_BASKET]


def _count_baskets(block: UserBlock) -> np.ndarray:
    """Those that hold each item, and last all of them."""
    baskets = _baskets(block)
    return np.append(np.bincount(baskets.indices, minlength=baskets.shape[1]), baskets.shape[0])


def _count_pairs(block: UserBlock) -> Iterator[ItemRows]:
    """Each row has the counts of baskets, and after them those of buyers. One buyer adds about 1 to a pair at most."""
    baskets = _baskets(block)
    shares = with_data(baskets, np.ceil(baskets.data * _GRAIN) / F32(_GRAIN))
    by_item = shares.T.tocsr()
    for items, rows in pairs.all_pairs(with_data(baskets, np.ones(baskets.nnz, F32))):
        yield ItemRows(items, sparse.hstack([rows, by_item[items] @ shares], format="csr"))


def _unpacked(rows: csr_matrix, counts: np.ndarray, total: int) -> Associations:
    """Rows that are only as wide as the catalogue count users, each of whom is one buyer."""
    together = rows[:, : len(counts)].sorted_indices()
    return Associations(together, rows[:, -len(counts) :].sorted_indices(), counts, total)


def _cut_short(
    counts: np.ndarray, total: int, allowed: np.ndarray, settings: AlsoLiked, n: int, summed: ItemRows
) -> csr_matrix:
    found = _unpacked(summed.rows, counts, total)
    row, _, entries = found.strongest(summed.items, allowed, settings, n)
    places = row, found.together.indices[entries]
    kept = (csr_matrix((matrix.data[entries], places), matrix.shape) for matrix in (found.together, found.buyers))
    return sparse.hstack(list(kept), format="csr")
