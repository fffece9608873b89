"""Item-to-item weights that are measured rather than learned: by likes in common, or by the distance of vectors."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.sparse import csr_matrix

from recsys_spark.components import likes
from recsys_spark.components.item_space import Space
from recsys_spark.components.item_sums import ItemRows, assembled, shrunk_similarity
from recsys_spark.components.model import Component, FittedModel, Needs, Training
from recsys_spark.kernels.pairs import as_matrix
from recsys_spark.kernels.topn import Ranked


@dataclass(frozen=True)
class CosineWeights(Component):
    name = "cosine_weights"
    stage = "counting shared likes"
    item_by_item = ("weights",)
    settings = ("item_based.neighbors",)

    weights: csr_matrix

    @classmethod
    def fit(cls, model: FittedModel, training: Training) -> FittedModel:
        counts = likes.like_counts(model)
        finish = partial(shrunk_similarity, counts, 0.5, model.settings.item_based.neighbors)
        return model.with_component(cls(likes.liked_together(model, counts > 0, finish)))


@dataclass(frozen=True)
class DistanceWeights(Component):
    name = "distance_weights"
    stage = "weighing near items"
    item_by_item = ("weights",)
    settings = ("item_based.neighbors", "neighbors")

    weights: csr_matrix

    @classmethod
    def needs(cls, model: FittedModel) -> Needs:
        return Space.needs(model)

    @classmethod
    def fit(cls, model: FittedModel, training: Training) -> FittedModel:
        runtime, n = model.users.runtime, min(model.settings.item_based.neighbors, len(model.data.catalog))
        found = runtime.numbers().map(
            partial(_by_distance, Space.of(model).for_all_items(n, model.settings), n, runtime.blocks)
        )
        return model.with_component(cls(assembled(found, len(model.data.catalog))))


def _by_distance(space: Space, n: int, blocks: int, block: int) -> list[ItemRows]:
    size, found = len(space.vectors), []
    for items, (near, closeness) in space.nearest(np.arange(size)[block::blocks], n):
        weights = space.placed[items, None] / (1 + np.square(closeness))
        found.append(ItemRows(items, as_matrix(Ranked(near, weights), size)))
    return found
