"""For each item without ratings, the rated items whose content is most like its own. They stand in for it."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.sparse import csr_matrix

from recsys_spark.components.content_weights import ContentWeights, similarity_vectors
from recsys_spark.components.item_sums import ItemRows, assembled
from recsys_spark.components.model import Component, FittedModel, Needs, Training
from recsys_spark.kernels.arrays import F32, batches
from recsys_spark.kernels.pairs import as_matrix, dense_product
from recsys_spark.kernels.topn import top_n

_SEARCHED = 20_000  # the most rated items
_LINKS_IN_ALL, _FEWEST_LINKS, _MOST_LINKS = 2_000_000, 10, 1000
_SHARPNESS = 2  # the power of the cosine
_LEAST_COSINE = 0.01


@dataclass(frozen=True)
class NewItemLinks(Component):
    name = "new_item_links"
    stage = "placing new items by their content"
    item_by_item = ("weights",)

    weights: csr_matrix  # a rated item's row is empty

    @classmethod
    def needs(cls, model: FittedModel) -> Needs:
        return [ContentWeights]

    @classmethod
    def fit(cls, model: FittedModel, training: Training) -> FittedModel:
        catalog, vectors, runtime = model.data.catalog, similarity_vectors(model), model.users.runtime
        is_new = (catalog.counts == 0) & (np.diff(vectors.indptr) > 0)
        if not is_new.any():
            return model.with_component(cls(csr_matrix((len(catalog), len(catalog)), dtype=F32)))
        kept = int(np.clip(_LINKS_IN_ALL // is_new.sum(), _FEWEST_LINKS, _MOST_LINKS))
        task = partial(_link, vectors, is_new, catalog.most_rated(_SEARCHED), kept, runtime.blocks)
        return model.with_component(cls(assembled(runtime.numbers().map(task), len(catalog))))

    def carried_over(self, of_items: np.ndarray) -> np.ndarray:
        """For each new item, the weighted mean of its stand-ins' values or vectors; 0 for the other items."""
        totals = np.maximum(self.weights @ np.ones(self.weights.shape[1], F32), F32(1e-9))
        return np.asarray(((self.weights @ of_items).T / totals).T)


def _link(
    vectors: csr_matrix, is_new: np.ndarray, rated: np.ndarray, kept: int, blocks: int, block: int
) -> list[ItemRows]:
    items, size, by_feature = np.arange(len(is_new))[block::blocks], len(is_new), vectors[rated].T.tocsr()
    old, new = items[~is_new[items]], items[is_new[items]]
    found = [ItemRows(old, csr_matrix((len(old), size), dtype=F32))]
    for batch in batches(len(new), len(rated)):
        nearest = top_n(dense_product(vectors[new[batch]], by_feature), kept, rated, floor=_LEAST_COSINE)
        found.append(ItemRows(new[batch], as_matrix(nearest, size).power(_SHARPNESS)))
    return found
