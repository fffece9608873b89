"""The items' vectors, and each item's nearest in them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import ceil

import numpy as np
from scipy.sparse import csr_matrix

from recsys_spark.components.content_weights import ContentWeights, weighted_features
from recsys_spark.components.features import DENSE_WIDTH, Features
from recsys_spark.components.interest import Interest
from recsys_spark.components.model import FittedModel, Needs
from recsys_spark.components.rating import Rating, main_component, main_of
from recsys_spark.config.settings import Settings
from recsys_spark.kernels.arrays import F32, row_dots, slices, unit_rows
from recsys_spark.kernels.lazy import lazy
from recsys_spark.kernels.projection import project
from recsys_spark.kernels.regions import RegionSearch
from recsys_spark.kernels.topn import NONE, ProductSearch, Ranked, best_of, merge

_SEARCHED_AT_ONCE, _MEASURED_AT_ONCE = 1_000_000, 20_000  # entries
_AUDITED, _WANTED_RECALL, _MORE_PROBES = 1000, 0.965, 1.2
_SPARE = 6  # the search ranks by a difference of large terms, so near ties are settled by the distances themselves
_RATING_WEIGHT, _CONTENT_WORTH, _FEWEST_RATINGS = 0.5, 3, 5
_IDLE_CONTENT_WEIGHT = 0.02  # where no column predicts anything, content only places the items without ratings
_STRONG_COLUMN = 0.5  # of the best column's weight
_NEW_SHARE = 0.2  # a new item is known by its content alone, which would flatter it


@dataclass(frozen=True)
class Space:
    vectors: np.ndarray
    placed: np.ndarray  # the items that get neighbours
    allowed: np.ndarray  # the items that can be one
    allowed_new: np.ndarray  # and those without ratings, which can have only a share of the places
    cosine: bool
    # Where these are set, the search among `allowed`, or among `allowed_new`, is approximate.
    regions: tuple[RegionSearch | None, RegionSearch | None] = (None, None)
    recall: float | None = None  # the share of the true neighbours that it then finds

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

    def for_all_items(self, n: int, settings: Settings) -> "Space":
        """With an approximate search where the exact one would take too long.

        One sample of the items decides how many regions are searched, and another measures the recall.
        """
        rated, new = (
            RegionSearch.of(self.vectors, among, n + _SPARE, settings.seed)
            if np.count_nonzero(among) > settings.neighbors.exact_up_to
            else None
            for among in (self.allowed, self.allowed_new)
        )
        if rated is None and new is None:
            return self
        drawn = np.random.default_rng(settings.seed).permutation(np.flatnonzero(self.placed))[: 2 * _AUDITED]
        tuning, audit = drawn[::2], drawn[1::2]
        exact, probes = replace(self), 2  # a copy, so that the exact search's own arrays do not travel to the tasks
        truth, most = exact._scores(tuning, n), max(len(search.centres) for search in (rated, new) if search)
        while True:
            space = replace(
                self, regions=(rated and replace(rated, probes=probes), new and replace(new, probes=probes))
            )
            if probes >= most or _recall(space._scores(tuning, n), truth) >= _WANTED_RECALL:
                return replace(space, recall=_recall(space._scores(audit, n), exact._scores(audit, n)))
            probes = ceil(probes * _MORE_PROBES)

    def _scores(self, items: np.ndarray, n: int) -> np.ndarray:
        return np.vstack([np.empty((0, n), F32), *(near.scores for _, near in self.nearest(items, n))])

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
    def _rated(self) -> ProductSearch | RegionSearch:
        return self.regions[0] or self._search_among(self.allowed)

    @lazy
    def _new(self) -> ProductSearch | RegionSearch:
        return self.regions[1] or self._search_among(self.allowed_new)

    def _search_among(self, allowed: np.ndarray) -> ProductSearch:
        # ‖a − b‖² = ‖a‖² − 2 (a·b − ‖b‖²/2), so the nearest b has the highest a·b − ‖b‖²/2.
        return ProductSearch(self.vectors, row_dots(self.vectors, self.vectors) * (0 if self.cosine else -0.5), allowed)

    def _nearest_among(
        self, search: ProductSearch | RegionSearch, items: np.ndarray, n: int
    ) -> Iterator[tuple[np.ndarray, Ranked]]:
        for batch in slices(len(items), _SEARCHED_AT_ONCE // (n + _SPARE)):
            some = items[batch]
            itself = csr_matrix((np.ones(len(some)), some, np.arange(len(some) + 1)), (len(some), len(self.vectors)))
            near = search.best(self.vectors[some], n + _SPARE, itself).columns
            parts = slices(len(some), _MEASURED_AT_ONCE // (n + _SPARE))
            distances = np.vstack([self._distances(some[part], near[part]) for part in parts])
            yield some, best_of(near, np.where(near == NONE, -np.inf, -distances), n)

    def _distances(self, items: np.ndarray, near: np.ndarray) -> np.ndarray:
        others = self.vectors.take(near, axis=0)
        if self.cosine:
            return np.asarray(1 - np.einsum("nmk,nk->nm", others, self.vectors[items]).clip(max=1))
        others -= self.vectors[items, None]
        return np.asarray(np.sqrt(np.einsum("nmk,nmk->nm", others, others)))


def _recall(found: np.ndarray, truth: np.ndarray) -> float:
    """From the scores of both. A neighbour that ties with the last true one is as good."""
    hits = np.isfinite(found) & (found >= truth[:, -1:] - 1e-5)
    return round(min(1.0, np.count_nonzero(hits) / max(int(np.count_nonzero(np.isfinite(truth))), 1)), 4)


def _first(ranked: Ranked, n: int) -> Ranked:
    return Ranked(ranked.columns[:, :n], ranked.scores[:, :n])


def _vectors(model: FittedModel) -> np.ndarray:
    """A zero row marks an item that has no vector."""
    choice, counts = model.settings.neighbors.vectors, model.data.catalog.counts
    if choice == "content":
        model[Features].required()
        return _content(model)
    if choice != "joined":
        return main_of(model).factors if choice == "rating" else model[Interest].factors
    trust = np.sqrt(counts / (counts + _CONTENT_WORTH), dtype=F32)[:, None]  # content speaks for barely rated items
    parts = [unit_rows(model[Interest].factors) * trust]
    if not model.data.stats.implicit:
        parts.append(unit_rows(model[Rating].factors) * F32(_RATING_WEIGHT))
    content = unit_rows(_content(model))
    return unit_rows(
        np.hstack([*parts, content if model[ContentWeights].predictive else content * F32(_IDLE_CONTENT_WEIGHT)])
    )


def _content(model: FittedModel) -> np.ndarray:
    """Only weak columns are scaled down. People pick by era, and the year would otherwise outweigh the genre."""
    return project(weighted_features(model, in_full_from=_STRONG_COLUMN), DENSE_WIDTH)


def _fewest_ratings(model: FittedModel, counts: np.ndarray) -> int:
    """Barely rated items have noisy vectors, and are so many that some would lie near any item by chance."""
    settings = model.settings.neighbors
    if settings.min_ratings is not None:
        return settings.min_ratings
    enough = max(5 * settings.n, int(np.count_nonzero(counts > 1)) // 20)  # one user alone cannot lower it
    return int(min(_FEWEST_RATINGS, np.sort(counts)[-1 - enough])) if enough < len(counts) else 0
