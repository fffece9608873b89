"""User-based filtering: an item's score is the summed similarity of the user's neighbours who liked it."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix

from recsys_spark.components.model import FittedModel, Needs
from recsys_spark.components.neighbor_likes import Fetched, NeighborLikes
from recsys_spark.components.similar_users import SimilarUsers, taste_vectors
from recsys_spark.data.history import Users
from recsys_spark.methods import collaborative, interest
from recsys_spark.methods.method import Method
from recsys_spark.methods.scorers import FactorScorer, SparseScorer


@dataclass(frozen=True)
class UserBased(SparseScorer):
    source = "user_based"

    models: list[FactorScorer]  # whose user vectors make up a taste

    def sparse_scores(self, users: Users) -> csr_matrix:
        fetched = users.block.of(NeighborLikes.name, Fetched)
        return fetched.similarities[users.rows] @ fetched.likes

    def credits(self, user: Users, items: np.ndarray, sources: np.ndarray) -> np.ndarray:
        """A score is the user's taste · the summed tastes of the neighbours who liked the item."""
        fetched = user.block.of(NeighborLikes.name, Fetched)
        neighbors = fetched.similarities[user.rows].indices
        directions = np.split(
            fetched.likes[neighbors][:, items].T @ fetched.tastes[neighbors], len(self.models), axis=1
        )
        own_shares = np.split(taste_vectors(user.block, user.rows)[0], len(self.models))
        credits = np.zeros((len(items), user.ratings.nnz))
        for model, share, direction in zip(self.models, own_shares, directions, strict=True):
            scale = np.linalg.norm(share) / (np.linalg.norm(user.factors(model.component)) + 1e-9)
            credits += scale * model.regression.terms(user.ratings, direction)
        return credits


def needs(model: FittedModel) -> Needs:
    return [*SimilarUsers.needs(model), SimilarUsers, NeighborLikes]


def scorer(model: FittedModel) -> UserBased:
    return UserBased([interest.scorer(model)] + ([] if model.data.stats.implicit else [collaborative.scorer(model)]))


METHOD = Method(scorer, needs)
