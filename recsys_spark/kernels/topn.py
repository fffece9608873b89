"""Exact top-N. Ties go to the lower column; −inf marks a column that cannot be chosen."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_matrix

from recsys_spark.kernels.arrays import (
    F32,
    batches,
    flip_negatives,
    offsets_of,
    row_dots,
    row_of_entry,
    slices,
    split_by,
    take_rows,
    with_data,
)
from recsys_spark.kernels.ranking import contains

NONE = -1
_QUERIES, _FIRST_SLAB, _SLAB, _BANDS = 512, 2048, 4096, 16
_FEW_SCORES = 12_000  # which take less time to sort than to sift
_LEAST_DEPTH, _LOWEST = 3, np.finfo(F32).min


class Ranked(NamedTuple):
    """The best columns of each row, best first. A short row ends in columns of NONE with scores of −inf."""

    columns: np.ndarray  # (rows, n) int32
    scores: np.ndarray  # (rows, n) float32

    @classmethod
    def empty(cls, rows: int, n: int) -> "Ranked":
        return cls(np.full((rows, n), NONE, np.int32), np.full((rows, n), -np.inf, F32))

    def put(self, rows: np.ndarray | slice, other: "Ranked") -> None:
        self.columns[rows], self.scores[rows] = other


class Limits(NamedTuple):
    """What may be chosen."""

    allowed: np.ndarray  # for each column
    excluded: csr_matrix  # rows × columns
    only: csr_matrix | None = None  # each row's own columns to choose from; `Scorer.best` sees to these

    def for_rows(self, which: np.ndarray | slice) -> "Limits":
        return Limits(self.allowed, take_rows(self.excluded, which), None if self.only is None else self.only[which])

    def equals(self, other: "Limits") -> bool:
        """Entries in another order count as a difference."""
        ours, theirs = ((limits.allowed, limits.excluded.indptr, limits.excluded.indices) for limits in (self, other))
        return all(map(np.array_equal, ours, theirs))


def best_of(columns: np.ndarray, scores: np.ndarray, n: int) -> Ranked:
    """Sort candidates (rows, m) by falling score, then by column, and keep n."""
    # One int64 holds both sort keys.
    keys = flip_negatives((F32(0) - scores).view(np.int32)).astype(np.int64) << 32 | columns.astype(np.uint32)
    if keys.shape[1] > 4 * n:
        keys.partition(n - 1, axis=1)
        keys = keys[:, :n]
    keys = np.sort(keys, axis=1)[:, :n]
    best = Ranked.empty(len(keys), n)
    best.scores[:, : keys.shape[1]] = F32(0) - flip_negatives((keys >> 32).astype(np.int32)).view(F32)
    best.columns[:, : keys.shape[1]] = keys.astype(np.int32)
    best.columns[best.scores == -np.inf] = NONE
    return best


def merge(first: Ranked, second: Ranked) -> Ranked:
    """The best of two rankings that share no column, as long as the first."""
    columns, scores = (np.hstack(pair) for pair in zip(first, second, strict=True))
    return best_of(columns, scores, first.columns.shape[1])


def top_n(scores: np.ndarray, n: int, labels: np.ndarray | None = None, floor: float = -np.inf) -> Ranked:
    """The n best of each row of (rows, width), from the floor up, where column c stands for labels[c]."""
    rows, width = scores.shape
    labels = np.arange(width, dtype=np.int32) if labels is None else labels
    if scores.size <= _FEW_SCORES or _depth(width, n) < _LEAST_DEPTH:
        return best_of(labels, np.where(scores >= floor, scores, F32(-np.inf)), n)
    row, column = contenders(scores, n, np.full(rows, floor, F32))
    return best_entries(row, labels[column], scores[row, column], rows, n)


def _depth(width: Any, n: int) -> Any:
    """The size of a group, at which looking through the groups' maxima and through the best groups costs least."""
    return np.maximum(np.sqrt(width / n) * 0.7, 1).astype(int)


