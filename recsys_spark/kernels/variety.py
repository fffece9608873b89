"""Choosing a varied list from a longer ranking, for many users at once."""

import numpy as np

from recsys_spark.kernels.topn import NONE


def varied_places(
    items: np.ndarray, n: int, *, categories: np.ndarray | None, cap: int, vectors: np.ndarray | None, diversity: float
) -> np.ndarray:
    """(users, n) places in `items` (users, depth), or −1 where no more can be chosen.

    Each turn takes the item with the highest (1 − diversity) · (1 − place / depth) − diversity · (its largest product
    with one already taken), among those that would put none of their `categories` over the cap.
    """
    users, depth = items.shape
    rows, places = np.arange(users), np.full((users, n), NONE)
    available, likeness = items != NONE, np.zeros((users, depth), np.float32)
    relevance = (1 - diversity) * (1 - np.arange(depth) / depth)
    labels = np.empty((users, depth, 0), np.int32) if categories is None else categories[items]
    taken = np.zeros(labels.shape, np.int32)  # for each label of each candidate
    own_vectors = None if vectors is None else vectors[items]
    for turn in range(n):
        if not available.any():
            break
        place = np.where(available, relevance - diversity * likeness, -np.inf).argmax(axis=1)
        places[:, turn] = np.where(available[rows, place], place, NONE)
        available[rows, place] = False
        for label in labels[rows, place].T:
            taken += (labels == label[:, None, None]) & (labels >= 0)
        if categories is not None:
            available &= (taken < cap).all(axis=2)
        if own_vectors is not None:
            np.maximum(likeness, (own_vectors @ own_vectors[rows, place, :, None])[:, :, 0], out=likeness)
    return places
