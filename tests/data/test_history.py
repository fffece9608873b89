import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from recsys_spark.data.history import History
from recsys_spark.kernels.arrays import row_of_entry


@given(st.integers(0, 999), st.floats(0, 1))
def test_time_order_equals_a_sort_by_user_time_and_draw(seed, density):
    rng = np.random.default_rng(seed)
    ratings = sparse.csr_matrix(rng.random((9, 20)) < density)
    close = [1.8e9 + gap for gap in (0, 1e-6, 2e-6, 1e-3, 0.2, 1)]
    times = rng.choice([np.nan, -1e9, -1.5, -0.0, 0, 1e-3, 7, *close, 4e9, 4e9 + 1, 1e11], ratings.nnz)
    draws = rng.permutation(ratings.nnz) / 200
    expected = np.lexsort((draws, np.nan_to_num(times, nan=-np.inf), row_of_entry(ratings)))
    history = History(pa.array(list("abcdefghi")), ratings, sparse.csr_matrix(ratings.shape), times)
    np.testing.assert_array_equal(history.time_order(draws), expected)
