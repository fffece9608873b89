"""Sorting by several keys in turn, where each key only has to settle the ties that the earlier ones left."""

import numpy as np
from scipy.sparse import csr_matrix

from recsys_spark.kernels.arrays import flip_negatives


def sort_runs(order: np.ndarray, runs: np.ndarray, key: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sort each run of `order`, which `runs` has the offsets of, by key[order]. Also returns the runs that still tie.

    A key is any float but NaN. Times in seconds are told apart down to a microsecond.
    """
    if np.diff(runs).max(initial=0) <= 1:
        return order, runs
    bits = (key[order].astype(np.float64) + 0.0).view(np.int64)  # adding 0 turns −0 into 0
    ranks = (flip_negatives(bits) >> 1) + (1 << 62)
    # With the keys as columns, SciPy sorts each row apart, several times as fast as a sort of all entries.
    rows = csr_matrix((order.copy(), ranks, runs.astype(np.int64)), (len(runs) - 1, 2**63 - 1))
    rows.sort_indices()
    starts = np.append(np.diff(rows.indices, prepend=-1) != 0, True)
    starts[runs] = True
    return np.asarray(rows.data), np.flatnonzero(starts)
