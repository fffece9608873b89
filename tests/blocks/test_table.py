import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from recsys_spark.blocks.table import as_column, as_packed_column, from_column
from recsys_spark.components.picks import strongest


def some_matrix(seed, rows, width):
    rng = np.random.default_rng(seed)
    return (rng.random((rows, width)) * (rng.random((rows, width)) < rng.random((rows, 1)))).astype(np.float32)


@pytest.mark.parametrize("encode", [as_column, as_packed_column])
@given(st.integers(0, 99), st.integers(0, 6), st.integers(0, 5), st.integers(0, 2))
def test_matrices_come_back_from_any_part_of_their_column(encode, seed, rows, width, first):
    matrix = some_matrix(seed, rows, width)
    np.testing.assert_array_equal(from_column(encode(matrix)[first:], width), matrix[first:])
    np.testing.assert_array_equal(
        from_column(encode(sparse.csr_matrix(matrix))[first:], width).toarray(), matrix[first:]
    )


@given(st.integers(0, 99), st.integers(1, 9), st.integers(1, 300), st.integers(1, 12))
def test_each_row_keeps_its_largest_entries(seed, rows, width, kept):
    matrix = some_matrix(seed, rows, width)
    expected = matrix * (np.argsort(np.argsort(-matrix, axis=1, kind="stable"), axis=1) < kept)
    np.testing.assert_array_equal(strongest(sparse.csr_matrix(matrix), kept).toarray(), expected)
