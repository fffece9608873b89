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
_WIDTH_BITS = 4  # widths keep this many leading bits, so padding stays under an eighth


@dataclass(frozen=True)
class Tiles:
    rows: np.ndarray  # the rows that have ratings, narrowest first
    widths: np.ndarray  # their padded lengths
    columns: np.ndarray  # for each slot
    values: np.ndarray  # for each slot

    @classmethod
    def pack(cls, ratings: csr_matrix) -> "Tiles":
        counts = np.diff(ratings.indptr)
        grain = 1 << np.maximum(np.frexp(counts)[1] - _WIDTH_BITS, 0)
        widths = -(-counts // grain) * grain
        rows = np.argsort(widths, kind="stable")[np.count_nonzero(counts == 0) :]
        starts = offsets_of(widths[rows])
        shift = np.zeros(len(counts), np.int64)
        shift[rows] = starts[:-1] - ratings.indptr[rows]
        slots = np.repeat(shift, counts) + np.arange(ratings.nnz)
        columns = np.full(starts[-1], ratings.shape[1], np.min_scalar_type(ratings.shape[1]))
        values = np.zeros(starts[-1], F32)
        columns[slots], values[slots] = ratings.indices, ratings.data
        return cls(rows.astype(np.int32), widths[rows].astype(np.int32), columns, values)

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

    def gather(self, table: np.ndarray) -> Iterator[tuple[np.ndarray, slice, np.ndarray]]:
        """Each rectangle's rows, its slots, and (rows, width, k) of the table. The next one overwrites that array."""
        size, k = min(_TILE_SLOTS, _TILE_BYTES // table[0].nbytes), table.shape[1]
        room = aligned_zeros(max(min(size, len(self.columns)), self.widths.max(initial=0)), k)
        for rows, slots in self._rectangles(size):
            gathered = table.take(self.columns[slots], 0, room[: slots.stop - slots.start], "clip")
            yield self.rows[rows], slots, gathered.reshape(rows.stop - rows.start, -1, k)
