"""Measures of ranked lists. docs/evaluation.md gives the formulas."""

import numpy as np
from scipy.sparse import csr_matrix

from recsys_spark.kernels.arrays import row_of_entry

_MOST_MARKS, _MARKS_FOR_A_SEARCH = 1 << 25, 200  # one binary search takes as long as clearing so many marks


def contains(matrix: csr_matrix, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Whether the matrix has an entry, even one of 0, at each (row, column). A row or column of −1 has none."""
    height, width = matrix.shape[0] + 1, matrix.shape[1] + 1
    if height * width <= min(_MOST_MARKS, _MARKS_FOR_A_SEARCH * np.broadcast(rows, columns).size):
        marks = np.zeros(height * width, bool)  # −1 wraps around to a spare row or column
        marks[row_of_entry(matrix) * width + matrix.indices] = True
        return np.asarray(marks.take(rows.astype(np.intp) * width + columns, mode="wrap"))
    entries = np.sort(np.append(row_of_entry(matrix).astype(np.int64) << 32 | matrix.indices, np.iinfo(np.int64).max))
    asked = rows.astype(np.int64) << 32 | columns
    return np.asarray(entries[np.searchsorted(entries, asked)] == asked)


def ideal_gain(liked: np.ndarray, n: int) -> np.ndarray:
    """The DCG of the best list of n for users with so many liked items."""
    return np.asarray(np.cumsum(1 / np.log2(np.arange(2, n + 2)))[np.minimum(liked, n) - 1])


def list_metrics(hits: np.ndarray, liked: np.ndarray, n: int) -> dict[str, np.ndarray]:
    """For each user, from which places of the list (users, at most n) hold a liked item, and how many there are."""
    place = np.arange(1, n + 1)
    discount, found, reachable = 1 / np.log2(place + 1), hits.sum(axis=1), np.minimum(liked, n)
    return {
        "precision": found / n,
        "recall": found / liked,
        "ndcg": hits @ discount[: hits.shape[1]] / ideal_gain(liked, n),
        "map": (hits * hits.cumsum(axis=1) / place[: hits.shape[1]]).sum(axis=1) / reachable,
        "hit_rate": (found > 0) * 1.0,
    }
