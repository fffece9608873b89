"""Implicit-feedback ALS (Hu, Koren and Volinsky, 2008). Its state is x.

It minimises ½ Σ over all pairs c (p − θ·x)² + λ/2 (Σ‖θ‖² + Σ‖x‖²), where p is 1 for an interaction and otherwise 0,
and c is 1 + α × the interaction's strength.
"""

from dataclasses import dataclass

import numpy as np

from recsys_spark.components.sweeps import Objective, PackedBlock, Solver
from recsys_spark.config.settings import Settings
from recsys_spark.data.dataset import Dataset, Statistics
from recsys_spark.data.history import UserFactors
from recsys_spark.kernels.arrays import F32, gram, principal_axes
from recsys_spark.kernels.hashing import hash_text, random_vectors
from recsys_spark.kernels.item_steps import diagonal_step
from recsys_spark.kernels.solve import Descent, Penalty, Ridge, solve_rows

SWEEPS, USUAL_PENALTY = 6, 20.0
_START_SIZE = 0.05


@dataclass(frozen=True)
class ImplicitSums:
    errors: float  # the interactions' and the users' penalty's part of twice the cost
    gram: np.ndarray  # Σ θθᵀ over all users
    weighted_gram: np.ndarray | None = None  # Σ (c − 1) θθᵀ over all interactions
    weights: np.ndarray | None = None  # Σ (c − 1), for each item
    downhill: np.ndarray | None = None  # Σ over its interactions, for each item


@dataclass(frozen=True)
class ImplicitSolver(Solver[ImplicitSums]):
    """It works along the principal axes of XᵀX, where the part that all pairs add is diagonal."""

    stats: Statistics
    confidence: float  # α
    vectors: np.ndarray  # x along the axes
    axes: np.ndarray
    energy: np.ndarray  # the diagonal of XᵀX
    ridge: Ridge
    rated_energy: np.ndarray  # the mean of x² over all interactions
    steps: int
    shared: np.ndarray | None  # 1 for the items that have several users

    def solve(self, block: PackedBlock, *, for_items: bool) -> tuple[UserFactors, ImplicitSums]:
        tiles = block.tiles
        # Every pair already counts once, with target 0, through the diagonal; an interaction adds the difference.
        weight = F32(self.confidence) * self.stats.strength(tiles.values) * tiles.is_real()
        target = np.divide(1 + weight, weight, out=np.zeros_like(weight), where=weight > 1e-6)
        user_weights = tiles.sum_by_row(weight)
        diagonal = self.energy + self.ridge.of_rows(tiles.counts)
        penalty = Penalty(diagonal, user_weights[:, None] * self.rated_energy + diagonal)
        solution = solve_rows(tiles, self.vectors, target, weight, penalty, Descent(self.steps))
        theta = solution.rows @ self.axes.T
        errors = solution.squares - float(target.sum(dtype=np.float64))  # by which those squares overstate the cost
        errors += self.ridge.cost(theta, tiles.counts)
        if for_items:
            item_weights = np.bincount(tiles.columns, weight, tiles.width + 1)[:-1].astype(F32)
            downhill = tiles.sum_by_column(theta, solution.errors)
            sums = ImplicitSums(errors, gram(theta), gram(theta, user_weights), item_weights, downhill)
            return UserFactors.without_bias(theta), sums
        sums = ImplicitSums(errors, gram(theta))
        if self.shared is not None:  # the vector of a user who shares no item is only what is left of the random start
            theta[tiles.sum_by_row(tiles.by_slot(self.shared)) == 0] = 0
        return UserFactors.without_bias(theta), sums


@dataclass(frozen=True)
class ImplicitAls(Objective[np.ndarray, ImplicitSums]):
    data: Dataset
    confidence: float
    ridge: Ridge

    def solver(self, state: np.ndarray, steps: int) -> ImplicitSolver:
        counts, (energy, axes) = self.data.catalog.counts, principal_axes(gram(state))
        vectors = state @ axes
        rated_energy = (counts / counts.sum()).astype(F32) @ np.square(vectors)
        shared = (counts > 1).astype(F32)
        return ImplicitSolver(
            self.data.stats, self.confidence, vectors, axes, energy, self.ridge, rated_energy, steps, shared
        )

    def cost(self, state: np.ndarray, sums: ImplicitSums) -> float:
        item_gram = gram(state.astype(np.float64))
        all_pairs = np.vdot(item_gram, sums.gram)
        return float(sums.errors + all_pairs + self.ridge.cost(state, self.data.catalog.counts)) / 2

    def step(self, state: np.ndarray, sums: ImplicitSums) -> np.ndarray:
        assert sums.weighted_gram is not None and sums.weights is not None and sums.downhill is not None
        energy, axes = principal_axes(sums.gram)
        diagonal = energy + self.ridge.of_rows(self.data.catalog.counts)
        downhill = sums.downhill @ axes - state @ axes * diagonal
        # An interaction of the usual strength has the weight α, and counts as one rating.
        counts = sums.weights / F32(self.confidence)
        rated_energy = (np.diag(axes.T @ sums.weighted_gram @ axes) / counts.sum()).astype(F32)
        return np.asarray(state + diagonal_step(downhill, counts, rated_energy, diagonal) @ axes.T)


def random_start(data: Dataset, settings: Settings) -> np.ndarray:
    factors = random_vectors(hash_text(data.catalog.ids), settings.model.rank, settings.seed) * F32(_START_SIZE)
    factors[data.catalog.counts == 0] = 0
    return np.asarray(factors)
