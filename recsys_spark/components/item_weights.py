"""Learned weights from the items that a user has to others."""

from dataclasses import dataclass

from scipy.sparse import csr_matrix

from recsys_spark.components import ease
from recsys_spark.components.model import Component, FittedModel, Needs, Training
from recsys_spark.components.validation import WeightChoices


@dataclass(frozen=True)
class ItemWeights(Component):
    name = "item_weights"
    stage = "learning item weights"
    item_by_item = ("weights",)
    settings = ("item_based.regularization", "item_based.head")

    weights: csr_matrix
    head: int
    regularization: float

    @classmethod
    def needs(cls, model: FittedModel) -> Needs:
        given = model.settings.item_based
        return [WeightChoices] if "auto" in (given.head, given.regularization) else []

    @classmethod
    def fit(cls, model: FittedModel, training: Training) -> FittedModel:
        given, catalog = model.settings.item_based, model.data.catalog
        head = catalog.most_rated(model[WeightChoices].head if given.head == "auto" else given.head)
        penalty = model[WeightChoices].regularization if given.regularization == "auto" else given.regularization
        weights = ease.weights(ease.head_gram(model, head), head, penalty, len(catalog))
        return model.with_component(cls(weights, len(head), penalty))
