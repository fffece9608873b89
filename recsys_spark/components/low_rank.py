"""Item-to-item weights as a product of thin factors. Only the most rated items, the head, have any."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_matrix

from recsys_spark.data.dataset import Catalog
from recsys_spark.kernels.arrays import F32, offsets_of

_HEAD = 40_000  # items


def head_of(catalog: Catalog) -> np.ndarray:
    return np.sort(catalog.most_rated(_HEAD))


def as_rows(head: np.ndarray, vectors: np.ndarray, items: int) -> csr_matrix:
    """(items, rank), with empty rows outside the head, which must be in rising order."""
    rank = vectors.shape[1]
    counts = np.zeros(items, np.int64)
    counts[head] = rank
    columns = np.tile(np.arange(rank, dtype=np.int32), len(head))
    return csr_matrix((vectors.astype(F32).ravel(), columns, offsets_of(counts)), (items, rank))


@dataclass(frozen=True)
class HeadVectors:
    vectors: np.ndarray  # the last is zero, and stands for every item outside the head
    places: np.ndarray  # of each item in `vectors`

    @classmethod
    def of(cls, rows: csr_matrix) -> Self:
        """From what `as_rows` made."""
        in_head = np.diff(rows.indptr) > 0
        vectors = np.vstack([rows.data.reshape(-1, rows.shape[1]), np.zeros(rows.shape[1], F32)])
        return cls(vectors, np.where(in_head, np.cumsum(in_head) - 1, len(vectors) - 1).astype(np.int32))

    def __getitem__(self, items: np.ndarray) -> np.ndarray:
        return np.asarray(self.vectors.take(self.places[items], axis=0))
