"""Popular items of the user's kind: log popularity + a · content affinity. It serves as a member of hybrids."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix

from recsys_spark.components.content_weights import ContentWeights, weighted_features
from recsys_spark.components.features import Features
from recsys_spark.components.liking import popular_now
from recsys_spark.components.model import FittedModel
from recsys_spark.data.dataset import Statistics
from recsys_spark.data.history import Users
from recsys_spark.kernels.arrays import F32, unit_rows, with_data
from recsys_spark.kernels.projection import project
from recsys_spark.kernels.topn import Limits, ProductSearch, Ranked
from recsys_spark.methods import trending
from recsys_spark.methods.content import has_content
from recsys_spark.methods.method import Method
from recsys_spark.methods.scoring import Scorer, TopN

_AFFINITY_WEIGHT, _TASTE_WIDTH = 3.0, 32
_TASTE_DAMPING = 3  # interactions with an average item, added to each user's own


@dataclass(frozen=True)
class PopularByContent(Scorer):
    source = "content"

    stats: Statistics
    tastes: np.ndarray  # short content vectors, centred so that the average rated item has none
    log_popularity: np.ndarray

    def _weights(self, ratings: csr_matrix) -> csr_matrix:
        """Of each of the users' items in their taste. A dislike counts against."""
        signs = np.where(self.stats.is_disliked(ratings.data), F32(-1), F32(1))
        strengths = self.stats.strengths(ratings)
        shares = _AFFINITY_WEIGHT / (strengths @ np.ones(ratings.shape[1], F32) + _TASTE_DAMPING)
        return with_data(ratings, signs * strengths.data * np.repeat(shares, np.diff(ratings.indptr)))

    def scores(self, users: Users) -> np.ndarray:
        return np.asarray(np.exp(self._weights(users.ratings) @ self.tastes @ self.tastes.T + self.log_popularity))

    def shortlist(self, users: Users, n: int, limits: Limits) -> TopN:
        search = ProductSearch(self.tastes, self.log_popularity, limits.allowed)
        items, logarithms = search.best(self._weights(users.ratings) @ self.tastes, n, limits.excluded)
        return TopN.of(Ranked(items, np.where(np.isfinite(logarithms), np.exp(logarithms), logarithms)), self.source)

    def credits(self, user: Users, items: np.ndarray, sources: np.ndarray) -> np.ndarray:
        return np.asarray(self.tastes[items] @ self.tastes[user.ratings.indices].T * self._weights(user.ratings).data)


def scorer(model: FittedModel) -> PopularByContent:
    counts, tastes = model.data.catalog.counts, unit_rows(project(weighted_features(model), _TASTE_WIDTH))
    tastes -= (counts @ tastes / counts.sum()).astype(F32)
    popularity = popular_now(model)
    return PopularByContent(model.data.stats, tastes, np.log(popularity + 1e-4 * popularity.max() + 1e-30).astype(F32))


METHOD = Method(
    scorer, needs=lambda model: [Features, ContentWeights, *trending.METHOD.needs(model)], suits=has_content
)
