"""The rating model, in the form that is published: a prediction is mean + bias + θ·x."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.sparse import csr_matrix

from recsys_spark.engine.base import Letter, keep
from recsys_spark.engine.cells import Cell
from recsys_spark.engine.layout import Side
from recsys_spark.engine.sweeps import Diverged, solve_users
from recsys_spark.errors import InputError
from recsys_spark.kernels.arrays import F32
from recsys_spark.kernels.projection import dense
from recsys_spark.kernels.solve import Descent
from recsys_spark.models import bayesian, classic
from recsys_spark.models import interest as interest_model
from recsys_spark.models.bayesian import Bayesian, Prior
from recsys_spark.models.model import FOLD_IN_STEPS, Earlier, Model, UserSolver, solve_unbiased
from recsys_spark.models.part import Part
from recsys_spark.models.scorers import FactorScorer, Regression

_ALS_SWEEPS, _WARM_SWEEPS, _GRADIENT_SWEEPS = 10, 3, 1000


def train(model: Model) -> Part:
    settings = model.settings.model
    self_tuning = settings.regularization == "auto" and settings.solver == "als"
    return _train_bayesian(model) if self_tuning else _train_classic(model)


def _sweeps(model: Model) -> int:
    settings = model.settings.model
    return settings.sweeps or (
        _GRADIENT_SWEEPS if settings.solver == "gradient" else _WARM_SWEEPS if model.earlier else _ALS_SWEEPS
    )


def _train_classic(model: Model) -> Part:
    data, settings = model.data, model.settings.model
    means = classic.item_means(data, settings.mean_damping)
    objective, items = classic.start(data, model.settings, means)
    if model.earlier:
        factors = model.earlier.over(items["factors"], model.earlier.parts["rating"].items["factors"])
        objective, items = classic.start(data, model.settings, means, factors)
    try:
        fit = model.alternate(objective, items, _sweeps(model))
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
    if model.earlier:
        first = _warmed(*first, model.earlier, content)
    fit = model.alternate(*first, _sweeps(model), known_users=interest.users, known_items=known)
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


def _item_state(part: Part) -> Cell:
    return {"mean": np.column_stack([part.items["offset"], part.items["factors"]]), "variance": part.items["variance"]}


def _priors(part: Part) -> tuple[Prior, Prior]:
    users, items = map(Prior.from_json, part.facts["priors"])
    return users, items


def _warmed(cold: Bayesian, items: Cell, earlier: Earlier, content: csr_matrix) -> tuple[Bayesian, Cell]:
    part, kept = earlier.parts["rating"], ~earlier.new
    users, prior = _priors(part)
    # The features may have changed, so their link is fitted to what the old ones said of the same items.
    traits = len(prior.precision) + 1
    said, content = earlier.parts["features"].items["sparse"][kept] @ prior.link[traits:], content[kept].astype(float)
    link = np.linalg.solve(dense(content.T @ content) + 1e-3 * np.eye(content.shape[1]), content.T @ said)
    prior = replace(prior, link=np.vstack([prior.link[:traits], link]).astype(F32))
    blank = {"mean": items["mean"] * (np.arange(traits - 1) == 0), "variance": 1 / prior.precision}
    state = {name: earlier.over(blank[name], values) for name, values in _item_state(part).items()}
    return replace(cold, priors=(users, prior), noise=part.facts["noise"], steps=cold.steps + 1), state


def user_solver(model: Model) -> UserSolver:
    data, part = model.data, model.part("rating")
    if "priors" not in part.facts:
        fixed = classic.start(data, model.settings, part.items["mean"], part.items["factors"])[0]
        fixed = replace(fixed, descent=Descent(FOLD_IN_STEPS), penalty=part.facts["regularization"])
        return partial(solve_unbiased, fixed, part.items["factors"])
    facts = data.facts
    learned = Bayesian(facts.mean, facts.deviation, facts.ratings, FOLD_IN_STEPS, _priors(part), part.facts["noise"])
    return partial(_solve_bayesian, learned, _item_state(part))


def _solve_bayesian(learned: Bayesian, items: Cell, ratings: csr_matrix, solved: dict[str, Cell]) -> Cell:
    return _published_users(learned, solve_users(learned, ratings, items, solved["interest"]))


def _published_users(learned: Bayesian, state: Cell) -> Cell:
    relative = (state["mean"] - learned.priors[Side.USERS].of_newcomer()) * F32(learned.spread)
    return {"bias": relative[:, 0], "factors": relative[:, 1:]}


def _publish_users(learned: Bayesian, block: int, state: Cell) -> Iterator[Letter]:
    yield keep("users", _published_users(learned, state))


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
