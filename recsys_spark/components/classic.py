"""The classic model: J = ½ Σ (θ·x − (y − μ))² + λ/2 Σ‖x‖² + λ/2 Σ‖θ‖², with a fixed λ. Its state is x.

With `model.like_mllib`, μ is 0 and each ‖·‖² is multiplied by its user's or item's number of ratings.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from recsys_spark.components.sweeps import Objective, PackedBlock, Solver
from recsys_spark.config.settings import Settings
from recsys_spark.data.dataset import Dataset
from recsys_spark.data.history import UserFactors
from recsys_spark.kernels.arrays import F32, gram, principal_axes
from recsys_spark.kernels.hashing import hash_text, random_vectors
from recsys_spark.kernels.item_steps import diagonal_step, steepest_step
from recsys_spark.kernels.solve import Descent, Penalty, Ridge, solve_rows

START_SIZE = 0.1
_PLAIN_STEPS_FOR_ONE = 8  # plain gradient steps in place of each conjugate one


@dataclass(frozen=True)
class ClassicSums:
    cost: float  # the errors' and the users' part of J
    gram: np.ndarray | None = None  # Σ θθᵀ over all ratings
    downhill: np.ndarray | None = None  # Σ error · θ, for each item


@dataclass(frozen=True)
class ClassicSolver(Solver[ClassicSums]):
    """It works along the principal axes of the rated items' vectors, where a user's MᵀM is close to diagonal."""

    vectors: np.ndarray  # x along the axes
    energy: np.ndarray
    axes: np.ndarray
    means: np.ndarray  # μ
    ridge: Ridge
    descent: Descent

    @classmethod
    def of(cls, factors: np.ndarray, counts: np.ndarray, means: np.ndarray, ridge: Ridge, descent: Descent) -> Self:
        energy, axes = principal_axes(gram(factors, counts) / counts.sum())
        return cls(factors @ axes, energy, axes, means.astype(F32), ridge, descent)

    def solve(self, block: PackedBlock, *, for_items: bool) -> tuple[UserFactors, ClassicSums]:
        tiles, penalty = block.tiles, self.ridge.of_rows(block.tiles.counts)
        scale = tiles.counts[:, None].astype(F32) * self.energy + penalty if self.descent.conjugate else np.ones(1, F32)
        target = tiles.values - tiles.by_slot(self.means)
        solution = solve_rows(tiles, self.vectors, target, None, Penalty(penalty, scale), self.descent)
        theta = solution.rows @ self.axes.T
        cost = (solution.squares + self.ridge.cost(theta, tiles.counts)) / 2
        if not for_items:
            return UserFactors.without_bias(theta), ClassicSums(cost)
        sums = ClassicSums(cost, gram(theta, tiles.counts), tiles.sum_by_column(theta, solution.errors))
        return UserFactors.without_bias(theta), sums


class Classic(Objective[np.ndarray, ClassicSums]):
    momentum = 0.55  # under a small λ, less leaves the cost behind that of solving items exactly

    def __init__(self, data: Dataset, settings: Settings) -> None:
        model = settings.model
        self.means = np.zeros(len(data.catalog)) if model.like_mllib else data.item_means(model.mean_damping)
        self.penalty = 10 * data.stats.deviation if model.regularization == "auto" else float(model.regularization)
        self._ridge = Ridge(self.penalty, model.like_mllib)
        self._counts, self._plain, self._rate = data.catalog.counts, model.solver == "gradient", model.learning_rate
        if self._rate:
            self.momentum, self.is_guarded = 0.0, False

    def solver(self, state: np.ndarray, steps: int) -> ClassicSolver:
        descent = Descent(_PLAIN_STEPS_FOR_ONE * steps, False, self._rate) if self._plain else Descent(steps)
        return ClassicSolver.of(state, self._counts, self.means, self._ridge, descent)

    def cost(self, state: np.ndarray, sums: ClassicSums) -> float:
        return sums.cost + self._ridge.cost(state, self._counts) / 2

    def step(self, state: np.ndarray, sums: ClassicSums) -> np.ndarray:
        assert sums.gram is not None and sums.downhill is not None
        penalty = self._ridge.of_rows(self._counts)
        downhill = sums.downhill - penalty * state
        if self._rate:
            return np.asarray(state + F32(self._rate) * downhill)
        energy, axes = principal_axes(sums.gram / self._counts.sum())
        step_along_axes = steepest_step if self._plain else diagonal_step
        return np.asarray(state + step_along_axes(downhill @ axes, self._counts, energy, penalty) @ axes.T)


def random_start(data: Dataset, settings: Settings) -> np.ndarray:
    size = F32(START_SIZE * data.stats.deviation**0.5)
    factors = random_vectors(hash_text(data.catalog.ids), settings.model.rank, settings.seed) * size
    if settings.model.like_mllib:  # without μ, one coordinate has to carry the level of the ratings
        factors[:, 0] = data.item_means(settings.model.mean_damping) / np.sqrt(
            abs(data.stats.mean) + data.stats.deviation
        )
    factors[data.catalog.counts == 0] = 0
    return np.asarray(factors)
