"""Content-based filtering: one ridge regression for each user on the item features, with x₀ = 1 and θ₀ not penalised.

The target is the user's ratings. On implicit feedback it is 1 for a picked item and 0 for every other.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.sparse import csr_matrix

from recsys_spark.config.settings import Settings
from recsys_spark.engine.base import Letter, keep, report
from recsys_spark.engine.cells import Cell
from recsys_spark.errors import InputError
from recsys_spark.ingest.dataset import Facts
from recsys_spark.kernels.arrays import F32, gram, row_of_entry, with_data
from recsys_spark.kernels.solve import Descent, Evidence, Others
from recsys_spark.kernels.tiles import Tiles
from recsys_spark.models import blend, features
from recsys_spark.models.model import Model
from recsys_spark.models.part import Part
from recsys_spark.models.scorers import FactorScorer, Regression
from recsys_spark.models.scoring import Scorer

_GRADIENT_STEPS = 2000


def train(model: Model) -> Part:
    vectors = features.required(model)
    task = partial(_solve_block, vectors, model.data.facts, model.settings)
    step = model.data.engine.run(task, history=model.data.history)
    cost = float(step.sums()["cost"])
    if not np.isfinite(cost):
        raise InputError("The content model diverges. Lower model.learning_rate, or leave it unset.")
    return Part({}, step.kept("users"), {"costs": [cost]})


def _solve_block(vectors: np.ndarray, facts: Facts, settings: Settings, block: int, history: Cell) -> Iterator[Letter]:
    solve = _on_picks if facts.implicit else _on_ratings
    with np.errstate(over="ignore", invalid="ignore"):
        theta, error = solve(np.column_stack([np.ones(len(vectors), F32), vectors]), history["ratings"], settings)
        penalty = settings.content.regularization * np.square(theta[:, 1:]).sum(dtype=np.float64)
    yield keep("users", {"bias": theta[:, 0], "factors": theta[:, 1:]})
    yield report(cost=(error + penalty) / 2)


def _penalties(width: int, settings: Settings) -> np.ndarray:
    return np.r_[0, np.full(width - 1, settings.content.regularization)].astype(F32)


def _on_ratings(x: np.ndarray, ratings: csr_matrix, settings: Settings) -> tuple[np.ndarray, float]:
    counts, user = np.diff(ratings.indptr), row_of_entry(ratings)
    # θ₀ is free, so each user's mean can be taken out first. A user who rates all alike then gets exactly θ = 0.
    means = (np.bincount(user, ratings.data, len(counts)) / np.maximum(counts, 1)).astype(F32)
    tiles = Tiles.pack(with_data(ratings, ratings.data - means[user]))
    evidence, penalties = (
        Evidence(tiles, counts, Others.joined(len(x), [(x, np.square(x))]), tiles.values),
        _penalties(x.shape[1], settings),
    )
    solve = partial(evidence.solve, np.zeros((len(counts), x.shape[1]), F32), diagonal=penalties)
    if settings.model.solver == "gradient":
        theta, error = solve(
            scale=np.ones(1, F32), descent=Descent(_GRADIENT_STEPS, False, settings.model.learning_rate)
        )
    else:
        theta, error = solve(scale=evidence.totals() + penalties, descent=Descent(2 * x.shape[1]))
    theta[:, 0] += means
    return theta, error


def _on_picks(x: np.ndarray, ratings: csr_matrix, settings: Settings) -> tuple[np.ndarray, float]:
    picked, system = with_data(ratings, (ratings.data > 0).astype(F32)), gram(x)
    moments = picked @ x
    theta = moments @ np.linalg.inv(system + np.diag(_penalties(x.shape[1], settings)))
    return theta.astype(F32), float(picked.sum() + (theta * (theta @ system - 2 * moments)).sum())


def scorer(model: Model) -> FactorScorer:
    facts, vectors = model.data.facts, features.required(model)
    shared, zeros = np.diag(_penalties(vectors.shape[1] + 1, model.settings)), np.zeros(len(vectors))
    if facts.implicit:
        shared = shared + gram(np.column_stack([np.ones(len(vectors), F32), vectors]))
    regression = Regression(vectors, shared, zeros, confidence=(0.0, facts) if facts.implicit else None)
    known = np.diff(model.part("features").items["sparse"].indptr) > 0
    return FactorScorer("content", "content", model.users_of("content"), zeros, regression, not facts.implicit, known)


def among_popular(model: Model) -> Scorer:
    """Popular items whose content is like that of the user's own: lists worth showing from the first rating on."""
    features.required(model)
    return blend.build(model, {"content": 3.0}, source="content")
