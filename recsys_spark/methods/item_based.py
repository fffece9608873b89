"""Item-based filtering: an item's score is the sum of the weights that lead to it from the user's liked items."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix

from recsys_spark.components.item_weights import ItemWeights
from recsys_spark.components.links import Links
from recsys_spark.components.model import FittedModel, Needs
from recsys_spark.components.near_items import CosineWeights, DistanceWeights
from recsys_spark.components.validation import WeightChoices
from recsys_spark.data.dataset import Statistics
from recsys_spark.data.history import Users
from recsys_spark.kernels.arrays import F32, keep_entries
from recsys_spark.methods.method import Method
from recsys_spark.methods.scorers import SparseScorer


@dataclass(frozen=True)
class ItemBased(SparseScorer):
    source = "item_based"

    stats: Statistics
    weights: csr_matrix

    def sparse_scores(self, users: Users) -> csr_matrix:
        return keep_entries(self.stats.strengths(users.ratings), self.stats.is_liked(users.ratings.data)) @ self.weights

    def credits(self, user: Users, items: np.ndarray, sources: np.ndarray) -> np.ndarray:
        liking = self.stats.strength(user.ratings.data) * self.stats.is_liked(user.ratings.data)
        return np.asarray(self.weights[user.ratings.indices][:, items].toarray().T * liking)


def needs(model: FittedModel) -> Needs:
    by_similarity: dict[str, Needs] = {
        "learned": [WeightChoices, ItemWeights, Links],
        "cosine": [CosineWeights],
        "distance": [DistanceWeights],
    }
    return by_similarity[model.settings.item_based.similarity]


def scorer(model: FittedModel) -> ItemBased:
    match model.settings.item_based.similarity:
        case "cosine":
            weights = model[CosineWeights].weights
        case "distance":
            weights = model[DistanceWeights].weights
        case "learned":
            weights = model[ItemWeights].weights + model[Links].weights * F32(model[WeightChoices].link_share)
    return ItemBased(model.data.stats, weights)


METHOD = Method(scorer, needs)
