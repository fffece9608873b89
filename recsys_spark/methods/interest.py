"""Lists by the interest model's θ·x."""

import numpy as np

from recsys_spark.components.interest import Interest
from recsys_spark.components.model import FittedModel
from recsys_spark.kernels.arrays import gram
from recsys_spark.methods.method import Method
from recsys_spark.methods.scorers import FactorScorer, Regression


def scorer(model: FittedModel) -> FactorScorer:
    interest = model[Interest]
    shared = gram(interest.factors) + interest.regularization * np.eye(interest.factors.shape[1])
    regression = Regression(interest.factors, shared, confidence=(model.settings.interest.confidence, model.data.stats))
    return FactorScorer("interest", Interest.name, interest.mean, regression)


METHOD = Method(scorer, needs=lambda model: [Interest])
