"""The interest model: who interacts with what, whatever they thought of it."""

from dataclasses import dataclass, replace

import numpy as np

from recsys_spark.components import implicit_als
from recsys_spark.components.implicit_als import ImplicitAls
from recsys_spark.components.model import Component, FittedModel, Needs, Training, UserSolver
from recsys_spark.components.sweeps import FOLD_IN_STEPS, Sweeps
from recsys_spark.components.validation import InterestChoice
from recsys_spark.data.history import UserFactors
from recsys_spark.kernels.solve import Ridge

_WARM_SWEEPS = 2


@dataclass(frozen=True)
class Interest(Component):
    name = "interest"
    stage = "training the interest model"

    mean: np.ndarray  # zeros, so that it is published in the same form as the rating model
    factors: np.ndarray
    costs: list[float]
    regularization: float
    new_item_mean: float = 0.0

    @classmethod
    def needs(cls, model: FittedModel) -> Needs:
        return [InterestChoice] if model.settings.interest.regularization == "auto" else []

    @classmethod
    def fit(cls, model: FittedModel, training: Training) -> FittedModel:
        data, settings, warm = model.data, model.settings.interest, training.warm_start
        penalty = model[InterestChoice].regularization if settings.regularization == "auto" else settings.regularization
        start, sweeps = implicit_als.random_start(data, model.settings), implicit_als.SWEEPS
        if warm and (earlier := warm.get(Interest)):
            start, sweeps = warm.over(start, earlier.factors) * (data.catalog.counts > 0)[:, None], _WARM_SWEEPS
        objective = ImplicitAls(data, settings.confidence, Ridge(penalty, settings.per_rating))
        fit = Sweeps(cls.name, objective, start, model, training).run(settings.sweeps or sweeps)
        return model.with_component(cls(np.zeros(len(data.catalog)), fit.state, fit.costs, penalty), fit.users)

    def no_users(self, model: FittedModel) -> UserFactors:
        return UserFactors.zeros(0, self.factors.shape[1])

    def user_solver(self, model: FittedModel) -> UserSolver:
        settings = model.settings.interest
        objective = ImplicitAls(model.data, settings.confidence, Ridge(self.regularization, settings.per_rating))
        # A new user shares any known item with whoever brought it into the model.
        return replace(objective.solver(self.factors, FOLD_IN_STEPS), shared=None).fold_in
