"""The items' vectors, and each item's nearest in them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix

from recsys_spark.kernels.arrays import F32, row_dots, unit_rows
from recsys_spark.kernels.topn import NONE, ProductSearch, Ranked, best_of
from recsys_spark.models import features
from recsys_spark.models.model import Model

_ENTRIES_AT_ONCE = 100_000
_SPARE = 6  # the search ranks by a difference of large terms, so near ties are settled by the distances themselves
_RATING_WEIGHT, _DOUBT, _FEWEST_RATINGS = 0.5, 3, 5


@dataclass(frozen=True)
class Space:
    vectors: np.ndarray
    placed: np.ndarray  # the items that get neighbours
    allowed: np.ndarray  # the items that can be one
    cosine: bool

    @classmethod
    def of(cls, model: Model, allowed: np.ndarray | bool = True) -> "Space":
        counts, cosine, vectors = (
            model.data.catalog.counts,
            model.settings.neighbors.metric == "cosine",
            _vectors(model),
        )
        placed = vectors.any(axis=1) | (counts > 0)
        allowed = placed & allowed
        return cls(
            unit_rows(vectors) if cosine else vectors,
            placed,
            allowed & (counts >= _fewest_ratings(model, counts[allowed])),
            cosine,
        )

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


def _vectors(model: Model) -> np.ndarray:
    """A zero row marks an item that has no vector."""
    choice, counts = model.settings.neighbors.vectors, model.data.catalog.counts
    if choice == "content":
        return features.required(model)
    if choice != "joined":
        return np.asarray(model.part(model.main_part if choice == "rating" else choice).items["factors"])
    sure = np.sqrt(counts / (counts + _DOUBT), dtype=F32)[:, None]  # content speaks for barely rated items
    parts = [unit_rows(model.part("interest").items["factors"]) * sure]
    if not model.data.facts.implicit:
        parts.append(unit_rows(model.part("rating").items["factors"]) * F32(_RATING_WEIGHT))
    return unit_rows(np.hstack([*parts, unit_rows(model.part("features").items["dense"])]))


def _fewest_ratings(model: Model, counts: np.ndarray) -> int:
    """Barely rated items have noisy vectors, and are so many that some would lie near any item by chance."""
    settings = model.settings.neighbors
    if settings.min_ratings is not None:
        return settings.min_ratings
    enough = max(5 * settings.n, int(np.count_nonzero(counts)) // 20)
    return int(min(_FEWEST_RATINGS, np.sort(counts)[-1 - enough])) if enough < len(counts) else 0
