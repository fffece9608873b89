"""Each item's number of ratings and their sum, while items are still known by their ids."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from recsys_spark.data import ids
from recsys_spark.kernels.arrays import split_by


@dataclass(frozen=True)
class ItemTotals:
    item_ids: pa.Array
    counts: np.ndarray
    sums: np.ndarray

    @classmethod
    def of(cls, item_ids: pa.Array, places: np.ndarray, ratings: np.ndarray) -> Self:
        return cls(item_ids, np.bincount(places, None, len(item_ids)), np.bincount(places, ratings, len(item_ids)))

    @classmethod
    def added(cls, parts: list["ItemTotals"]) -> Self:
        item_ids, moves = ids.unite([part.item_ids for part in parts])
        counts, sums = np.zeros(len(item_ids), np.int64), np.zeros(len(item_ids))
        for part, move in zip(parts, moves, strict=True):
            counts[move] += part.counts
            sums[move] += part.sums
        return cls(item_ids, counts, sums)

    def by_block(self, blocks: int) -> Iterator[tuple[int, "ItemTotals"]]:
        for block, rows in enumerate(split_by(ids.block_of(self.item_ids, blocks), blocks)):
            yield block, ItemTotals(self.item_ids.take(rows), self.counts[rows], self.sums[rows])
