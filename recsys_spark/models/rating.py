"""The rating model, in the form that is published: a prediction is mean + bias + θ·x."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from recsys_spark.engine.base import Letter, keep
from recsys_spark.engine.cells import Cell
from recsys_spark.engine.sweeps import alternate
from recsys_spark.kernels.arrays import F32
from recsys_spark.models import classic
from recsys_spark.models.model import Model
from recsys_spark.models.part import Part
from recsys_spark.models.scoring import FactorScorer
from recsys_spark.progress import log_sweep


def train(model: Model) -> Part:
    data, settings = model.data, model.settings
    means = classic.item_means(data, settings.model.mean_damping)
    sweeps = settings.model.sweeps or 10
    fit = alternate(
        data.layout,
        *classic.start(data, settings, means),
        sweeps=sweeps,
        tolerance=settings.model.tolerance,
        on_sweep=partial(log_sweep, sweeps),
    )
    users = data.engine.run(_without_bias, state=fit.users).kept("users")
    return Part({"mean": means, **fit.items}, users, {"costs": fit.costs, "new_item_mean": data.facts.mean})


def _without_bias(block: int, state: Cell) -> Iterator[Letter]:
    yield keep("users", {"bias": np.zeros(len(state["factors"]), F32), **state})


def scorer(model: Model) -> FactorScorer:
    return model.factor_scorer("rating", "collaborative")