def contenders(scores: np.ndarray, n: int, floor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of a few scores, among which are each row's n best from its floor up.

    The columns are dealt into groups. Only the n groups with the highest maxima can hold a winner.
    """
    (rows, width), depth = scores.shape, _depth(scores.shape[1], n)
    groups, bar = width // depth, np.maximum(floor, _LOWEST)[:, None]
    maxima = scores[:, : depth * groups].reshape(rows, depth, groups).max(axis=1)
    reached = maxima >= bar
    if np.count_nonzero(reached) > n * rows:
        bar = np.maximum(np.partition(maxima, groups - n, axis=1)[:, groups - n, None], bar)
        reached = maxima >= bar
    row, group = np.divmod(np.flatnonzero(reached), groups)
    places = (row * width + group)[:, None] + groups * np.arange(depth)
    rest_row, rest = np.nonzero(scores[:, depth * groups :] >= bar)  # the last few columns are in no group
    found = np.r_[places[scores.take(places) >= bar[row]], rest_row * width + rest + depth * groups]
    return np.divmod(found, width)


def largest_by_row(matrix: csr_matrix, n: int, usable: np.ndarray | None = None) -> Ranked:
    """The n best entries of each row, or of the `usable` ones. As in `contenders`, but a group is a run of entries."""
    scores = (matrix.data if usable is None else np.where(usable, matrix.data, -np.inf)).astype(F32, copy=False)
    if matrix.shape[0] == 1:
        return best_of(matrix.indices, scores[None], n)
    counts = np.diff(matrix.indptr)
    depths = _depth(counts, n)
    groups = -(-counts // depths) * (depths > 1)  # a short row needs no bar
    row = np.repeat(np.arange(len(counts)), groups)
    place = np.arange(len(row)) - offsets_of(groups)[row]
    starts = matrix.indptr[row] + place * depths[row]
    ends = np.minimum(starts + depths[row], matrix.indptr[row + 1])
    maxima = np.maximum.reduceat(np.append(scores, _LOWEST), np.column_stack([starts, ends]).ravel())[::2]
    long, bar = np.flatnonzero(groups), np.full(len(counts), _LOWEST)
    bar[long] = np.maximum(best_entries(np.searchsorted(long, row), place, maxima, len(long), n).scores[:, -1], _LOWEST)
    found = np.flatnonzero(scores >= np.repeat(bar, counts))
    row = np.repeat(np.arange(len(counts)), np.diff(np.searchsorted(found, matrix.indptr)))
    return best_entries(row, matrix.indices[found], scores[found], len(counts), n)


def best_entries(row: np.ndarray, column: np.ndarray, score: np.ndarray, rows: int, n: int) -> Ranked:
    """The n best in each row, from loose (row, column, score) entries."""
    order = np.argsort(row, kind="stable")
    counts = np.bincount(row, minlength=rows)
    starts = np.cumsum(counts) - counts
    best = Ranked.empty(rows, n)
    size_class = np.frexp(counts)[1]  # rows of similar length share a rectangle
    for power in np.unique(size_class[counts > 0]):
        chosen = np.flatnonzero(size_class == power)
        place = np.arange(counts[chosen].max())
        real = place < counts[chosen, None]
        at = order[np.where(real, starts[chosen, None] + place, 0)]
        best.put(chosen, best_of(column[at], np.where(real, score[at], -np.inf).astype(F32), n))
    return best


def strike_out(scores: np.ndarray, excluded: csr_matrix) -> np.ndarray:
    scores[row_of_entry(excluded), excluded.indices] = -np.inf
    return scores


def best_positive(scores: csr_matrix | np.ndarray, n: int, limits: Limits) -> Ranked:
    """Each row's n best scores above 0, within the limits. Dense scores are overwritten."""
    if not isinstance(scores, np.ndarray):
        return best_of_entries(scores, scores.data > 0, n, limits)
    scores[:, np.flatnonzero(~limits.allowed)] = 0
    return top_n(strike_out(scores, limits.excluded), n, floor=float(np.finfo(F32).tiny))


def best_of_entries(scores: csr_matrix, wanted: np.ndarray, n: int, limits: Limits) -> Ranked:
    """`wanted` has a flag for each stored entry."""
    usable = wanted & limits.allowed[scores.indices]
    usable &= ~contains(limits.excluded, row_of_entry(scores), scores.indices)
    return largest_by_row(scores, n, usable)


def best_in_order(order: np.ndarray, values: np.ndarray, n: int, excluded: csr_matrix) -> Ranked:
    """For one ranking that all rows share. `order` has the columns that may be chosen, by falling value."""
    best = Ranked.empty(excluded.shape[0], n)
    # No row can need more of the ranking than n columns and its own exclusions.
    depths = n + np.diff(excluded.indptr)
    for power in np.unique(size_class := np.frexp(depths)[1]):
        rows = np.flatnonzero(size_class == power)
        top = order[: depths[rows].max()]
        struck = take_rows(excluded, rows)[:, top]
        for batch in batches(len(rows), len(top)):
            scores = np.tile(values[top].astype(F32), (len(rows[batch]), 1))
            best.put(rows[batch], top_n(strike_out(scores, take_rows(struck, batch)), n, top))
    return best


class ProductSearch:
    """Finds the keys with the highest query·key + offset, exactly.

    Keys are searched in slabs, most promising first. A slab's keys fall into bands by length, and a query skips the
    slab if in every band ‖query‖·max‖key‖ + max offset + max bonus is below its n-th best so far.
    """

    def __init__(self, keys: np.ndarray, offsets: np.ndarray, allowed: np.ndarray, query_length: float = 1.0) -> None:
        lengths = np.sqrt(row_dots(keys, keys))
        usable = np.flatnonzero(allowed).astype(np.int32)
        self._order = usable[np.argsort(-(query_length * lengths + offsets)[usable], kind="stable")]
        self._place = np.full(len(keys), len(usable), np.int32)  # a key that is not allowed lies past every slab
        self._place[self._order] = np.arange(len(usable))
        self._slabs, start = [], 0
        while start < len(usable):
            members = self._order[start : start + min(max(start, _FIRST_SLAB), _SLAB)]
            joined = np.vstack([keys[members].T, offsets[members]]).astype(F32, order="C")
            by_length = members[np.argsort(lengths[members])]
            bands = np.arange(0, len(members), -(-len(members) // _BANDS))
            longest, highest = (np.maximum.reduceat(values[by_length], bands) for values in (lengths, offsets))
            self._slabs.append((start, members, joined, longest, highest))
            start += len(members)
        ends = [first + len(members) for first, members, *_ in self._slabs]
        self._slab_of_key = np.searchsorted(ends, self._place, side="right")

    def best(self, queries: np.ndarray, n: int, excluded: csr_matrix, bonus: csr_matrix | None = None) -> Ranked:
        """`bonus` is added to the scores. Like `excluded`, it is queries × keys."""
        best, changes = Ranked.empty(len(queries), n), with_data(excluded, np.full(excluded.nnz, -np.inf, F32))
        changes = changes if bonus is None else changes + bonus
        for batch in slices(len(queries), _QUERIES):
            best.put(batch, self._search(queries[batch], n, changes[batch]))
        return best

    def _search(self, queries: np.ndarray, n: int, changes: csr_matrix) -> Ranked:
        best = Ranked.empty(len(queries), n)
        lengths = np.sqrt(row_dots(queries, queries))
        joined = np.column_stack([queries, np.ones(len(queries), F32)])
        changed_row, changed_place = row_of_entry(changes), self._place[changes.indices]
        by_slab = split_by(self._slab_of_key[changes.indices], len(self._slabs) + 1)
        for (start, members, keys, longest, highest), changed in zip(self._slabs, by_slab, strict=False):
            reach, gain = lengths[:, None] * longest, np.zeros(len(queries), F32)
            np.maximum.at(gain, changed_row[changed], changes.data[changed])
            rounding = 1e-5 * (reach + abs(highest) + gain[:, None])
            hopeful = (reach + highest + rounding).max(axis=1) + gain >= best.scores[:, -1]
            rows = np.flatnonzero(hopeful)
            if not len(rows):
                continue
            scores, changed = joined[rows] @ keys, changed[hopeful[changed_row[changed]]]
            row_starts = (np.cumsum(hopeful) - 1) * len(members) - start
            scores.ravel()[row_starts[changed_row[changed]] + changed_place[changed]] += changes.data[changed]
            row, column = contenders(scores, n, best.scores[rows, -1])
            found = best_entries(rows[row], members[column], scores[row, column], len(queries), n)
            best = merge(best, found) if start else found
        return best
