"""Counting how often items occur together, and learning weights between them."""

from collections.abc import Iterator

import numpy as np
from scipy import linalg, sparse
from scipy.sparse import csr_matrix

from recsys_spark.kernels.arrays import F32, row_of_entry
from recsys_spark.kernels.topn import NONE, Ranked, best_entries, top_n

_DENSE_SHARE = 1 / 24  # from here on, a user costs less in a dense product than in a sparse one
_DENSE_ROWS = 2048
_PAIRS_AT_ONCE = 20_000_000


def dense_gram(picks: csr_matrix) -> np.ndarray:
    """XᵀX of a users × items matrix with a few thousand columns at most."""
    heavy = np.diff(picks.indptr) > picks.shape[1] * _DENSE_SHARE
    light, picks = picks[~heavy], picks[heavy]
    gram = (light.T.tocsr() @ light).toarray()
    for first in range(0, picks.shape[0], _DENSE_ROWS):
        rows = picks[first : first + _DENSE_ROWS].toarray()
        gram += rows.T @ rows
    return np.asarray(gram)


def ease(gram: np.ndarray, penalty: float, kept: int) -> csr_matrix:
    """The B with a zero diagonal that minimises ‖X − XB‖² + λ‖B‖² (Steck, 2019), cut to each row's largest weights."""
    regularized = gram.astype(F32)
    regularized[np.diag_indices(len(gram))] += penalty + 1e-5 * gram.max(initial=0)  # so float32 can factor it
    factor, _ = linalg.cho_factor(regularized.T, overwrite_a=True, check_finite=False)
    upper = np.triu(linalg.lapack.spotri(factor, overwrite_c=True)[0])
    weights = upper + upper.T
    weights /= -upper.diagonal()
    np.fill_diagonal(weights, 0)
    largest = top_n(np.abs(weights), min(kept, len(gram))).columns
    return as_matrix(Ranked(largest, np.take_along_axis(weights, largest, axis=1)), len(gram))


def as_matrix(ranked: Ranked, width: int) -> csr_matrix:
    found = np.nonzero((ranked.columns != NONE) & (ranked.scores != 0))
    return csr_matrix((ranked.scores[found], (found[0], ranked.columns[found])), shape=(len(ranked.columns), width))


def largest_by_row(matrix: csr_matrix, kept: int) -> Ranked:
    return best_entries(row_of_entry(matrix), matrix.indices, matrix.data.astype(F32), matrix.shape[0], kept)


def window_pairs(picks: csr_matrix, order: np.ndarray, window: int) -> csr_matrix:
    """Items × items: how often two items lie within `window` places of each other in a user's history.

    `order` sorts the entries within each user. A pair counts for 1/√(the window's items), and the cost is linear.
    """
    user, item, size = row_of_entry(picks), picks.indices[order], picks.shape[1]
    weight = (np.minimum(np.diff(picks.indptr), 2 * window + 1).clip(1) ** -0.5).astype(F32)[user]
    forward = csr_matrix((size, size), dtype=F32)
    for gaps in np.array_split(np.arange(1, window + 1), min(window, 1 + window * picks.nnz // _PAIRS_AT_ONCE)):
        starts = [np.flatnonzero(user[gap:] == user[:-gap]) for gap in gaps]
        first, second = np.concatenate(starts), np.concatenate([at + gap for at, gap in zip(starts, gaps, strict=True)])
        forward += sparse.coo_matrix((weight[first], (item[first], item[second])), shape=(size, size)).tocsr()
    return forward + forward.T


def all_pairs(picks: csr_matrix) -> Iterator[tuple[np.ndarray, csr_matrix]]:
    """Rows of XᵀX, a bounded number of entries at a time, each batch with its item numbers."""
    by_item = picks.T.tocsr()
    entries = np.minimum(abs(by_item).sign() @ np.diff(picks.indptr), picks.shape[1])
    batch = np.cumsum(entries, dtype=np.float64) // _PAIRS_AT_ONCE
    for items in np.split(np.arange(len(batch)), np.flatnonzero(np.diff(batch)) + 1):
        yield items, by_item[items] @ picks
