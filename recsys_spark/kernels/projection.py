"""Shortening feature vectors while keeping their distances as well as possible."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from recsys_spark.kernels.arrays import F32, gram, principal_axes

_ROUNDS = 3
_NOTHING = 1e-9  # of the strongest energy; float32 cannot tell less from rounding


def dense(matrix: np.ndarray | sparse.csr_matrix) -> np.ndarray:
    return np.asarray(matrix.toarray() if isinstance(matrix, sparse.spmatrix) else matrix)


def project(matrix: np.ndarray | sparse.csr_matrix, width: int) -> np.ndarray:
    """The rows along their `width` strongest axes; as they are if they are no wider than that."""
    if matrix.shape[1] <= width:
        return dense(matrix).astype(F32)
    axes = principal_axes(dense(matrix.T @ matrix))[1]
    return np.asarray(matrix @ axes[:, : -width - 1 : -1], dtype=F32)


def leading_axes(times_gram: Callable[[np.ndarray], np.ndarray], size: int, rank: int, seed: int) -> np.ndarray:
    """(size, rank): the leading eigenvectors of MᵀM, strongest first, roughly, by a few rounds of subspace iteration.

    `times_gram` multiplies (size, rank) by MᵀM. An axis along which M has nothing is left at zero.
    """
    axes = np.random.default_rng(seed).standard_normal((size, rank), dtype=F32)
    for _ in range(_ROUNDS):
        axes = _orthonormal(times_gram(axes))
    return axes


def _orthonormal(vectors: np.ndarray) -> np.ndarray:
    energy, turn = principal_axes(gram(vectors.astype(np.float64)))
    real = energy > _NOTHING * energy.max(initial=0)
    return np.asarray(vectors @ (turn * real / np.sqrt(np.where(real, energy, 1)))[:, ::-1])
