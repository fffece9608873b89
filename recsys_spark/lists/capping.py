"""`rules.max_per_category`: which items a list still has room for, and filling it with those."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix

from recsys_spark.kernels.arrays import batches, keep_entries
from recsys_spark.kernels.lazy import lazy
from recsys_spark.kernels.pairs import marks_of
from recsys_spark.kernels.topn import NONE, Limits
from recsys_spark.methods.scoring import Scorer, TopN, source_code

_CELLS_AT_ONCE = 1 << 19


@dataclass(frozen=True)
class CategoryCap:
    """Items with the very same categories are of one *kind*. There are far fewer kinds than items."""

    members: csr_matrix  # items × categories
    most: int

    @lazy
    def _kinds(self) -> tuple[np.ndarray, csr_matrix]:
        """Each item's kind, and categories × kinds."""
        checksums = self.members @ np.random.default_rng(0).random(self.members.shape[1])
        _, first, kind = np.unique(checksums, return_index=True, return_inverse=True)
        return kind, self.members[first].T.tocsr()

    def _open_kinds(self, items: np.ndarray) -> np.ndarray:
        """(lists, kinds): whether a list may take another item of the kind."""
        counts = marks_of(items, self.members.shape[0]) @ self.members
        is_open = (keep_entries(counts, counts.data >= self.most) @ self._kinds[1]).toarray() == 0
        return np.asarray(is_open & (items[:, -1:] == NONE))

    def has_room(self, items: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        """For each list, whether it could take any allowed item."""
        kind, kinds = self._kinds
        offered = np.bincount(kind[allowed], minlength=kinds.shape[1]) > 0
        found = [self._open_kinds(items[batch])[:, offered].any(axis=1) for batch in batches(len(items), len(offered))]
        return np.concatenate([np.empty(0, bool), *found])

    def filled(self, top: TopN, limits: Limits, fallback: Scorer) -> TopN:
        """With the fallback's best items that fit, for as long as any does."""
        values = fallback.for_newcomers()
        assert values is not None
        order = np.flatnonzero(limits.allowed & (True if limits.only is None else limits.only.getnnz(axis=0) > 0))
        order, was_empty = order[np.argsort(-values[order], kind="stable")], top.items == NONE
        for batch in batches(len(top.items), self._kinds[1].shape[1]):
            self._fill(top.items[batch], limits.for_rows(batch), order)
        added = was_empty & (top.items != NONE)
        ceiling = np.where(was_empty, np.inf, top.scores).min(axis=1, keepdims=True)
        top.scores[added], top.sources[added] = (
            np.minimum(values[top.items], ceiling)[added],
            source_code(fallback.source),
        )
        return top

    def _fill(self, items: np.ndarray, limits: Limits, order: np.ndarray) -> None:
        kind, is_open = self._kinds[0], self._open_kinds(items)
        excluded = limits.excluded + marks_of(items, len(kind))
        while len(order := order[np.take(is_open.any(axis=0), kind[order])]):
            rows = np.flatnonzero(is_open.any(axis=1))
            offered, order = np.split(order, [max(1, _CELLS_AT_ONCE // len(rows))])
            usable = excluded[rows][:, offered].toarray() == 0
            if limits.only is not None:
                usable &= limits.only[rows][:, offered].toarray() > 0
            while True:
                usable &= is_open[rows][:, kind[offered]]
                rows, usable = rows[usable.any(axis=1)], usable[usable.any(axis=1)]
                if not len(rows):
                    break
                first = usable.argmax(axis=1)
                items[rows, np.count_nonzero(items[rows] != NONE, axis=1)] = offered[first]
                usable[np.arange(len(rows)), first], is_open[rows] = False, self._open_kinds(items[rows])
