import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from recsys_spark.kernels import tiles as tiling
from recsys_spark.kernels.tiles import Tiles


@given(st.integers(0, 999), st.integers(1, 30), st.integers(1, 300), st.floats(0, 1), st.sampled_from([8, 1 << 15]))
def test_sums_equal_dense_products(seed, rows, columns, density, slots):
    rng = np.random.default_rng(seed)
    real = rng.random((rows, columns)) < density * rng.random((rows, 1))
    dense = (real * rng.uniform(1, 2, real.shape)).astype(np.float32)
    of_rows, of_columns = (rng.normal(size=(n, 3)).astype(np.float32) for n in real.shape)
    tiles = Tiles.pack(sparse.csr_matrix(dense))

    np.testing.assert_array_equal(tiles.is_real(), tiles.values > 0)
    np.testing.assert_array_equal(tiles.sum_by_row(tiles.is_real() * np.float32(1)), real.sum(axis=1))
    np.testing.assert_allclose(tiles.sum_by_row(tiles.values), dense.sum(axis=1), rtol=1e-5)
    np.testing.assert_allclose(tiles.sum_by_row(tiles.by_slot(of_columns[:, 0])), real @ of_columns[:, 0], atol=1e-4)
    np.testing.assert_allclose(tiles.sum_by_column(of_rows), real.T @ of_rows, atol=1e-4)
    np.testing.assert_allclose(tiles.sum_by_column(of_rows, tiles.values), dense.T @ of_rows, atol=1e-4)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tiling, "_TILE_SLOTS", slots)
        np.testing.assert_allclose(tiles.sum_rows_of(of_columns), real @ of_columns, atol=1e-4)
