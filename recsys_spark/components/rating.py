"""The rating model, in the form that is published: a prediction is mean + bias + θ·x."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from recsys_spark.components import classic
from recsys_spark.components.classic import Classic, ClassicSolver
from recsys_spark.components.features import Features
from recsys_spark.components.interest import Interest
from recsys_spark.components.liking import DAMPING
from recsys_spark.components.model import Component, FittedModel, Needs, Stored, Training, UserSolver, WarmStart
from recsys_spark.components.priors import Prior
from recsys_spark.components.sweeps import FOLD_IN_STEPS, Diverged, Sweeps
from recsys_spark.components.variational import Posterior, Variational, VariationalSolver
from recsys_spark.config.settings import Settings
from recsys_spark.data.history import UserFactors
from recsys_spark.errors import InputError
from recsys_spark.kernels.solve import Descent, Ridge

_ALS_SWEEPS, _WARM_SWEEPS, _GRADIENT_SWEEPS = 10, 3, 1000


def is_self_tuning(settings: Settings) -> bool:
    return settings.model.regularization == "auto" and settings.model.solver == "als"


@dataclass(frozen=True)
class Rating(Component):
    name = "rating"
    stage = "training the rating model"

    mean: np.ndarray
    factors: np.ndarray
    costs: list[float]
    new_item_mean: float
    learned: float | Posterior  # the classic model's λ, or what the self-tuning model has in its place

    @classmethod
    def needs(cls, model: FittedModel) -> Needs:
        return [Interest, Features] if is_self_tuning(model.settings) else []

    @classmethod
    def fit(cls, model: FittedModel, training: Training) -> FittedModel:
        settings = model.settings.model
        usual = (
            _GRADIENT_SWEEPS if settings.solver == "gradient" else _WARM_SWEEPS if training.warm_start else _ALS_SWEEPS
        )
        fit = _fit_variational if is_self_tuning(model.settings) else _fit_classic
        return fit(model, training, settings.sweeps or usual)

    def no_users(self, model: FittedModel) -> UserFactors:
        return UserFactors.zeros(0, self.factors.shape[1])

    def user_solver(self, model: FittedModel) -> UserSolver:
        data, learned = model.data, self.learned
        if isinstance(learned, Posterior):
            prior, noise = learned.user_prior, learned.noise
            return VariationalSolver(data.stats, learned.mean, learned.variance, prior, noise, FOLD_IN_STEPS).fold_in
        ridge = Ridge(learned, model.settings.model.like_mllib)
        return ClassicSolver.of(self.factors, data.catalog.counts, self.mean, ridge, Descent(FOLD_IN_STEPS)).fold_in

    def stored(self) -> Stored:
        items, learned = {"mean": self.mean, "factors": self.factors}, self.learned
        facts = {"costs": self.costs, "new_item_mean": self.new_item_mean}
        if not isinstance(learned, Posterior):
            return Stored(items, facts | {"regularization": learned})
        priors = [learned.user_prior.as_json(), learned.item_prior.as_json()]
        items |= {"offset": learned.mean[:, 0], "variance": learned.variance}
        return Stored(items, facts | {"noise": learned.noise, "priors": priors})

    @classmethod
    def from_stored(cls, stored: Stored) -> Self:
        items, facts = stored.items, stored.facts
        if "regularization" in facts:
            learned = facts["regularization"]
        else:
            mean, (users, item_prior) = np.column_stack([items["offset"], items["factors"]]), facts["priors"]
            learned = Posterior(
                mean, items["variance"], Prior.from_json(users), Prior.from_json(item_prior), facts["noise"]
            )
        return cls(items["mean"], items["factors"], facts["costs"], facts["new_item_mean"], learned)


def main_component(implicit: bool) -> type[Interest] | type[Rating]:
    """The one behind `predictions`, `user_factors` and `item_factors`."""
    return Interest if implicit else Rating


def main_of(model: FittedModel) -> Interest | Rating:
    return model[Interest] if model.data.stats.implicit else model[Rating]


def _fit_classic(model: FittedModel, training: Training, sweeps: int) -> FittedModel:
    data, objective, warm = model.data, Classic(model.data, model.settings), training.warm_start
    start = classic.random_start(data, model.settings)
    if warm and (earlier := warm.get(Rating)):
        start = warm.over(start, earlier.factors) * (data.catalog.counts > 0)[:, None]
    try:
        fit = Sweeps(Rating.name, objective, start, model, training).run(sweeps)
    except Diverged as error:
        if rate := model.settings.model.learning_rate:
            raise InputError(f"{error} Lower model.learning_rate (now {rate:g}), or leave it unset.") from None
        raise
    return model.with_component(
        Rating(objective.means, fit.state, fit.costs, data.stats.mean, objective.penalty), fit.users
    )


def _fit_variational(model: FittedModel, training: Training, sweeps: int) -> FittedModel:
    stats, counts = model.data.stats, model.data.catalog.counts
    objective = Variational(model.data, model[Interest].factors, model[Features].sparse)
    start = objective.start(DAMPING)
    if training.warm_start:
        start = _warmed(start, training.warm_start, model[Features])
    fit = Sweeps(Rating.name, objective, start, model, training).run(sweeps)

    expected, newcomer = objective.expected_items(fit.state.item_prior), fit.state.user_prior.of_newcomer()
    posterior = replace(fit.state, mean=np.where(counts[:, None] > 0, fit.state.mean, expected))

    def rating_by_newcomer(items: np.ndarray) -> np.ndarray:
        standard = items[:, 0] + newcomer[0] + items[:, 1:] @ newcomer[1:]
        return np.asarray(stats.mean + stats.deviation * standard.astype(np.float64))

    rare = counts <= counts[counts > 0].min()  # a new item is most like these
    new_item_mean = float(rating_by_newcomer(expected[rare]).mean())
    rating = Rating(
        rating_by_newcomer(posterior.mean), posterior.mean[:, 1:].copy(), fit.costs, new_item_mean, posterior
    )
    return model.with_component(rating, fit.users)


def _warmed(cold: Posterior, warm: WarmStart, features: Features) -> Posterior:
    rating, old_features = warm.get(Rating), warm.get(Features)
    assert rating is not None and old_features is not None and isinstance(rating.learned, Posterior)
    earlier, kept = rating.learned, ~warm.new
    item_prior = earlier.item_prior.for_other_content(old_features.sparse[kept], features.sparse[kept])
    only_biases = cold.mean * (np.arange(cold.mean.shape[1]) == 0)
    mean, variance = warm.over(only_biases, earlier.mean), warm.over(1 / item_prior.precision, earlier.variance)
    return replace(earlier, mean=mean, variance=variance, item_prior=item_prior)
