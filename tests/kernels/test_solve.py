import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from recsys_spark.kernels.solve import Descent, Penalty, solve_rows
from recsys_spark.kernels.tiles import Tiles


@given(st.integers(0, 999), st.integers(1, 30), st.integers(1, 70), st.integers(1, 6), st.booleans(), st.booleans())
def test_enough_steps_equal_exact_solves(seed, rows, columns, rank, weighted, started):
    rng = np.random.default_rng(seed)
    ratings = sparse.random(rows, columns, rng.random(), "csr", np.float32, random_state=seed)
    vectors, pull = (rng.normal(size=(n, rank)).astype(np.float32) for n in (columns, rows))
    diagonal = rng.uniform(0.5, 2, (rows, rank)).astype(np.float32)
    start = rng.normal(size=(rows, rank)).astype(np.float32) if started else None
    tiles = Tiles.pack(ratings)
    weight = (tiles.values + 1) * tiles.is_real() if weighted else None

    solution = solve_rows(tiles, vectors, tiles.values, weight, Penalty(diagonal, diagonal, pull), Descent(40), start)

    expected_error, errors = 0, np.zeros(ratings.shape)
    for row in range(rows):
        m, t = vectors[ratings[row].indices], ratings[row].data.astype(float)
        w = t + 1 if weighted else np.ones(len(t))
        exact = np.linalg.solve(m.T @ (m * w[:, None]) + np.diag(diagonal[row]), m.T @ (w * t) + pull[row])
        if not len(t):  # a row without ratings stays where it starts
            exact = start[row] if started else np.zeros(rank)
        np.testing.assert_allclose(solution.rows[row], exact, atol=1e-3)
        np.testing.assert_allclose(tiles.sum_rows_of(vectors)[row], m.sum(axis=0), atol=1e-4)
        expected_error += w @ (t - m @ exact) ** 2
        errors[row, ratings[row].indices] = w * (t - m @ solution.rows[row])
    np.testing.assert_allclose(solution.squares, expected_error, rtol=1e-3, atol=1e-4)
    np.testing.assert_allclose(tiles.sum_by_column(np.eye(rows), solution.errors).T, errors, atol=1e-3)


@given(st.integers(0, 999), st.integers(1, 3), st.sampled_from([None, 0.01]))
def test_plain_steps_equal_a_loop_of_gradient_steps(seed, steps, size):
    rng = np.random.default_rng(seed)
    ratings = sparse.random(8, 30, 0.6, "csr", np.float32, random_state=seed)
    vectors, tiles, one = rng.normal(size=(30, 4)).astype(np.float32), Tiles.pack(ratings), np.ones(1, np.float32)

    solution = solve_rows(tiles, vectors, tiles.values, None, Penalty(2 * one, one), Descent(steps, False, size))

    for solved, row in zip(solution.rows, ratings, strict=True):
        m, x = vectors[row.indices].astype(float), np.zeros(4)
        system = m.T @ m + 2 * np.eye(4)
        for _ in range(steps):
            downhill = m.T @ row.data - system @ x
            x += (size or downhill @ downhill / (downhill @ system @ downhill)) * downhill
        np.testing.assert_allclose(solved, x, atol=1e-5)


def test_padding_stays_under_an_eighth():
    ratings = sparse.csr_matrix(np.tri(300))
    assert ratings.nnz <= len(Tiles.pack(ratings).values) < ratings.nnz * 1.125
