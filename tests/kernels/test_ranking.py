import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from recsys_spark.kernels.ranking import contains


@given(st.integers(0, 999), st.integers(0, 40), st.integers(0, 300), st.sampled_from([0, 1, 5, 400]))
def test_contains_equals_a_lookup_in_a_set(seed, height, width, asked):
    rng = np.random.default_rng(seed)
    matrix = sparse.csr_matrix(rng.random((height, width)) < 0.6, dtype=float)
    entries = set(zip(*matrix.nonzero(), strict=True))
    matrix.data[:] = 0
    rows, columns = rng.integers(-1, height, asked), rng.integers(-1, width, asked)
    assert contains(matrix, rows, columns).tolist() == [pair in entries for pair in zip(rows, columns, strict=True)]
