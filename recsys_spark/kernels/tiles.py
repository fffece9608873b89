"""Ratings packed for the solver: rows of similar length, padded into rectangles.

Rows of lengths 17, 2 and 18 become one rectangle of width 2 and one of two rows and width 18, laid end to end
in `columns` and `values`. A padding slot has value 0 and points one past the last column, at a zero vector.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix

from recsys_spark.kernels.arrays import F32, aligned_zeros, offsets_of

_TILE_BYTES = 1 << 22  # gathered vectors stay in cache over a tile's passes; smaller tiles cost more NumPy calls
_TILE_SLOTS = 1 << 15
_USES_FOR_A_COPY = 10  # an aligned copy of the vectors pays only if each is gathered so often
_WIDTH_BITS = 4  # widths keep this many leading bits, so padding stays under an eighth


@dataclass(frozen=True)
class Tiles:
    rows: np.ndarray  # the rows that have ratings, narrowest first
    widths: np.ndarray  # their padded lengths
    columns: np.ndarray  # for each slot
    values: np.ndarray  # for each slot
    counts: np.ndarray  # the ratings of every row, in the rows' own order
    width: int  # the number of columns

    @classmethod
    def pack(cls, ratings: csr_matrix) -> "Tiles":
        counts = np.diff(ratings.indptr)
        grain = 1 << np.maximum(np.frexp(counts)[1] - _WIDTH_BITS, 0)
        widths = -(-counts // grain) * grain
        rows = np.argsort(widths, kind="stable")[np.count_nonzero(counts == 0) :]
        starts = offsets_of(widths[rows])
        shift = np.zeros(len(counts), np.int64)
        shift[rows] = starts[:-1] - ratings.indptr[rows]
        slots = np.repeat(shift, counts)
        slots += np.arange(ratings.nnz)
        columns = np.full(starts[-1], ratings.shape[1], np.min_scalar_type(ratings.shape[1]))
        values = np.zeros(starts[-1], F32)
        columns[slots], values[slots] = ratings.indices, ratings.data
        return cls(rows.astype(np.int32), widths[rows].astype(np.int32), columns, values, counts, ratings.shape[1])

    def is_real(self) -> np.ndarray:
        """For each slot, whether it holds a rating rather than padding."""
        return np.asarray(self.columns != self.width)

    def by_slot(self, of_columns: np.ndarray) -> np.ndarray:
        """From a number for each column to one for each slot, which is 0 for the padding."""
        return np.append(of_columns.astype(F32), F32(0)).take(self.columns)

    def sum_by_row(self, of_slots: np.ndarray) -> np.ndarray:
        sums = np.zeros(len(self.counts), F32)
        sums[self.rows] = np.add.reduceat(of_slots, offsets_of(self.widths)[:-1])
        return sums

    def sum_rows_of(self, table: np.ndarray) -> np.ndarray:
        """(rows, k): for each row, the sum of its columns' vectors in the table (columns, k)."""
        sums = np.zeros((len(self.counts), table.shape[1]), F32)
        for rows, _, gathered in self.gather(table):
            sums[rows] = np.ones(gathered.shape[1], F32) @ gathered
        return sums

    def sum_by_column(self, vectors: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """(columns, k): for each column, Σ over its slots of the slot's weight × its row's vector (rows, k)."""
        weights = np.ones(len(self.columns), F32) if weights is None else weights
        entries = weights, self.columns.astype(np.int32), offsets_of(self.widths).astype(np.int32)
        return np.asarray(csr_matrix(entries, (len(self.rows), self.width + 1)).T @ vectors[self.rows])[:-1]

    def _rectangles(self, slots: int) -> Iterator[tuple[slice, slice]]:
        """Ranges of `rows` and of slots, each a rectangle of about `slots` slots."""
        widths, heights = np.unique(self.widths, return_counts=True)
        row = slot = 0
        for width, height in zip(widths.tolist(), heights.tolist(), strict=True):
            end = row + height
            while row < end:
                taken = min(max(1, slots // width), end - row)
                yield slice(row, row + taken), slice(slot, slot + taken * width)
                row, slot = row + taken, slot + taken * width

    def gather(self, vectors: np.ndarray) -> Iterator[tuple[np.ndarray, slice, np.ndarray]]:
        """Each rectangle's rows, its slots, and (rows, width, k) of the vectors. The next one overwrites that array."""
        table, is_copied = vectors.astype(F32, copy=False), len(vectors) * _USES_FOR_A_COPY <= len(self.columns)
        if is_copied or not table.flags.c_contiguous:
            table = aligned_zeros(len(vectors) + 1, vectors.shape[1])
            table[:-1] = vectors
        size, k = min(_TILE_SLOTS, _TILE_BYTES // table[0].nbytes), table.shape[1]
        room = aligned_zeros(max(min(size, len(self.columns)), self.widths.max(initial=0)), k)
        for rows, slots in self._rectangles(size):
            gathered = table.take(self.columns[slots], 0, room[: slots.stop - slots.start], "clip")
            if not is_copied:
                gathered[self.columns[slots] == self.width] = 0
            yield self.rows[rows], slots, gathered.reshape(rows.stop - rows.start, -1, k)
