"""The half-step that every alternating model shares.

For each row it lowers   ½ Σ w (t − m·x)² + ½ Σ d x² − p·x,   that is, it solves (MᵀWM + diag(d)) x = MᵀWt + p,
where M holds the other side's vectors for the row's ratings.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from recsys_spark.kernels.arrays import F32, aligned_zeros, row_dots
from recsys_spark.kernels.tiles import Tiles

_TINY = F32(1e-30)
_SETTLED = F32(1e-10)  # of the first squared gradient

View = tuple[np.ndarray, np.ndarray | None]  # of some rows: their vectors, and values to sum over ratings
Tile = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray | None]  # rows (n), M (n, w, k), t (n, w), W (n, w)


@dataclass(frozen=True)
class Descent:
    steps: int
    conjugate: bool = True  # false takes plain gradient steps
    step_size: float | None = None  # by default each row takes the step that lowers its cost most


@dataclass(frozen=True)
class Moments:
    """Rows too long for one task, each summed up as [M t]ᵀW[M t]."""

    rows: np.ndarray
    grams: np.ndarray  # (n, k + 1, k + 1)
    totals: np.ndarray  # (n, m): their part of `Evidence.totals`

    def tile(self, basis: np.ndarray | None) -> Tile:
        """k + 1 made-up ratings for each row that have the same moments, and so the same solution and error."""
        energy, axes = np.linalg.eigh(self.grams)
        root = (axes * np.sqrt(np.maximum(energy, 0))[:, None, :]).transpose(0, 2, 1).astype(F32)
        vectors = root[:, :, :-1] if basis is None else root[:, :, :-1] @ basis
        return self.rows, vectors, root[:, :, -1], None


def moments_of(vectors: np.ndarray, target: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
    """[M t]ᵀW[M t] of one row's ratings."""
    joined = np.column_stack([vectors, target]).astype(np.float64)
    return joined.T @ (joined if weight is None else joined * weight[:, None])


@dataclass(frozen=True)
class Others:
    """The other side's rows, one for each column of the tiles and a last one of zeros for the padding."""

    vectors: np.ndarray  # (columns + 1, k), along the axes of `basis`
    summed: np.ndarray | None  # (columns + 1, m)
    basis: np.ndarray | None  # orthogonal

    @classmethod
    def joined(cls, count: int, views: Iterable[View], basis: np.ndarray | None = None) -> "Others":
        """From one or more runs of rows. Each is copied once, to its place, so memory holds a single table."""
        views = iter(views)
        first, start = next(views), 0
        table = aligned_zeros(count + 1, first[0].shape[1])
        sums = None if first[1] is None else np.zeros((count + 1, first[1].shape[1]), F32)
        for vectors, summed in chain([first], views):
            place = slice(start, start := start + len(vectors))
            table[place] = vectors if basis is None else vectors @ basis
            if sums is not None:
                sums[place] = summed
        return cls(table, sums, basis)


@dataclass(frozen=True)
class Evidence:
    """What a block of rows has rated: the other side's vectors, with a target and a weight for each slot."""

    tiles: Tiles
    counts: np.ndarray  # ratings in each row, empty and long rows included
    others: Others
    target: np.ndarray
    weight: np.ndarray | None = None
    long_rows: Moments | None = None

    def totals(self) -> np.ndarray:
        """(rows, m): the sum of the others' `summed` over each row's ratings."""
        assert self.others.summed is not None
        totals = np.zeros((len(self.counts), self.others.summed.shape[1]), F32)
        for rows, _, summed in self.tiles.gather(self.others.summed):
            totals[rows] = np.ones(summed.shape[1], F32) @ summed
        if self.long_rows:
            totals[self.long_rows.rows] = self.long_rows.totals
        return totals

    def solve(
        self,
        start: np.ndarray,
        *,
        diagonal: np.ndarray,
        scale: np.ndarray,
        descent: Descent,
        pull: np.ndarray | None = None,
    ) -> tuple[np.ndarray, float]:
        """Descend from `start` (rows, k). Returns the new rows and Σ w (t − m·x)².

        `scale` is the preconditioner: an estimate of the diagonal of MᵀWM + diag(d). Where the others have a basis,
        `diagonal`, `scale` and `pull` are given along its axes.
        """
        basis = self.others.basis
        solution = start.astype(F32) if basis is None else start @ basis
        diagonal, scale = (np.broadcast_to(values, start.shape) for values in (diagonal, scale))
        unrated = self.counts == 0
        solution[unrated] = 0 if pull is None else pull[unrated] / diagonal[unrated]
        error = 0.0
        for rows, vectors, target, weight in self._gathered():
            prior = diagonal[rows], None if pull is None else pull[rows]
            solution[rows], residual = _descend(solution[rows], vectors, target, weight, prior, scale[rows], descent)
            error += float(np.vdot(residual, residual if weight is None else residual * weight))
        return (solution if basis is None else solution @ basis.T), error

    def _gathered(self) -> Iterator[Tile]:
        for rows, slots, vectors in self.tiles.gather(self.others.vectors):
            weight = None if self.weight is None else self.weight[slots].reshape(len(rows), -1)
            yield rows, vectors, self.target[slots].reshape(len(rows), -1), weight
        if self.long_rows:
            yield self.long_rows.tile(self.others.basis)


def _descend(
    x: np.ndarray,
    vectors: np.ndarray,
    target: np.ndarray,
    weight: np.ndarray | None,
    prior: tuple[np.ndarray, np.ndarray | None],
    scale: np.ndarray,
    descent: Descent,
) -> tuple[np.ndarray, np.ndarray]:
    """Preconditioned conjugate gradients on one tile, in 1 + 2·steps passes over its vectors."""
    diagonal, pull = prior
    residual = target - (vectors @ x[:, :, None])[:, :, 0]
    direction = previous = None
    for number in range(descent.steps):
        downhill = ((residual if weight is None else residual * weight)[:, None, :] @ vectors)[:, 0]
        downhill -= diagonal * x
        if pull is not None:
            downhill += pull
        scaled = downhill / scale
        slope = size = row_dots(downhill, scaled)
        if number == 0:
            settled = size * _SETTLED
        elif number > 2 and (size <= settled).all():
            break
        if descent.conjugate and direction is not None and previous is not None:
            scaled += (size / (previous + _TINY))[:, None] * direction
            slope = row_dots(downhill, scaled)  # equal to `size` but for rounding, under which only this descends
        direction, previous = scaled, size
        change = (vectors @ direction[:, :, None])[:, :, 0]
        curvature = row_dots(change, change if weight is None else change * weight)
        curvature += row_dots(direction, diagonal * direction)
        step = (slope / (curvature + _TINY))[:, None] if descent.step_size is None else F32(descent.step_size)
        x += step * direction
        residual -= step * change
    return x, residual
