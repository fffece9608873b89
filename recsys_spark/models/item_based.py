"""Item-based filtering: an item's score is the sum of the weights that lead to it from the user's liked items."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.sparse import csr_matrix

from recsys_spark.engine import cells
from recsys_spark.engine.base import Letter, report
from recsys_spark.ingest.dataset import Facts
from recsys_spark.kernels.arrays import F32, with_data
from recsys_spark.kernels.pairs import as_matrix
from recsys_spark.kernels.topn import Ranked
from recsys_spark.models import likes
from recsys_spark.models.item_space import Space
from recsys_spark.models.item_weights import shrunk_similarity
from recsys_spark.models.model import Model
from recsys_spark.models.part import Part
from recsys_spark.models.scorers import SparseScorer
from recsys_spark.models.scoring import Users

_LEAST_LINK_WEIGHT = 0.1  # links are the only way to the tail


@dataclass
class ItemBased(SparseScorer):
    source = "item_based"

    facts: Facts
    weights: csr_matrix

    def __post_init__(self) -> None:
        self.inputs = {}

    def sparse_scores(self, users: Users) -> csr_matrix:
        liked = with_data(users.ratings, likes.liking(users.ratings, self.facts)).copy()
        liked.eliminate_zeros()
        return liked @ self.weights

    def credits(self, user: Users, items: np.ndarray, sources: np.ndarray) -> np.ndarray:
        return np.asarray(
            self.weights[user.ratings.indices][:, items].toarray().T * likes.liking(user.ratings, self.facts)
        )


def scorer(model: Model) -> ItemBased:
    similarity = model.settings.item_based.similarity
    if similarity != "learned":
        return ItemBased(model.data.facts, model.part(f"{similarity}_weights").items["weights"])
    share = max(model.part("validation").facts["blend"]["links"], _LEAST_LINK_WEIGHT)
    weights = model.part("item_weights").items["weights"] + model.part("links").items["weights"] * F32(share)
    return ItemBased(model.data.facts, weights)


def train_cosine(model: Model) -> Part:
    counts = likes.like_counts(model.data)
    finish = partial(shrunk_similarity, counts, 0.5, model.settings.item_based.neighbors)
    return Part(likes.liked_together(model.data, counts > 0, finish))


def train_distance(model: Model) -> Part:
    engine, n = model.data.engine, min(model.settings.item_based.neighbors, len(model.data.catalog))
    found = cells.concat(list(engine.run(partial(_by_distance, Space.of(model), n, engine.blocks)).reports()))
    return Part({"weights": found["weights"][np.argsort(found["items"])]})


def _by_distance(space: Space, n: int, blocks: int, block: int) -> Iterator[Letter]:
    for items, (near, closeness) in space.nearest(np.arange(len(space.vectors))[block::blocks], n):
        weights = space.placed[items, None] / (1 + np.square(closeness))
        yield report(items=items, weights=as_matrix(Ranked(near, weights), len(space.vectors)))
