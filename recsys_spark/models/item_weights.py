"""Weights from the items that a user picked to others: learned ones for the head, and links for every item."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.sparse import csr_matrix

from recsys_spark.engine.cells import Cell
from recsys_spark.ingest.dataset import Facts
from recsys_spark.kernels import pairs
from recsys_spark.kernels.arrays import F32, flip_negatives, order_within_rows, row_of_entry, with_data
from recsys_spark.kernels.hashing import hash_text, pair_draws
from recsys_spark.kernels.topn import largest_by_row
from recsys_spark.models.item_sums import summed_rows
from recsys_spark.models.model import Model
from recsys_spark.models.part import Part
from recsys_spark.models.scorers import strength

_WEIGHTS_KEPT, _LINKS_KEPT = 80, 40
_TIMED_WINDOW, _WIDEST_WINDOW, _PAIR_BUDGET = 3, 30, 40_000_000
_SHRINK, _SOURCE_SHARE = 5.0, 0.7
_DRAW_BITS = 30


def picks(ratings: csr_matrix, facts: Facts) -> csr_matrix:
    return with_data(ratings, strength(ratings.data, facts))


def head_of(counts: np.ndarray, size: int) -> np.ndarray:
    """The most rated items, most rated first."""
    return np.argsort(-counts, kind="stable")[: min(size, np.count_nonzero(counts))].astype(np.int32)


def head_gram(facts: Facts, head: np.ndarray, history: Cell) -> np.ndarray:
    return pairs.dense_gram(picks(history["ratings"], facts)[:, head])


def _count_head(facts: Facts, head: np.ndarray, history: Cell) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    yield np.arange(len(head)), head_gram(facts, head, history)


def learned(gram: np.ndarray, head: np.ndarray, penalty: float, items: int) -> Part:
    """`head` may be a first part of the items that `gram` is for."""
    among = pairs.ease(gram[: len(head), : len(head)], penalty, _WEIGHTS_KEPT).tocoo()
    weights = csr_matrix((among.data, (head[among.row], head[among.col])), shape=(items, items))
    return Part({"weights": weights}, facts={"head": len(head), "regularization": penalty})


def train_weights(model: Model) -> Part:
    data = model.data
    head = head_of(data.catalog.counts, model.chosen("item_based.head"))
    gram = summed_rows(data, partial(_count_head, data.facts, head))["rows"]
    return learned(gram, head, model.chosen("item_based.regularization"), len(data.catalog))


def train_links(model: Model) -> Part:
    """Items that users picked close together: in time where that is known, and otherwise in a shuffled order."""
    data = model.data
    window = (
        _TIMED_WINDOW
        if data.facts.timed
        else int(np.clip(_PAIR_BUDGET // data.facts.ratings, _TIMED_WINDOW, _WIDEST_WINDOW))
    )
    count = partial(_count_windows, hash_text(data.catalog.ids), window, model.settings.seed)
    finish = partial(shrunk_similarity, data.catalog.counts, _SOURCE_SHARE, _LINKS_KEPT)
    return Part(summed_rows(data, count, finish), facts={"window": window})


def entry_draws(history: Cell, item_hashes: np.ndarray, seed: int) -> np.ndarray:
    ratings = history["ratings"]
    return pair_draws(hash_text(history["user_id"])[row_of_entry(ratings)], item_hashes[ratings.indices], seed)


def time_order(history: Cell, draws: np.ndarray) -> np.ndarray:
    """Sorts entries by user, then by time; ties, and entries without a time, fall in the order of their draws."""
    ratings, luck = history["ratings"], (draws * 2**_DRAW_BITS).astype(np.int64)
    if "times" not in history:
        return order_within_rows(ratings, luck)
    times = np.nan_to_num(history["times"], nan=-np.inf) + 0.0  # no −0
    moments = (flip_negatives(times.view(np.int64)) >> 1) + (1 << 62)  # from 0 up, and exact to a microsecond
    order = order_within_rows(ratings, moments)
    moment_number = np.cumsum(np.diff(moments[order], prepend=0) != 0)
    return np.asarray(order[order_within_rows(ratings, moment_number << _DRAW_BITS | luck[order])])


def _count_windows(
    item_hashes: np.ndarray, window: int, seed: int, history: Cell
) -> Iterator[tuple[np.ndarray, csr_matrix]]:
    order = time_order(history, entry_draws(history, item_hashes, seed + 1))
    yield np.arange(len(item_hashes)), pairs.window_pairs(history["ratings"], order, window)


def shrunk_similarity(
    counts: np.ndarray, source_share: float, kept: int, items: np.ndarray, together: csr_matrix
) -> Cell:
    """together / (count(from)^s · count(to)^(1−s) + shrink), for each item's strongest links. s = ½ is the cosine."""
    source = items[row_of_entry(together)]
    usual = (counts**source_share).astype(F32)[source] * (counts ** (1 - source_share)).astype(F32)[together.indices]
    # Rounded, so that the order in which blocks were added cannot decide between equal links.
    similarity = with_data(together, together.data.round(3) / (usual + F32(_SHRINK)))
    strongest = largest_by_row(similarity, kept, source != together.indices)
    return {"weights": pairs.as_matrix(strongest, len(counts))}
