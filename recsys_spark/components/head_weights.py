"""EASE for the default lists. Unlike `item_weights`, it leaves dislikes out, and its λ follows a rule."""

from dataclasses import dataclass
from functools import partial

from scipy.sparse import csr_matrix

from recsys_spark.components import ease
from recsys_spark.components.model import Component, FittedModel, Training
from recsys_spark.components.picks import pick_strengths

_HEAD = 2500


@dataclass(frozen=True)
class HeadWeights(Component):
    name = "head_weights"
    stage = "learning item weights"
    item_by_item = ("weights",)

    weights: csr_matrix

    @classmethod
    def fit(cls, model: FittedModel, training: Training) -> FittedModel:
        catalog, penalty = model.data.catalog, ease.usual_penalty(model.data.stats.ratings)
        head = catalog.most_rated(_HEAD)
        gram = ease.head_gram(model, head, partial(pick_strengths, stats=model.data.stats))
        return model.with_component(cls(ease.weights(gram, head, penalty, len(catalog))))
