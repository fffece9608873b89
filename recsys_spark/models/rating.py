"""The rating model, in the form that is published: a prediction is mean + bias + θ·x."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from recsys_spark.engine.base import Letter, keep
from recsys_spark.engine.cells import Cell
from recsys_spark.engine.layout import Side
from recsys_spark.engine.sweeps import Diverged
from recsys_spark.errors import InputError
from recsys_spark.kernels.arrays import F32
from recsys_spark.models import bayesian, classic
from recsys_spark.models import interest as interest_model
from recsys_spark.models.bayesian import Bayesian
from recsys_spark.models.model import Model
from recsys_spark.models.part import Part
from recsys_spark.models.scorers import FactorScorer, Regression

_ALS_SWEEPS, _GRADIENT_SWEEPS = 10, 1000


def train(model: Model) -> Part:
    settings = model.settings.model
    self_tuning = settings.regularization == "auto" and settings.solver == "als"
    return _train_bayesian(model) if self_tuning else _train_classic(model)


def _train_classic(model: Model) -> Part:
    data, settings = model.data, model.settings.model
    means = classic.item_means(data, settings.mean_damping)
    objective, items = classic.start(data, model.settings, means)
    try:
        fit = model.alternate(
            objective, items, settings.sweeps or (_ALS_SWEEPS if settings.solver == "als" else _GRADIENT_SWEEPS)
        )
        if fit.costs[-1] > 1.01 * min(fit.costs):
            raise Diverged("The cost is rising.")
    except Diverged as error:
        if objective.descent.step_size is None:
            raise
        raise InputError(
            f"{error} Lower model.learning_rate (now {settings.learning_rate:g}), or leave it unset."
        ) from None
    facts = {"costs": fit.costs, "new_item_mean": data.facts.mean, "regularization": objective.penalty}
    return Part({"mean": means, **fit.items}, model.without_bias(fit.users), facts)


def _train_bayesian(model: Model) -> Part:
    data, settings = model.data, model.settings.model
    interest, content = model.part("interest"), model.part("features").items["sparse"]
    known = {"factors": interest.items["factors"], "content": content}
    means = classic.item_means(data, classic.DAMPING)
    first = bayesian.start(data, settings.steps, means, known["factors"], content.shape[1])
    fit = model.alternate(*first, settings.sweeps or _ALS_SWEEPS, known_users=interest.users, known_items=known)
    learned = fit.objective
    assert isinstance(learned, Bayesian)

    prior, counts = learned.priors[Side.ITEMS], data.catalog.counts
    expected = prior.mean(prior.traits(known["factors"], counts), content)
    items = np.where(counts[:, None] > 0, fit.items["mean"], expected)
    # Users are published relative to a newcomer, whose taste moves into μ: an unknown user then has θ = 0.
    newcomer = learned.priors[Side.USERS].of_newcomer()

    def published_mean(item: np.ndarray) -> np.ndarray:
        standard = item[..., 0] + newcomer[0] + item[..., 1:] @ newcomer[1:]
        return np.asarray(learned.centre + learned.spread * standard.astype(np.float64))

    users = data.engine.run(partial(_publish_users, learned), state=fit.users).kept("users")
    data.engine.release(fit.users)
    rare = counts <= counts[counts > 0].min()  # a new item is most like these
    facts = {
        "costs": fit.costs,
        "new_item_mean": float(published_mean(expected[rare]).mean()),
        "noise": learned.noise,
        "priors": [side.as_json() for side in learned.priors],
    }
    columns = {"mean": published_mean(items), "factors": items[:, 1:], "offset": items[:, 0]}
    return Part(columns | {"variance": fit.items["variance"]}, users, facts)


def published_users(learned: Bayesian, state: Cell) -> Cell:
    relative = (state["mean"] - learned.priors[Side.USERS].of_newcomer()) * F32(learned.spread)
    return {"bias": relative[:, 0], "factors": relative[:, 1:]}


def _publish_users(learned: Bayesian, block: int, state: Cell) -> Iterator[Letter]:
    yield keep("users", published_users(learned, state))


def scorer(model: Model) -> FactorScorer:
    """On implicit feedback there is no rating to predict, and the interest model is the collaborative one."""
    data = model.data
    if data.facts.implicit:
        return replace(interest_model.scorer(model), source="collaborative")
    part = model.part("rating")
    means, factors = part.items["mean"], part.items["factors"]
    if "priors" in part.facts:
        shared = np.diag(part.facts["priors"][Side.USERS]["precision"]) / part.facts["noise"]
        doubt = np.pad(part.items["variance"][:, 1:], ((0, 0), (1, 0)))
        regression, known = Regression(factors, shared, means, doubt), np.ones(len(means), bool)
    else:
        regression, known = (
            Regression(factors, part.facts["regularization"] * np.eye(factors.shape[1]), means),
            data.catalog.counts > 0,
        )
    return FactorScorer("collaborative", "rating", model.users_of("rating"), means, regression, True, known)
