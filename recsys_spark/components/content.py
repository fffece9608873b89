"""Content-based filtering: one ridge regression for each user on the item features, with x₀ = 1 and θ₀ not penalised.

The target is the user's ratings. On implicit feedback it is 1 for an interaction and 0 for every other item.
"""

from dataclasses import dataclass
from functools import partial
from operator import itemgetter

import numpy as np
from scipy.sparse import csr_matrix

from recsys_spark.components.features import Features
from recsys_spark.components.model import Component, FittedModel, Needs, Training, UserSolver
from recsys_spark.config.settings import Settings
from recsys_spark.data.history import UserBlock, UserFactors
from recsys_spark.errors import InputError
from recsys_spark.kernels.arrays import F32, gram, row_of_entry, with_data
from recsys_spark.kernels.solve import Descent, Penalty, solve_rows
from recsys_spark.kernels.tiles import Tiles

_GRADIENT_STEPS = 2000


@dataclass(frozen=True)
class ContentRegressions(Component):
    name = "content"
    stage = "training the content model"
    settings = ("content.regularization",)

    costs: list[float]

    @classmethod
    def needs(cls, model: FittedModel) -> Needs:
        return [Features]

    @classmethod
    def fit(cls, model: FittedModel, training: Training) -> FittedModel:
        task = partial(_solve_block, model[Features].required(), model.data.stats.implicit, model.settings)
        solved, costs = model.users.map(task).keep(itemgetter(1))
        if not np.isfinite(sum(costs)):
            raise InputError("The content model diverges. Lower model.learning_rate, or leave it unset.")
        return model.with_component(cls([sum(costs)]), solved.map(itemgetter(0)))

    def no_users(self, model: FittedModel) -> UserFactors:
        return UserFactors.zeros(0, model[Features].dense.shape[1])

    def user_solver(self, model: FittedModel) -> UserSolver:
        return partial(_fold_in, model[Features].dense, model.data.stats.implicit, model.settings)


def with_constant(vectors: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(vectors), F32), vectors])


def penalties(features: int, settings: Settings) -> np.ndarray:
    return np.asarray(np.r_[0, np.full(features, settings.content.regularization)], F32)


def _solve_block(vectors: np.ndarray, implicit: bool, settings: Settings, block: UserBlock) -> tuple[UserBlock, float]:
    solve = _on_interactions if implicit else _on_ratings
    with np.errstate(over="ignore", invalid="ignore"):
        theta, error = solve(with_constant(vectors), block.history.ratings, settings)
        penalty = settings.content.regularization * float(np.square(theta[:, 1:]).sum(dtype=np.float64))
    factors = UserFactors(theta[:, 0].copy(), theta[:, 1:].copy())
    return block.with_arrays(ContentRegressions.name, factors), (error + penalty) / 2


def _fold_in(vectors: np.ndarray, implicit: bool, settings: Settings, block: UserBlock) -> UserFactors:
    return _solve_block(vectors, implicit, settings, block)[0].of(ContentRegressions.name, UserFactors)


def _on_ratings(x: np.ndarray, ratings: csr_matrix, settings: Settings) -> tuple[np.ndarray, float]:
    counts, user = np.diff(ratings.indptr), row_of_entry(ratings)
    # θ₀ is free, so each user's mean can be taken out first. A user who rates all alike then gets exactly θ = 0.
    means = (np.bincount(user, ratings.data, len(counts)) / np.maximum(counts, 1)).astype(F32)
    tiles, diagonal = Tiles.pack(with_data(ratings, ratings.data - means[user])), penalties(x.shape[1] - 1, settings)
    if settings.model.solver == "gradient":
        scale, descent = np.ones(1, F32), Descent(_GRADIENT_STEPS, False, settings.model.learning_rate)
    else:
        scale, descent = tiles.sum_rows_of(np.square(x)) + diagonal, Descent(2 * x.shape[1])
    solution = solve_rows(tiles, x, tiles.values, None, Penalty(diagonal, scale), descent)
    solution.rows[:, 0] += means
    return solution.rows, solution.squares


def _on_interactions(x: np.ndarray, ratings: csr_matrix, settings: Settings) -> tuple[np.ndarray, float]:
    targets, system = with_data(ratings, (ratings.data > 0).astype(F32)), gram(x)
    moments = targets @ x
    theta = moments @ np.linalg.inv(system + np.diag(penalties(x.shape[1] - 1, settings)))
    return theta.astype(F32), float(targets.sum() + (theta * (theta @ system - 2 * moments)).sum())
