"""Choosing a varied list from a longer ranking, for many users at once."""

import numpy as np
from scipy.sparse import csr_matrix

from recsys_spark.kernels.arrays import row_of_entry
from recsys_spark.kernels.topn import NONE


def varied_places(
    items: np.ndarray, n: int, *, categories: csr_matrix | None, cap: int, vectors: np.ndarray | None, diversity: float
) -> np.ndarray:
    """(users, n) places in `items` (users, depth), or −1 where no more can be chosen.

    Each turn takes the item with the highest (1 − diversity) · (1 − place / depth) − diversity · (its largest product
    with one already taken), among those that would put none of their `categories` over the cap.
    """
    users, depth = items.shape
    rows, places = np.arange(users), np.full((users, n), NONE)
    available, likeness = items != NONE, np.zeros((users, depth), np.float32)
    relevance = (1 - diversity) * (1 - np.arange(depth) / depth)
    tally = None if categories is None else _Tally(items, categories, cap)
    own_vectors = None if vectors is None else vectors[items]
    for turn in range(n):
        if not available.any():
            break
        merits = np.where(available, relevance - diversity * likeness, -np.inf) if diversity else available
        place = merits.argmax(axis=1)
        places[:, turn] = np.where(available[rows, place], place, NONE)
        available[rows, place] = False
        if tally:
            np.put(available, tally.barred_by_taking(rows * depth + place), False)
        if own_vectors is not None:
            np.maximum(likeness, (own_vectors @ own_vectors[rows, place, :, None])[:, :, 0], out=likeness)
    return places


class _Tally:
    """A counter for each user and category. A *slot* is a place in the flattened rankings."""

    def __init__(self, items: np.ndarray, categories: csr_matrix, cap: int) -> None:
        filled = np.flatnonzero(items != NONE)
        labels = categories[items.take(filled)]
        slot = filled[row_of_entry(labels)]
        keys, counter = np.unique(slot // items.shape[1] * categories.shape[1] + labels.indices, return_inverse=True)
        self._counters_of_slot = csr_matrix((np.ones(len(slot), bool), (slot, counter)), (items.size, len(keys)))
        self._slots_of_counter = self._counters_of_slot.T.tocsr()
        self._room = np.full(len(keys), cap)

    def barred_by_taking(self, slots: np.ndarray) -> np.ndarray:
        counters = self._counters_of_slot[slots].indices
        self._room[counters] -= 1
        return np.asarray(self._slots_of_counter[counters[self._room[counters] == 0]].indices)
