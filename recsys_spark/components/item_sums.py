"""Sparse items × items counts, summed over all users. Each block adds up some rows, and cuts them short."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse
from scipy.sparse import csr_matrix

from recsys_spark.blocks.base import Blocks
from recsys_spark.components.model import FittedModel
from recsys_spark.data.history import UserBlock
from recsys_spark.kernels.arrays import F32, in_batches, row_of_entry, split_by, with_data
from recsys_spark.kernels.pairs import as_matrix
from recsys_spark.kernels.topn import largest_by_row

_ENTRIES_AT_ONCE = 10_000_000
_SHRINK = 5.0
_BYTES_OF_A_ROW = 500  # with the 60 entries or so that a large catalogue keeps


@dataclass(frozen=True)
class ItemRows:
    """Some rows of an items × items matrix."""

    items: np.ndarray  # rising
    rows: csr_matrix

    def take(self, which: np.ndarray | slice) -> "ItemRows":
        return ItemRows(self.items[which], self.rows[which])


Count = Callable[[UserBlock], Iterable[ItemRows]]  # between them, the batches must have every row
Finish = Callable[[ItemRows], csr_matrix]  # what is kept of summed rows


def summed_rows(model: FittedModel, count: Count, finish: Finish) -> csr_matrix:
    by_item = model.users.exchange(partial(_counted_by_item, count, model.users.runtime.blocks))
    return assembled(by_item.map(partial(_finished, finish)), len(model.data.catalog))


def assembled(blocks: Blocks[list[ItemRows]], items: int) -> csr_matrix:
    """The whole matrix on the driver. The caller bounds each row's entries."""
    parts = [part for block in blocks.collect(items * _BYTES_OF_A_ROW // blocks.runtime.blocks) for part in block]
    order = np.argsort(np.concatenate([part.items for part in parts]))
    return sparse.vstack([part.rows for part in parts], format="csr")[order]


def _counted_by_item(count: Count, blocks: int, block: UserBlock) -> Iterator[tuple[int, ItemRows]]:
    for batch in count(block):
        for to, chosen in enumerate(split_by(batch.items % blocks, blocks)):
            if len(chosen):
                yield to, batch.take(chosen)


def _finished(finish: Finish, parts: list[ItemRows]) -> list[ItemRows]:
    if not parts:
        return []
    items = np.flatnonzero(np.bincount(np.concatenate([part.items for part in parts])))
    entries = sum(part.rows.nnz for part in parts)
    at_once, finished = max(1, len(items) * _ENTRIES_AT_ONCE // max(entries, 1)), []
    for group in in_batches(items, at_once):
        pieces = [part.take(slice(*np.searchsorted(part.items, [group[0], group[-1] + 1]))) for part in parts]
        place = np.searchsorted(group, np.concatenate([piece.items for piece in pieces]))
        adder = csr_matrix((np.ones(len(place), F32), (place, np.arange(len(place)))))
        total = adder @ sparse.vstack([piece.rows for piece in pieces], format="csr")
        finished.append(ItemRows(group, finish(ItemRows(group, total))))
    return finished


def shrunk_similarity(counts: np.ndarray, source_share: float, kept: int, together: ItemRows) -> csr_matrix:
    """together / (count(from)^s · count(to)^(1−s) + shrink), for each item's strongest links. s = ½ is the cosine."""
    source, target = together.items[row_of_entry(together.rows)], together.rows.indices
    usual = (counts**source_share).astype(F32)[source] * (counts ** (1 - source_share)).astype(F32)[target]
    # Rounded, so that the order in which blocks were added cannot decide between equal links.
    similarity = with_data(together.rows, together.rows.data.round(3) / (usual + F32(_SHRINK)))
    return as_matrix(largest_by_row(similarity, kept, source != target), len(counts))
