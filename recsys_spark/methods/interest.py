"""Lists by the interest model's θ·x."""

import numpy as np

from recsys_spark.components.interest import Interest
from recsys_spark.components.model import FittedModel
from recsys_spark.kernels.arrays import gram
from recsys_spark.methods.method import Method
from recsys_spark.methods.scorers import FactorScorer, Regression


def scorer(model: FittedModel) -> FactorScorer:
    interest, settings = model[Interest], model.settings.interest
    once, per_rating = (0, interest.regularization) if settings.per_rating else (interest.regularization, 0)
    shared = gram(interest.factors) + once * np.eye(interest.factors.shape[1])
    regression = Regression(
        interest.factors, shared, confidence=(settings.confidence, model.data.stats), per_rating=per_rating
    )
    return FactorScorer("interest", Interest.name, interest.mean, regression)


METHOD = Method(scorer, needs=lambda model: [Interest])
