"""The items' vectors, and each item's nearest in them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix

from recsys_spark.components.features import Features
from recsys_spark.components.interest import Interest
from recsys_spark.components.model import FittedModel, Needs
from recsys_spark.components.rating import Rating, main_component, main_of
from recsys_spark.kernels.arrays import F32, row_dots, unit_rows
from recsys_spark.kernels.topn import NONE, ProductSearch, Ranked, best_of

_ENTRIES_AT_ONCE = 100_000
_SPARE = 6  # the search ranks by a difference of large terms, so near ties are settled by the distances themselves
_RATING_WEIGHT, _CONTENT_WORTH, _FEWEST_RATINGS = 0.5, 3, 5


@dataclass(frozen=True)
class Space:
    vectors: np.ndarray
    placed: np.ndarray  # the items that get neighbours
    allowed: np.ndarray  # the items that can be one
    cosine: bool

    @staticmethod
    def needs(model: FittedModel) -> Needs:
        main = main_component(model.data.stats.implicit)
        by_choice: dict[str, Needs] = {"content": [Features], "interest": [Interest], "rating": [main]}
        return by_choice.get(model.settings.neighbors.vectors, [Interest, main, Features])

    @classmethod
    def of(cls, model: FittedModel, allowed: np.ndarray | bool = True) -> "Space":
        counts, vectors = model.data.catalog.counts, _vectors(model)
        cosine, placed = model.settings.neighbors.metric == "cosine", vectors.any(axis=1) | (counts > 0)
        allowed = placed & allowed
        well_known = counts >= _fewest_ratings(model, counts[allowed])
        return cls(unit_rows(vectors) if cosine else vectors, placed, allowed & well_known, cosine)

    def nearest(self, items: np.ndarray, n: int) -> Iterator[tuple[np.ndarray, Ranked]]:
        """Batches of the items, each with its neighbours; a score is minus the distance."""
        vectors, at_once = self.vectors, max(1, _ENTRIES_AT_ONCE // n)
        # ‖a − b‖² = ‖a‖² − 2 (a·b − ‖b‖²/2), so the nearest b has the highest a·b − ‖b‖²/2.
        search = ProductSearch(vectors, row_dots(vectors, vectors) * (0 if self.cosine else -0.5), self.allowed)
        for batch in (items[first : first + at_once] for first in range(0, len(items), at_once)):
            itself = csr_matrix((np.ones(len(batch)), batch, np.arange(len(batch) + 1)), (len(batch), len(vectors)))
            near = search.best(vectors[batch], n + _SPARE, itself).columns
            if self.cosine:
                distances = 1 - np.einsum("nmk,nk->nm", vectors[near], vectors[batch]).clip(max=1)
            else:
                gaps = vectors[near]
                gaps -= vectors[batch, None]
                distances = np.sqrt(np.einsum("nmk,nmk->nm", gaps, gaps))
            yield batch, best_of(near, np.where(near == NONE, -np.inf, -distances), n)


def _vectors(model: FittedModel) -> np.ndarray:
    """A zero row marks an item that has no vector."""
    choice, counts = model.settings.neighbors.vectors, model.data.catalog.counts
    if choice == "content":
        return model[Features].required()
    if choice != "joined":
        return main_of(model).factors if choice == "rating" else model[Interest].factors
    trust = np.sqrt(counts / (counts + _CONTENT_WORTH), dtype=F32)[:, None]  # content speaks for barely rated items
    parts = [unit_rows(model[Interest].factors) * trust]
    if not model.data.stats.implicit:
        parts.append(unit_rows(model[Rating].factors) * F32(_RATING_WEIGHT))
    return unit_rows(np.hstack([*parts, unit_rows(model[Features].dense)]))


def _fewest_ratings(model: FittedModel, counts: np.ndarray) -> int:
    """Barely rated items have noisy vectors, and are so many that some would lie near any item by chance."""
    settings = model.settings.neighbors
    if settings.min_ratings is not None:
        return settings.min_ratings
    enough = max(5 * settings.n, int(np.count_nonzero(counts)) // 20)
    return int(min(_FEWEST_RATINGS, np.sort(counts)[-1 - enough])) if enough < len(counts) else 0
