"""Shortening feature vectors while keeping their distances as well as possible."""

import numpy as np
from scipy import sparse

from recsys_spark.kernels.arrays import F32, principal_axes


def dense(matrix: np.ndarray | sparse.csr_matrix) -> np.ndarray:
    return np.asarray(matrix.toarray() if isinstance(matrix, sparse.spmatrix) else matrix)


def project(matrix: np.ndarray | sparse.csr_matrix, width: int) -> np.ndarray:
    """The rows along their `width` strongest axes; as they are if they are no wider than that."""
    if matrix.shape[1] <= width:
        return dense(matrix).astype(F32)
    axes = principal_axes(dense(matrix.T @ matrix))[1]
    return np.asarray(matrix @ axes[:, : -width - 1 : -1], dtype=F32)
