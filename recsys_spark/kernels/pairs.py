"""Counting how often items occur together, and learning weights between them."""

from collections.abc import Iterator

import numpy as np
from scipy import linalg, sparse
from scipy.sparse import csr_matrix

from recsys_spark.kernels.arrays import F32, offsets_of
from recsys_spark.kernels.topn import NONE, Ranked, top_n

_DENSE_SHARE = 1 / 24  # from here on, a user costs less in a dense product than in a sparse one
_DENSE_ROWS, _ROWS_AT_ONCE = 2048, 256
_PAIRS_AT_ONCE = 20_000_000


def dense_gram(strengths: csr_matrix) -> np.ndarray:
    """XᵀX of a users × items matrix with a few thousand columns at most."""
    heavy = np.diff(strengths.indptr) > strengths.shape[1] * _DENSE_SHARE
    light, strengths = strengths[~heavy], strengths[heavy]
    gram = (light.T.tocsr() @ light).toarray()
    for first in range(0, strengths.shape[0], _DENSE_ROWS):
        rows = strengths[first : first + _DENSE_ROWS].toarray()
        gram += rows.T @ rows
    return np.asarray(gram)


def dense_product(strengths: csr_matrix, weights: csr_matrix) -> np.ndarray:
    """(strengths @ weights).toarray(), in half the time: their rows are laid end to end, and their repeats added."""
    if strengths.shape[0] == 1 or np.diff(weights.indptr)[strengths.indices].sum() > _PAIRS_AT_ONCE:
        return np.asarray((strengths @ weights).toarray())
    rows = weights[strengths.indices]
    values = rows.data if (strengths.data == 1).all() else rows.data * np.repeat(strengths.data, np.diff(rows.indptr))
    shape = strengths.shape[0], weights.shape[1]
    return np.asarray(csr_matrix((values, rows.indices, rows.indptr[strengths.indptr]), shape).toarray())


def ease(gram: np.ndarray, penalty: float, kept: int) -> csr_matrix:
    """The B with a zero diagonal that minimises ‖X − XB‖² + λ‖B‖² (Steck, 2019), cut to each row's largest weights."""
    regularized = gram.astype(F32)
    regularized[np.diag_indices(len(gram))] += penalty + 1e-5 * gram.max(initial=0)  # so float32 can factor it
    # In place, and then a few rows at a time: one more copy of the matrix would double the driver's peak memory.
    factor = linalg.cholesky(regularized.T, overwrite_a=True, check_finite=False)
    upper, kept_rows = linalg.lapack.spotri(factor, overwrite_c=True)[0], []
    for first in range(0, len(gram), _ROWS_AT_ONCE):
        rows = slice(first, first + _ROWS_AT_ONCE)
        weights = (upper[rows] + upper[:, rows].T) / -upper.diagonal()
        np.fill_diagonal(weights[:, first:], 0)
        largest = top_n(np.abs(weights), min(kept, len(gram))).columns
        kept_rows.append(as_matrix(Ranked(largest, np.take_along_axis(weights, largest, axis=1)), len(gram)))
    return sparse.vstack(kept_rows, format="csr")


def as_matrix(ranked: Ranked, width: int) -> csr_matrix:
    found = (ranked.columns != NONE) & (ranked.scores != 0)
    entries = ranked.scores[found], ranked.columns[found], offsets_of(np.count_nonzero(found, axis=1))
    matrix = csr_matrix(entries, shape=(len(found), width))
    matrix.sum_duplicates()
    return matrix


def marks_of(items: np.ndarray, width: int) -> csr_matrix:
    """1 for each row's items."""
    return as_matrix(Ranked(items, np.ones(items.shape, F32)), width)


def window_pairs(strengths: csr_matrix, order: np.ndarray, window: int) -> csr_matrix:
    """Items × items: how often two items lie within `window` places of each other in a user's history.

    `order` sorts the entries within each user. A pair counts for 1/√(the window's items), and the cost is linear.
    """
    item, size, counts = strengths.indices[order].astype(np.int64), strengths.shape[1], np.diff(strengths.indptr)
    later = np.repeat(strengths.indptr[1:], counts) - np.arange(1, strengths.nnz + 1)  # of the same user's entries
    widest = 2 * window + 1
    span, bits = np.repeat(np.minimum(counts, widest), counts), widest.bit_length()
    weight_of_span, item_bits = (np.arange(widest + 1).clip(1) ** -0.5).astype(F32), size.bit_length()
    upper = csr_matrix((size, size), dtype=F32)
    for gaps in np.array_split(np.arange(1, window + 1), min(window, 1 + window * strengths.nnz // _PAIRS_AT_ONCE)):
        # Each pair, with its span, is one integer: sorting those is the fastest way to bring equal pairs together.
        keys = []
        for gap in gaps:
            lower, higher = np.minimum(item[:-gap], item[gap:]), np.maximum(item[:-gap], item[gap:])
            keys.append(((lower << item_bits | higher) << bits | span[:-gap])[later[:-gap] >= gap])
        pair = np.concatenate(keys)
        pair.sort()
        weights = weight_of_span[pair & (1 << bits) - 1]
        pair >>= bits
        first = np.flatnonzero(np.diff(pair, prepend=-1))
        pair = pair[first]
        row_starts = np.searchsorted(pair, np.arange(size + 1) << item_bits)
        upper += csr_matrix((np.add.reduceat(weights, first), pair & (1 << item_bits) - 1, row_starts), (size, size))
    return upper + upper.T


def all_pairs(strengths: csr_matrix) -> Iterator[tuple[np.ndarray, csr_matrix]]:
    """Rows of XᵀX, a bounded number of entries at a time, each batch with its item numbers."""
    by_item = strengths.T.tocsr()
    entries = np.minimum(abs(by_item).sign() @ np.diff(strengths.indptr), strengths.shape[1])
    batch = np.cumsum(entries, dtype=np.float64) // _PAIRS_AT_ONCE
    for items in np.split(np.arange(len(batch)), np.flatnonzero(np.diff(batch)) + 1):
        yield items, by_item[items] @ strengths


def successions(sequences: csr_matrix, weights: np.ndarray) -> csr_matrix:
    """Items × items: how often one came after another, where `gap` events later counts for weights[gap − 1].

    Each row of `sequences` has a user's items in their order.
    """
    item, size = sequences.indices, sequences.shape[1]
    later = np.repeat(sequences.indptr[1:], np.diff(sequences.indptr)) - np.arange(1, len(item) + 1)
    # Row e of `ahead` has the items that follow event e, and row i of `events` has item i's events.
    gaps = np.arange(1, len(weights) + 1, dtype=np.int32)
    total = csr_matrix((size, size), dtype=F32)
    at_once = _PAIRS_AT_ONCE // len(weights)
    for first in range(0, len(item), at_once):
        event = np.arange(first, min(first + at_once, len(item)), dtype=np.int32)
        followers = item.take(event[:, None] + gaps, mode="clip")
        strengths = np.where(gaps <= later[event, None], weights.astype(F32), F32(0))
        ahead = csr_matrix(
            (strengths.ravel(), followers.ravel(), np.arange(len(event) + 1) * len(gaps)), (len(event), size)
        )
        events = csr_matrix((np.ones(len(event), F32), (item[event], event - first)), (size, len(event)))
        total = total + events @ ahead if first else events @ ahead
    return total
