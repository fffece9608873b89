from unittest.mock import patch

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from recsys_spark.kernels import topn


def assert_as_sorted(ranked, scores, n):
    for columns, values, row in zip(*ranked, scores, strict=True):
        best = [c for c in np.argsort(-row, kind="stable")[:n] if row[c] > -np.inf]
        assert list(columns) == best + [topn.NONE] * (n - len(best))
        assert list(values[: len(best)]) == list(row[best])


@given(st.integers(0, 999), st.integers(1, 1500), st.integers(1, 12), st.sampled_from([2, 10, 10**6]), st.floats(0, 1))
def test_top_n_equals_a_stable_sort(seed, width, n, levels, barred):
    rng = np.random.default_rng(seed)
    scores = rng.integers(-levels, levels, (7, width)).astype(np.float32)
    scores[rng.random(scores.shape) < barred] = -np.inf
    assert_as_sorted(topn.top_n(scores, n), scores, n)


@given(st.integers(0, 999), st.integers(1, 400), st.integers(1, 12), st.sampled_from([16, 150, 1000]))
def test_skipping_slabs_loses_nothing(seed, width, n, slab):
    rng = np.random.default_rng(seed)
    keys = (rng.integers(-3, 4, (width, 3)) * rng.choice([0, 1, 20], (width, 1))).astype(np.float32)
    queries, offsets = rng.integers(-3, 4, (9, 3)).astype(np.float32), rng.integers(-5, 5, width).astype(np.float32)
    allowed, excluded = rng.random(width) < 0.8, rng.random((9, width)) < 0.3
    bonus = (rng.integers(-300, 300, (9, width)) * (rng.random((9, width)) < 0.02)).astype(np.float32)
    with patch.object(topn, "_SLAB", slab):
        search = topn.ProductSearch(keys, offsets, allowed)
    scores = np.where(allowed & ~excluded, queries @ keys.T + offsets, -np.inf)
    assert_as_sorted(search.best(queries, n, sparse.csr_matrix(excluded)), scores, n)
    assert_as_sorted(search.best(queries, n, sparse.csr_matrix(excluded), sparse.csr_matrix(bonus)), scores + bonus, n)


@given(st.integers(0, 999), st.integers(1, 1500), st.integers(1, 12), st.sampled_from([2, 10**6]), st.floats(0, 1))
def test_the_largest_entries_of_sparse_rows_equal_a_stable_sort(seed, width, n, levels, barred):
    rng = np.random.default_rng(seed)
    present = rng.random((7, width)) < rng.choice([0, 0.01, 0.3, 1], (7, 1))
    scores, usable = rng.integers(-levels, levels, present.shape), rng.random(present.shape) >= barred
    matrix = sparse.csr_matrix(present, dtype=float)
    matrix.data = scores[present].astype(float)
    assert_as_sorted(topn.largest_by_row(matrix, n), np.where(present, scores, -np.inf), n)
    assert_as_sorted(topn.largest_by_row(matrix, n, usable[present]), np.where(present & usable, scores, -np.inf), n)
