"""Approximate search. The keys are sorted into regions around centres, and a query searches only the nearest few."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from scipy.sparse import csr_matrix

from recsys_spark.kernels.arrays import F32, batches, offsets_of, row_dots, split_by
from recsys_spark.kernels.ranking import contains
from recsys_spark.kernels.topn import Ranked, best_entries, best_of, contenders, merge, top_n

_ROUNDS = 6  # of k-means
_SAMPLE_PER_REGION = 40
_PROBE_STAGES = (0, 1, 4, 16, 64)  # what one stage finds is a floor for the next, which then has little to keep


def k_means(points: np.ndarray, count: int) -> np.ndarray:
    """(count, k) centres. It starts from the first points, so give them in a random order."""
    centres, numbers = points[:count], np.arange(len(points))
    for _ in range(_ROUNDS):
        region = nearest_centres(points, centres, 1)[:, 0]
        members = csr_matrix((np.ones(len(points), F32), (region, numbers)), (len(centres), len(points)))
        sizes = members.getnnz(axis=1)[:, None]
        centres = np.where(sizes > 0, members @ points / np.maximum(sizes, 1), centres).astype(F32)
    return centres


def nearest_centres(points: np.ndarray, centres: np.ndarray, n: int) -> np.ndarray:
    """(points, n), the nearest first."""
    found, offsets = np.empty((len(points), n), np.int32), row_dots(centres, centres) / F32(-2)
    for batch in batches(len(points), len(centres)):
        scores = points[batch] @ centres.T
        scores += offsets
        found[batch] = scores.argmax(axis=1)[:, None] if n == 1 else top_n(scores, n).columns
    return found


@dataclass(frozen=True)
class RegionSearch:
    """Finds the keys that are nearest to each query, by ‖query − key‖."""

    centres: np.ndarray
    starts: np.ndarray  # of each region in `keys`
    keys: np.ndarray  # each ends in −‖key‖²/2, so the nearest has the highest product with (query, 1)
    numbers: np.ndarray  # of the keys among all vectors
    probes: int = 1  # how many regions a query searches

    @classmethod
    def of(cls, vectors: np.ndarray, allowed: np.ndarray, n: int, seed: int) -> Self:
        """For searches of up to n."""
        rng = np.random.default_rng(seed)
        numbers = _without_spare_copies(vectors, np.flatnonzero(allowed).astype(np.int32), n + 1, rng)
        count = min(len(numbers), round(2 * len(numbers) ** 0.5))
        centres = k_means(vectors[rng.permutation(numbers)[: count * _SAMPLE_PER_REGION]], count)
        region = nearest_centres(vectors[numbers], centres, 1)[:, 0]
        numbers = numbers[np.argsort(region, kind="stable")]
        keys = np.column_stack([vectors[numbers], row_dots(vectors, vectors)[numbers] / F32(-2)])
        return cls(centres, offsets_of(np.bincount(region, minlength=count)), keys, numbers)

    def best(self, queries: np.ndarray, n: int, excluded: csr_matrix) -> Ranked:
        """Each query may exclude one key."""
        probed = nearest_centres(queries, self.centres, min(self.probes, len(self.centres)))
        best, joined = Ranked.empty(len(queries), n + 1), np.column_stack([queries, np.ones(len(queries), F32)])
        for first, end in pairwise([*_PROBE_STAGES, probed.shape[1]]):
            if first < min(end, probed.shape[1]):
                best = merge(best, self._better(joined, probed[:, first:end], best))
        is_excluded = contains(excluded, np.arange(len(queries))[:, None], best.columns)
        return best_of(best.columns, np.where(is_excluded, F32(-np.inf), best.scores), n)

    def _better(self, queries: np.ndarray, regions: np.ndarray, so_far: Ranked) -> Ranked:
        """The best keys in each query's `regions`, among those that beat its worst so far."""
        n, floor = so_far.columns.shape[1], np.nextafter(so_far.scores[:, -1], F32(np.inf))
        found = [(np.empty(0, np.intp), np.empty(0, np.int32), np.empty(0, F32))]
        for region, visits in enumerate(split_by(regions.ravel(), len(self.centres))):
            start, end = self.starts[region : region + 2]
            for batch in batches(len(visits) if end > start else 0, end - start):
                rows = visits[batch] // regions.shape[1]
                scores = queries.take(rows, axis=0) @ self.keys[start:end].T
                row, column = contenders(scores, n, floor[rows])
                found.append((rows[row], self.numbers[start + column], scores[row, column]))
        row, column, score = map(np.concatenate, zip(*found, strict=True))
        return best_entries(row, column, score, len(queries), n)


def _without_spare_copies(vectors: np.ndarray, numbers: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """Of equal vectors only the first few can be found, and all of them would crowd one region."""
    weights = rng.integers(1 << 32, size=vectors.shape[1], dtype=np.uint64) * np.uint64(2**31 + 1) | np.uint64(1)
    checksums = np.einsum("nk,k->n", np.ascontiguousarray(vectors[numbers], F32).view(np.uint32), weights)
    order = np.argsort(checksums, kind="stable")
    copy = np.arange(len(order)) - np.searchsorted(checksums[order], checksums[order])
    return np.sort(numbers[order[copy < most]])
