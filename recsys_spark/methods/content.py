"""Lists by each user's own regression on the item features."""

import numpy as np

from recsys_spark.components.content import ContentRegressions, penalties, with_constant
from recsys_spark.components.features import Features
from recsys_spark.components.model import FittedModel
from recsys_spark.kernels.arrays import gram
from recsys_spark.methods.method import Method
from recsys_spark.methods.scorers import FactorScorer, Regression


def scorer(model: FittedModel) -> FactorScorer:
    stats, vectors = model.data.stats, model[Features].required()
    shared, zeros = np.diag(penalties(vectors.shape[1], model.settings)), np.zeros(len(vectors))
    if stats.implicit:
        shared = shared + gram(with_constant(vectors))
    regression = Regression(vectors, shared, zeros, confidence=(0.0, stats) if stats.implicit else None)
    known = np.diff(model[Features].sparse.indptr) > 0
    return FactorScorer("content", ContentRegressions.name, zeros, regression, rates=not stats.implicit, known=known)


def has_content(model: FittedModel) -> bool:
    return model[Features].features > 0


METHOD = Method(scorer, needs=lambda model: [Features, ContentRegressions], suits=has_content, predicts=True)
