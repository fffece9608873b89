from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_matrix
from scipy.spatial.distance import cdist

from recsys_spark.kernels.regions import RegionSearch
from recsys_spark.kernels.topn import NONE


@given(st.integers(0, 99), st.integers(2, 300), st.integers(1, 12), st.booleans())
def test_searching_every_region_is_the_exact_search(seed, size, n, with_copies):
    rng = np.random.default_rng(seed)
    vectors = rng.normal(size=(size, 3)).astype(np.float32)
    vectors = vectors.round() if with_copies else vectors
    allowed = (rng.random(size) < 0.8) | (np.arange(size) == 0)
    search = replace(RegionSearch.of(vectors, allowed, n, seed), probes=size)
    found = search.best(vectors, n, csr_matrix(np.eye(size))).columns

    distances = np.where(allowed & ~np.eye(size, dtype=bool), cdist(vectors, vectors), np.inf)
    expected = np.sort(np.pad(distances, ((0, 0), (0, n)), constant_values=np.inf), axis=1)[:, :n]
    np.testing.assert_allclose(
        np.where(found == NONE, np.inf, np.take_along_axis(distances, found, 1)), expected, atol=2e-3
    )
