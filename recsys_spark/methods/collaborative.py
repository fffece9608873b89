"""Lists by the predicted rating. On implicit feedback there is none, and the interest model stands in."""

from dataclasses import replace

import numpy as np

from recsys_spark.components.model import FittedModel
from recsys_spark.components.rating import Rating, main_component
from recsys_spark.components.variational import Posterior
from recsys_spark.methods import interest
from recsys_spark.methods.method import Method
from recsys_spark.methods.scorers import FactorScorer, Regression


def scorer(model: FittedModel) -> FactorScorer:
    if model.data.stats.implicit:
        return replace(interest.scorer(model), source="collaborative")
    rating = model[Rating]
    if isinstance(rating.learned, Posterior):
        shared = np.diag(rating.learned.user_prior.precision) / rating.learned.noise
        variances = np.pad(rating.learned.variance[:, 1:], ((0, 0), (1, 0)))
        regression, known = Regression(rating.factors, shared, rating.mean, variances), np.ones(len(rating.mean), bool)
    else:
        once, per_rating = (0, rating.learned) if model.settings.model.like_mllib else (rating.learned, 0)
        shared = once * np.eye(rating.factors.shape[1])
        regression, known = (
            Regression(rating.factors, shared, rating.mean, per_rating=per_rating),
            model.data.catalog.counts > 0,
        )
    return FactorScorer("collaborative", Rating.name, rating.mean, regression, rates=True, known=known)


METHOD = Method(
    scorer,
    needs=lambda model: [main_component(model.data.stats.implicit)],
    suits=lambda model: not model.data.stats.implicit,
)
