"""Solving users against fixed item vectors, which every factor model shares.

For each user it lowers   ½ Σ w (t − m·x)² + ½ Σ d x² − p·x,   that is, it solves (MᵀWM + diag(d)) x = MᵀWt + p,
where M holds the vectors of the user's items.
"""

from dataclasses import dataclass

import numpy as np

from recsys_spark.kernels.arrays import F32, row_dots
from recsys_spark.kernels.tiles import Tiles

_TINY = F32(1e-30)
_SETTLED, _SETTLED_BY_PLAIN_STEPS = F32(1e-10), F32(1e-6)  # of the first squared gradient


@dataclass(frozen=True)
class Descent:
    steps: int
    conjugate: bool = True  # false takes plain gradient steps
    step_size: float | None = None  # by default each row takes the step that lowers its cost most


@dataclass(frozen=True)
class Penalty:
    """Each is (rows, k), or broadcasts to that."""

    diagonal: np.ndarray  # d
    scale: np.ndarray  # the preconditioner: an estimate of the diagonal of MᵀWM + diag(d)
    pull: np.ndarray | None = None  # p


@dataclass(frozen=True)
class Ridge:
    """λ‖x‖² for each row or, as in MLlib, for each of the row's ratings."""

    strength: float
    per_rating: bool = False

    def of_rows(self, counts: np.ndarray) -> np.ndarray:
        """It broadcasts to (rows, k)."""
        return np.asarray(self.strength * np.maximum(counts, 1)[:, None] if self.per_rating else self.strength, F32)

    def cost(self, rows: np.ndarray, counts: np.ndarray) -> float:
        squares = np.square(rows).sum(axis=1, dtype=np.float64)
        return self.strength * float(squares @ counts if self.per_rating else squares.sum())


@dataclass(frozen=True)
class Solution:
    rows: np.ndarray  # (rows, k)
    errors: np.ndarray  # w (t − m·x), for each slot
    squares: float  # Σ w (t − m·x)²


def solve_rows(
    tiles: Tiles,
    vectors: np.ndarray,
    target: np.ndarray,
    weight: np.ndarray | None,
    penalty: Penalty,
    descent: Descent,
    start: np.ndarray | None = None,
) -> Solution:
    """`vectors` is (columns, k). `target` and `weight` have a value for each slot, which is 0 for the padding.

    Rows start from `start`, or from zero. One without ratings stays there.
    """
    shape = len(tiles.counts), vectors.shape[1]
    solved = np.zeros(shape, F32) if start is None else start.astype(F32)
    diagonal, scale = np.broadcast_to(penalty.diagonal, shape), np.broadcast_to(penalty.scale, shape)
    errors, squares = np.empty(len(target), F32), 0.0
    for rows, slots, gathered in tiles.gather(vectors):
        x, residual = solved[rows], target[slots].reshape(len(rows), -1).copy()
        if start is not None:
            residual -= (gathered @ x[:, :, None])[:, :, 0]
        weights = None if weight is None else weight[slots].reshape(len(rows), -1)
        own = Penalty(diagonal[rows], scale[rows], None if penalty.pull is None else penalty.pull[rows])
        descend(x, residual, gathered, weights, own, descent)
        solved[rows], errors[slots] = x, (residual if weights is None else residual * weights).ravel()
        squares += float(row_dots(residual, errors[slots].reshape(residual.shape)).sum(dtype=np.float64))
    return Solution(solved, errors, squares)


def descend(
    x: np.ndarray,
    residual: np.ndarray,
    vectors: np.ndarray,
    weight: np.ndarray | None,
    penalty: Penalty,
    descent: Descent,
) -> None:
    """Preconditioned conjugate gradients on one tile (rows, width, k), in two passes over it for each step.

    Changes `x` and its `residual`, t − M x, in place.
    """
    direction = previous = None
    for number in range(descent.steps):
        downhill = ((residual if weight is None else residual * weight)[:, None, :] @ vectors)[:, 0]
        downhill -= penalty.diagonal * x
        if penalty.pull is not None:
            downhill += penalty.pull
        scaled = downhill / penalty.scale
        slope = size = row_dots(downhill, scaled)
        if number == 0:
            settled = size * (_SETTLED if descent.conjugate else _SETTLED_BY_PLAIN_STEPS)
        elif number > 2 and (size <= settled).all():
            break
        if descent.conjugate and direction is not None and previous is not None:
            scaled += (size / (previous + _TINY))[:, None] * direction
            slope = row_dots(downhill, scaled)  # equal to `size` but for rounding, under which only this descends
        direction, previous = scaled, size
        change = (vectors @ direction[:, :, None])[:, :, 0]
        curvature = row_dots(change, change if weight is None else change * weight)
        curvature += row_dots(direction, penalty.diagonal * direction)
        step = (slope / (curvature + _TINY))[:, None] if descent.step_size is None else F32(descent.step_size)
        x += step * direction
        change *= step
        residual -= change
