"""What users liked, and how often they liked two items together."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.sparse import csr_matrix

from recsys_spark.engine.cells import Cell
from recsys_spark.ingest.dataset import Dataset, Facts
from recsys_spark.kernels import pairs
from recsys_spark.kernels.arrays import F32, keep_entries, row_of_entry, with_data
from recsys_spark.kernels.hashing import hash_text
from recsys_spark.models.item_sums import Finish, summed_rows
from recsys_spark.models.item_weights import entry_draws, time_order
from recsys_spark.models.scorers import strength

_LATEST_LIKES = 1000  # a crawler that liked everything would add the square of the catalogue


def liking(ratings: csr_matrix, facts: Facts) -> np.ndarray:
    """For each entry: a pick's strength, 1 for a liked rating, and otherwise 0."""
    return strength(ratings.data, facts) if facts.implicit else (ratings.data >= F32(facts.liked)).astype(F32)


def latest_likes(history: Cell, facts: Facts, item_hashes: np.ndarray, most: int) -> csr_matrix:
    """Users × items: 1 for each user's `most` latest likes."""
    ratings = history["ratings"]
    liked, user = liking(ratings, facts) > 0, row_of_entry(ratings)
    if (totals := np.bincount(user[liked], minlength=ratings.shape[0])).max(initial=0) > most:
        order = time_order(history, entry_draws(history, item_hashes, 0))
        later = np.cumsum(totals)[user] - np.cumsum(liked[order])
        liked[order] &= later < most
    return keep_entries(with_data(ratings, np.ones(ratings.nnz, F32)), liked)


def like_counts(data: Dataset) -> np.ndarray:
    """How many users liked each item."""
    return np.asarray(summed_rows(data, partial(_count_likes, data.facts, hash_text(data.catalog.ids)))["rows"][:, 0])


def _count_likes(facts: Facts, item_hashes: np.ndarray, history: Cell) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    counts = np.bincount(latest_likes(history, facts, item_hashes, _LATEST_LIKES).indices, minlength=len(item_hashes))
    yield np.arange(len(counts)), counts[:, None]


def liked_together(data: Dataset, usable: np.ndarray, finish: Finish) -> Cell:
    """What `finish` keeps of each item's counts of users who liked it and another. No task holds all pairs."""
    return summed_rows(data, partial(_count_pairs, data.facts, hash_text(data.catalog.ids), usable), finish)


def _count_pairs(
    facts: Facts, item_hashes: np.ndarray, usable: np.ndarray, history: Cell
) -> Iterator[tuple[np.ndarray, csr_matrix]]:
    likes = latest_likes(history, facts, item_hashes, _LATEST_LIKES)
    return pairs.all_pairs(keep_entries(likes, usable[likes.indices]))
