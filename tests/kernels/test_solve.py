import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from recsys_spark.kernels.solve import Descent, Evidence, Others
from recsys_spark.kernels.tiles import Tiles


@given(st.integers(0, 999), st.integers(1, 30), st.integers(1, 70), st.integers(1, 6), st.booleans(), st.booleans())
def test_enough_steps_equal_exact_solves(seed, rows, columns, rank, weighted, rotated):
    rng = np.random.default_rng(seed)
    ratings = sparse.random(rows, columns, rng.random(), "csr", np.float32, random_state=seed)
    vectors, pull = (rng.normal(size=(n, rank)).astype(np.float32) for n in (columns, rows))
    diagonal = rng.uniform(0.5, 2, (rows, rank)).astype(np.float32)
    basis = np.linalg.qr(rng.normal(size=(rank, rank)))[0].astype(np.float32) if rotated else None
    tiles = Tiles.pack(ratings)
    others = Others.joined(columns, [(run, run) for run in np.array_split(vectors, 3)], basis)
    evidence = Evidence(tiles, np.diff(ratings.indptr), others, tiles.values, tiles.values + 1 if weighted else None)

    solved, error = evidence.solve(pull * 0, diagonal=diagonal, scale=diagonal, pull=pull, descent=Descent(40))

    axes, expected_error = basis if rotated else np.eye(rank), 0
    for row in range(rows):
        m, t = vectors[ratings[row].indices] @ axes, ratings[row].data.astype(float)
        w = t + 1 if weighted else np.ones(len(t))
        exact = np.linalg.solve(m.T @ (m * w[:, None]) + np.diag(diagonal[row]), m.T @ (w * t) + pull[row])
        np.testing.assert_allclose(solved[row], axes @ exact, atol=1e-3)
        np.testing.assert_allclose(evidence.totals()[row], vectors[ratings[row].indices].sum(axis=0), atol=1e-4)
        expected_error += w @ (t - m @ exact) ** 2
    np.testing.assert_allclose(error, expected_error, rtol=1e-3, atol=1e-4)


def test_padding_stays_under_an_eighth():
    ratings = sparse.csr_matrix(np.tri(300))
    assert ratings.nnz <= len(Tiles.pack(ratings).values) < ratings.nnz * 1.125
