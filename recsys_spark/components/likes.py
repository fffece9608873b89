"""What users liked, and how often they liked two items together."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.sparse import csr_matrix

from recsys_spark.components.item_sums import Finish, ItemRows, summed_rows
from recsys_spark.components.model import FittedModel
from recsys_spark.data.dataset import Statistics
from recsys_spark.data.history import History, UserBlock
from recsys_spark.kernels import pairs
from recsys_spark.kernels.arrays import F32, keep_entries, row_of_entry, with_data
from recsys_spark.kernels.hashing import hash_text

_LATEST_LIKES = 1000  # a crawler that liked everything would add the square of the catalogue


def latest_likes(history: History, stats: Statistics, item_hashes: np.ndarray, most: int) -> csr_matrix:
    """Users × items: 1 for each user's `most` latest likes."""
    ratings = history.ratings
    liked, user = stats.is_liked(ratings.data), row_of_entry(ratings)
    totals = np.bincount(user[liked], minlength=len(history))
    if totals.max(initial=0) > most:
        order = history.time_order(history.entry_draws(item_hashes, 0))
        later_likes = np.cumsum(totals)[user] - np.cumsum(liked[order])
        liked[order] &= later_likes < most
    return keep_entries(with_data(ratings, np.ones(ratings.nnz, F32)), liked)


def like_counts(model: FittedModel) -> np.ndarray:
    """How many users liked each item."""
    catalog = model.data.catalog
    return model.users.map(partial(_count_likes, model.data.stats, hash_text(catalog.ids))).sum(8 * len(catalog))


def _count_likes(stats: Statistics, item_hashes: np.ndarray, block: UserBlock) -> np.ndarray:
    likes = latest_likes(block.history, stats, item_hashes, _LATEST_LIKES)
    return np.bincount(likes.indices, minlength=len(item_hashes))


def liked_together(model: FittedModel, usable: np.ndarray, finish: Finish) -> csr_matrix:
    """What `finish` keeps of each item's counts of users who liked it and another. No task holds all pairs."""
    count = partial(_count_pairs, model.data.stats, hash_text(model.data.catalog.ids), usable)
    return summed_rows(model, count, finish)


def _count_pairs(
    stats: Statistics, item_hashes: np.ndarray, usable: np.ndarray, block: UserBlock
) -> Iterator[ItemRows]:
    likes = latest_likes(block.history, stats, item_hashes, _LATEST_LIKES)
    return (ItemRows(items, rows) for items, rows in pairs.all_pairs(keep_entries(likes, usable[likes.indices])))
