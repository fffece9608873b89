from itertools import combinations

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from recsys_spark.kernels import pairs


def picks(seed, density=0.3, shape=(40, 12)):
    return sparse.csr_matrix(np.random.default_rng(seed).random(shape) < density, dtype=np.float32)


@given(st.integers(0, 999), st.floats(0, 0.3))
def test_both_ways_of_counting_equal_the_plain_product(seed, density):
    matrix = picks(seed, density, (40, 100))
    expected = matrix.toarray().T @ matrix.toarray()
    np.testing.assert_array_equal(pairs.dense_gram(matrix), expected)
    np.testing.assert_array_equal(sparse.vstack([rows for _, rows in pairs.all_pairs(matrix)]).toarray(), expected)


@given(st.integers(0, 999))
def test_ease_equals_a_ridge_regression_of_each_item_on_the_others(seed):
    x = picks(seed).toarray()
    weights = pairs.ease(x.T @ x, 3.0, kept=12).toarray()
    for item in range(12):
        others = np.delete(x, item, axis=1)
        expected = np.linalg.solve(others.T @ others + 3 * np.eye(11), others.T @ x[:, item])
        np.testing.assert_allclose(weights[:, item], np.insert(expected, item, 0), atol=1e-4)


@given(st.integers(0, 999), st.integers(1, 5))
def test_window_pairs_equal_a_loop(seed, window):
    matrix, expected = picks(seed), np.zeros((12, 12))
    for row in matrix:
        for (here, a), (there, b) in combinations(enumerate(row.indices), 2):
            expected[[a, b], [b, a]] += (there - here <= window) / min(row.nnz, 2 * window + 1) ** 0.5
    np.testing.assert_allclose(pairs.window_pairs(matrix, np.arange(matrix.nnz), window).toarray(), expected, atol=1e-5)


@given(st.integers(0, 999), st.floats(0, 0.5), st.booleans())
def test_the_dense_product_equals_the_plain_one(seed, density, weighted):
    left, right = picks(seed, density), sparse.random(12, 7, 0.4, "csr", np.float32, random_state=seed)
    left.data += weighted * np.arange(left.nnz)
    np.testing.assert_allclose(pairs.dense_product(left, right), left.toarray() @ right.toarray(), rtol=1e-5)
