"""The items' vectors, and each item's nearest in them."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil

import numpy as np
from scipy.sparse import csr_matrix

from recsys_spark.components.content_weights import ContentWeights, weighted_features
from recsys_spark.components.features import DENSE_WIDTH, Features
from recsys_spark.components.interest import Interest
from recsys_spark.components.model import FittedModel, Needs
from recsys_spark.components.rating import Rating, main_component, main_of
from recsys_spark.kernels.arrays import F32, row_dots, unit_rows
from recsys_spark.kernels.lazy import lazy
from recsys_spark.kernels.projection import project
from recsys_spark.kernels.topn import NONE, ProductSearch, Ranked, best_of, merge

_ENTRIES_AT_ONCE = 100_000
_SPARE = 6  # the search ranks by a difference of large terms, so near ties are settled by the distances themselves
_RATING_WEIGHT, _CONTENT_WORTH, _FEWEST_RATINGS = 0.5, 3, 5
_IDLE_CONTENT_WEIGHT = 0.02  # where no column predicts anything, content only places the items without ratings
_NEW_SHARE = 0.2  # a new item is known by its content alone, which would flatter it


@dataclass(frozen=True)
class Space:
    vectors: np.ndarray
    placed: np.ndarray  # the items that get neighbours
    allowed: np.ndarray  # the items that can be one
    allowed_new: np.ndarray  # and those without ratings, which can have only a share of the places
    cosine: bool

    @staticmethod
    def needs(model: FittedModel) -> Needs:
        main = main_component(model.data.stats.implicit)
        by_choice: dict[str, Needs] = {"content": [ContentWeights], "interest": [Interest], "rating": [main]}
        return by_choice.get(model.settings.neighbors.vectors, [Interest, main, ContentWeights])

    @classmethod
    def of(cls, model: FittedModel, allowed: np.ndarray | bool = True) -> "Space":
        counts, vectors = model.data.catalog.counts, _vectors(model)
        cosine, placed = model.settings.neighbors.metric == "cosine", vectors.any(axis=1) | (counts > 0)
        allowed = placed & allowed
        well_known = counts >= _fewest_ratings(model, counts[allowed])
        new = allowed & ~well_known & (counts == 0) & (model.settings.neighbors.min_ratings is None)
        return cls(unit_rows(vectors) if cosine else vectors, placed, allowed & well_known, new, cosine)

    def nearest(self, items: np.ndarray, n: int) -> Iterator[tuple[np.ndarray, Ranked]]:
        """Batches of the items, each with its neighbours; a score is minus the distance."""
        found = self._nearest_among(self._rated, items, n)
        if not self.allowed_new.any():
            return found
        new = self._nearest_among(self._new, items, n)
        return (
            (batch, merge(rated, _first(unrated, ceil(n * _NEW_SHARE))))
            for (batch, rated), (_, unrated) in zip(found, new, strict=True)
        )

    @lazy
    def _rated(self) -> ProductSearch:
        return self._search_among(self.allowed)

    @lazy
    def _new(self) -> ProductSearch:
        return self._search_among(self.allowed_new)

    def _search_among(self, allowed: np.ndarray) -> ProductSearch:
        # ‖a − b‖² = ‖a‖² − 2 (a·b − ‖b‖²/2), so the nearest b has the highest a·b − ‖b‖²/2.
        return ProductSearch(self.vectors, row_dots(self.vectors, self.vectors) * (0 if self.cosine else -0.5), allowed)

    def _nearest_among(self, search: ProductSearch, items: np.ndarray, n: int) -> Iterator[tuple[np.ndarray, Ranked]]:
        vectors, at_once = self.vectors, max(1, _ENTRIES_AT_ONCE // n)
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


def _first(ranked: Ranked, n: int) -> Ranked:
    return Ranked(ranked.columns[:, :n], ranked.scores[:, :n])


def _vectors(model: FittedModel) -> np.ndarray:
    """A zero row marks an item that has no vector."""
    choice, counts = model.settings.neighbors.vectors, model.data.catalog.counts
    if choice == "content":
        model[Features].required()
        return project(weighted_features(model), DENSE_WIDTH)
    if choice != "joined":
        return main_of(model).factors if choice == "rating" else model[Interest].factors
    trust = np.sqrt(counts / (counts + _CONTENT_WORTH), dtype=F32)[:, None]  # content speaks for barely rated items
    parts = [unit_rows(model[Interest].factors) * trust]
    if not model.data.stats.implicit:
        parts.append(unit_rows(model[Rating].factors) * F32(_RATING_WEIGHT))
    content = unit_rows(project(weighted_features(model), DENSE_WIDTH))
    return unit_rows(
        np.hstack([*parts, content if model[ContentWeights].predictive else content * F32(_IDLE_CONTENT_WEIGHT)])
    )


def _fewest_ratings(model: FittedModel, counts: np.ndarray) -> int:
    """Barely rated items have noisy vectors, and are so many that some would lie near any item by chance."""
    settings = model.settings.neighbors
    if settings.min_ratings is not None:
        return settings.min_ratings
    enough = max(5 * settings.n, int(np.count_nonzero(counts)) // 20)
    return int(min(_FEWEST_RATINGS, np.sort(counts)[-1 - enough])) if enough < len(counts) else 0
