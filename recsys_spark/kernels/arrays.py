"""Small array operations that several kernels and models share."""

from copy import copy
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

F32 = np.float32
_SCORES_AT_ONCE = 1 << 21


def aligned_zeros(rows: int, width: int) -> np.ndarray:
    """float32 that starts on a cache line, which makes gathering and multiplying its rows a tenth faster."""
    room = np.zeros(rows * width + 16, F32)
    start = -room.ctypes.data % 64 // room.itemsize
    return room[start : start + rows * width].reshape(rows, width)


def batches(rows: int, width: int) -> list[slice]:
    """Ranges of rows whose dense scores fit in cache, or at least in memory."""
    size = max(_SCORES_AT_ONCE // max(width, 1), min(64, 16 * _SCORES_AT_ONCE // max(width, 1)), 1)
    return slices(rows, size)


def slices(rows: int, size: int) -> list[slice]:
    """Ranges of `size` rows, or of one row at least."""
    return [slice(first, first + max(size, 1)) for first in range(0, rows, max(size, 1))]


def in_batches(values: np.ndarray, size: int) -> list[np.ndarray]:
    return [values[batch] for batch in slices(len(values), size)]


def offsets_of(counts: np.ndarray) -> np.ndarray:
    """Where each run starts, and where the last ends."""
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


def split_by(destination: np.ndarray, count: int) -> list[np.ndarray]:
    """For each of `count` destinations, the rows bound for it, in their order."""
    order = np.argsort(destination.astype(np.min_scalar_type(count)), kind="stable")
    return np.split(order, np.cumsum(np.bincount(destination, minlength=count))[:-1])


def row_of_entry(matrix: csr_matrix) -> np.ndarray:
    return np.repeat(np.arange(matrix.shape[0], dtype=np.int32), np.diff(matrix.indptr))


def row_maxima(matrix: csr_matrix) -> np.ndarray:
    """Or 0, if that is more. SciPy's own would sort every row first."""
    maxima, filled = np.zeros(matrix.shape[0], F32), np.flatnonzero(np.diff(matrix.indptr))
    maxima[filled] = np.maximum.reduceat(matrix.data[: matrix.nnz], matrix.indptr[filled])
    return maxima.clip(0)


def with_data(matrix: csr_matrix, data: np.ndarray) -> csr_matrix:
    """The same entries, holding other values."""
    other = copy(matrix)  # SciPy's constructor would check the entries again, which is most of one user's time
    other.data = data
    return other


def are_all(rows: np.ndarray | slice, height: int) -> bool:
    """Whether these are all rows, in their order."""
    if isinstance(rows, slice):
        return range(height)[rows] == range(height)
    return len(rows) == height and bool(rows.all() if rows.dtype == bool else (rows == np.arange(height)).all())


def take_rows(matrix: csr_matrix, rows: np.ndarray | slice) -> csr_matrix:
    """The matrix itself if they are all of its rows, so do not change the result."""
    return matrix if are_all(rows, matrix.shape[0]) else matrix[rows]


def with_columns(matrix: csr_matrix, new_column: np.ndarray, width: int) -> csr_matrix:
    """The same entries, with column c moved to new_column[c]."""
    return csr_matrix((matrix.data, new_column[matrix.indices], matrix.indptr), shape=(matrix.shape[0], width))


def spread_rows(rows: Any, places: np.ndarray, height: int) -> Any:
    """An array or a sparse matrix with row r moved to places[r], which must rise, and zeros between."""
    if isinstance(rows, np.ndarray):
        spread = np.zeros((height, *rows.shape[1:]), rows.dtype)
        spread[places] = rows
        return spread
    counts = spread_rows(np.diff(rows.indptr), places, height)
    return csr_matrix((rows.data, rows.indices, offsets_of(counts)), (height, rows.shape[1]))


def flip_negatives(bits: np.ndarray) -> np.ndarray:
    """Turns the bits of floats, seen as signed integers, into integers that order like the floats; and back."""
    return bits ^ ((bits >> 8 * bits.itemsize - 1) & np.iinfo(bits.dtype).max)


def entries_of_rows(indptr: np.ndarray, rows: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
    """The places of these rows' entries, and where each row starts among them."""
    starts, counts = indptr[:-1][rows], indptr[1:][rows] - indptr[:-1][rows]
    offsets = offsets_of(counts)
    return np.repeat(starts - offsets[:-1], counts) + np.arange(offsets[-1]), offsets


def entry_places(matrix: csr_matrix, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Where in `matrix.data` each (row, column) is. All must be there, once."""
    if not len(rows):
        return np.empty(0, np.intp)
    return np.asarray(with_data(matrix, np.arange(matrix.nnz))[rows, columns]).ravel()


def keep_entries(matrix: csr_matrix, kept: np.ndarray) -> csr_matrix:
    """Only the entries where `kept` is true. Unlike SciPy's own filters, this keeps a rating of 0."""
    indptr = offsets_of(kept)[matrix.indptr]
    return csr_matrix((matrix.data[kept], matrix.indices[kept], indptr), shape=matrix.shape)


def compact(numbers: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values of `numbers` (all below `size`), and a lookup from a value to its place among them."""
    present = np.zeros(size, bool)
    present[numbers] = True
    return np.flatnonzero(present).astype(np.int32), np.cumsum(present, dtype=np.int32) - 1


def row_dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("nk,nk->n", left, right)


def unit_rows(rows: np.ndarray) -> np.ndarray:
    """Rows scaled to length 1; a zero row stays zero."""
    return rows / (np.sqrt(row_dots(rows, rows))[:, None] + F32(1e-9))


def principal_axes(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvalues and eigenvectors of a Gram matrix, with signs fixed so that rounding cannot flip an axis."""
    energy, axes = np.linalg.eigh(gram.astype(np.float64))
    axes *= np.where((axes**3).sum(axis=0) < 0, -1, 1)
    return np.maximum(energy, 0).astype(F32), axes.astype(F32)


def gram(rows: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Σ weight · row·rowᵀ."""
    weighted = rows if weights is None else rows * np.sqrt(weights, dtype=F32)[:, None]
    return (weighted.T @ weighted).astype(np.float64)
