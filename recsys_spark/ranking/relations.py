"""Relations between items. Applied to a view of users' histories, a relation gives each user a score for every item.

Every relation is linear in the view, so a score is a sum with one term for each of the user's own items.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_matrix

from recsys_spark.components.low_rank import HeadVectors
from recsys_spark.kernels.arrays import F32, row_dots, row_maxima, slices, with_columns, with_data
from recsys_spark.kernels.lazy import lazy
from recsys_spark.kernels.pairs import dense_product
from recsys_spark.kernels.topn import NONE

_DENSE_FROM = 0.1  # terms for each user and item
_USERS_GATHERED = 16  # so that their candidates' vectors stay in the cache


@dataclass(frozen=True)
class Candidates:
    items: np.ndarray  # (users, places), distinct within a row; NONE for an empty place
    catalog: int

    @lazy
    def _lookup(self) -> tuple[np.ndarray, np.ndarray]:
        """A column for each item that is anyone's candidate, and (users, columns) of 1 + the item's place, or 0."""
        found = user, place = np.nonzero(self.items != NONE)
        items = np.sort(self.items[found])
        used, column_of_item = items[np.diff(items, prepend=NONE) > 0], np.zeros(self.catalog, np.int32)
        column_of_item[used] = np.arange(1, len(used) + 1)
        places = np.zeros((len(self.items), len(used) + 1), np.min_scalar_type(self.items.shape[1]))
        places[user, column_of_item[self.items[found]]] = place + 1
        return column_of_item, places

    def entries_of(self, matrix: csr_matrix | np.ndarray) -> np.ndarray:
        """(users, places), from users × items. The time follows the entries, not the size of the catalogue."""
        if isinstance(matrix, np.ndarray):
            return np.asarray(matrix.take(self.items + self.catalog * np.arange(len(matrix))[:, None]))
        column_of_item, places = self._lookup
        row_starts = np.repeat(np.arange(len(places)) * places.shape[1], np.diff(matrix.indptr))
        place = places.take(row_starts + column_of_item.take(matrix.indices)).astype(np.int32)
        by_place = csr_matrix((matrix.data, place, matrix.indptr), (len(places), self.items.shape[1] + 1))
        return np.asarray(by_place.toarray()[:, 1:])


class Relation(ABC):
    @abstractmethod
    def applied(self, view: csr_matrix) -> csr_matrix | np.ndarray:
        """What `at` needs of each user."""

    @abstractmethod
    def at(self, applied: list, candidates: Candidates) -> list[np.ndarray]:
        """The candidates' scores, for each of several views."""

    @abstractmethod
    def between(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """(sources, targets), dense."""


def _in_units(strengths: np.ndarray, counts: np.ndarray) -> F32:
    """The factor that brings a typical item's strongest link to 1, so that a ranker can move between samples."""
    linked = strengths > 0
    return F32(counts[linked].sum() / (counts[linked] @ strengths[linked])) if counts[linked].any() else F32(0)


@dataclass(frozen=True)
class Links(Relation):
    weights: csr_matrix

    @classmethod
    def of(cls, weights: csr_matrix, counts: np.ndarray) -> Self:
        return cls(with_data(weights, weights.data * _in_units(row_maxima(weights), counts)))

    def applied(self, view: csr_matrix) -> csr_matrix | np.ndarray:
        """Dense where it would be nearly so anyway, which is three times as fast."""
        terms = (self.weights.indptr[view.indices + 1] - self.weights.indptr[view.indices]).sum()
        is_dense = terms > _DENSE_FROM * view.shape[0] * view.shape[1]
        return dense_product(view, self.weights) if is_dense else view @ self.weights

    def at(self, applied: list, candidates: Candidates) -> list[np.ndarray]:
        return [candidates.entries_of(scores) for scores in applied]

    def between(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return np.asarray(self.weights[sources][:, targets].toarray())


@dataclass(frozen=True)
class Factors(Relation):
    """From item i to item j: sources[i] · targets[j]."""

    sources: HeadVectors
    targets: HeadVectors

    @classmethod
    def of(cls, sources: HeadVectors, targets: HeadVectors, counts: np.ndarray) -> Self:
        to_itself = row_dots(sources.vectors, targets.vectors)[sources.places]
        return cls(HeadVectors(sources.vectors * _in_units(to_itself, counts), sources.places), targets)

    def applied(self, view: csr_matrix) -> np.ndarray:
        return np.asarray(with_columns(view, self.sources.places, len(self.sources.vectors)) @ self.sources.vectors)

    def at(self, applied: list[np.ndarray], candidates: Candidates) -> list[np.ndarray]:
        queries, scores = np.stack(applied, axis=2), np.empty((*candidates.items.shape, len(applied)), F32)
        for users in slices(len(queries), _USERS_GATHERED):
            scores[users] = self.targets[candidates.items[users]] @ queries[users]
        return list(np.moveaxis(scores, 2, 0))

    def between(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return np.asarray(self.sources[sources] @ self.targets[targets].T)


@dataclass(frozen=True)
class SharedContent(Relation):
    """The cosine of two items' features, in which rare features weigh more."""

    features: csr_matrix

    def applied(self, view: csr_matrix) -> np.ndarray:
        return np.asarray((view @ self.features).toarray())

    def at(self, applied: list[np.ndarray], candidates: Candidates) -> list[np.ndarray]:
        (users, places), width = candidates.items.shape, self.features.shape[1]
        rows = self.features[candidates.items.ravel()]
        # Each user's candidates read that user's own part of the profiles, which are laid end to end.
        columns = rows.indices + np.repeat(np.arange(users, dtype=np.int32) * width, np.diff(rows.indptr[::places]))
        shifted = csr_matrix((rows.data, columns, rows.indptr), (users * places, users * width))
        return [(shifted @ profiles.ravel()).reshape(users, places) for profiles in applied]

    def between(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return np.asarray((self.features[sources] @ self.features[targets].T).toarray())
