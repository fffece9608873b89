"""How far an item moves, from sums over its users alone. Each function returns the step, (items, k).

An item's true curvature is Σ θθᵀ over its own users, which would be k × k numbers to send for each item. These take
its users to be a random draw from all users. The smaller the draw, the more it can differ, so the step is damped.
"""

import numpy as np

from recsys_spark.kernels.arrays import F32, row_dots

_CONJUGATE_STEPS = 6


def diagonal_step(gradient: np.ndarray, counts: np.ndarray, energy: np.ndarray, diagonal: np.ndarray) -> np.ndarray:
    """gradient / D / (1 + Σ e/D), with D = count · e + diagonal. All is along axes on which θθᵀ has the mean e."""
    curvature = counts[:, None].astype(F32) * energy + diagonal
    return np.asarray(gradient / curvature / (1 + (energy / curvature).sum(axis=1, keepdims=True)))


def steepest_step(gradient: np.ndarray, counts: np.ndarray, energy: np.ndarray, diagonal: np.ndarray) -> np.ndarray:
    """Along the gradient itself, as far as the curvature of `diagonal_step` would have the cost fall."""
    curvature = counts[:, None].astype(F32) * energy + diagonal
    damping = 1 + (energy / curvature).sum(axis=1)
    length = row_dots(gradient, gradient) / (row_dots(gradient, curvature * gradient) * damping + F32(1e-30))
    return np.asarray(gradient * length[:, None])


def correlated_step(
    gradient: np.ndarray, counts: np.ndarray, squares: np.ndarray, correlation: np.ndarray, diagonal: np.ndarray
) -> np.ndarray:
    """Solves ((1 + κ) S C S + diag(d)) Δ = gradient, where S² is the item's own Σ θ² and κ = Σ(S² / (S² + d)) / count.

    Only the ratings' part is damped: an item that its prior determines goes all the way.
    """
    damping = 1 + (squares / (squares + diagonal)).sum(axis=1) / np.maximum(counts, 1).astype(F32)
    roots = np.sqrt(squares * damping[:, None])
    scale = np.square(roots) + diagonal
    step, remainder = np.zeros_like(gradient), gradient.copy()
    direction = remainder / scale
    size = row_dots(remainder, direction)
    for _ in range(_CONJUGATE_STEPS):
        change = (direction * roots) @ correlation * roots + diagonal * direction
        length = (size / (row_dots(direction, change) + F32(1e-30)))[:, None]
        step += length * direction
        remainder -= length * change
        scaled = remainder / scale
        previous, size = size, row_dots(remainder, scaled)
        direction = scaled + (size / (previous + F32(1e-30)))[:, None] * direction
    return step
