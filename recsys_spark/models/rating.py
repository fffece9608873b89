"""The rating model, in the form that is published: a prediction is mean + bias + θ·x."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from recsys_spark.engine.base import Letter, keep
from recsys_spark.engine.cells import Cell
from recsys_spark.engine.layout import Side
from recsys_spark.kernels.arrays import F32
from recsys_spark.models import bayesian, classic
from recsys_spark.models.bayesian import Bayesian
from recsys_spark.models.model import Model
from recsys_spark.models.part import Part
from recsys_spark.models.scoring import FactorScorer

_ALS_SWEEPS = 10


def train(model: Model) -> Part:
    return _train_bayesian(model) if model.settings.model.regularization == "auto" else _train_classic(model)


def _train_classic(model: Model) -> Part:
    data, settings = model.data, model.settings
    means = classic.item_means(data, settings.model.mean_damping)
    fit = model.alternate(*classic.start(data, settings, means), settings.model.sweeps or _ALS_SWEEPS)
    facts = {"costs": fit.costs, "new_item_mean": data.facts.mean}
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
    return model.factor_scorer(model.main_part, "collaborative")
