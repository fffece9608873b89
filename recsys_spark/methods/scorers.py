"""The three shapes that most methods have: a product of vectors, a sparse sum, or one ranking for all."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix

from recsys_spark.data.dataset import Statistics
from recsys_spark.data.history import Users
from recsys_spark.kernels.arrays import F32, batches, row_dots, row_of_entry, slices
from recsys_spark.kernels.lazy import lazy
from recsys_spark.kernels.topn import (
    Limits,
    ProductSearch,
    Ranked,
    best_in_order,
    best_positive,
)
from recsys_spark.methods.scoring import Scorer, TopN, source_code

_PAIRS_AT_ONCE = 1 << 15
_DENSE_UP_TO = 20_000  # items
_FADED = 1e-7  # where users share items only among a few, their vectors shrink towards 0 but never get there


def stretch_factor(best: np.ndarray) -> np.ndarray:
    """The factor that brings the best score, less the mean, to 1."""
    return np.asarray(np.divide(1, best, out=np.zeros_like(best), where=best > 1e-6))


def comparable(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each user's scores, moved so that the mean item has 0 and the best has 1; and the factor that did it."""
    scores -= scores.mean(axis=1, keepdims=True)
    factor = stretch_factor(scores.max(axis=1, keepdims=True))
    scores *= factor
    return scores, factor


@dataclass(frozen=True)
class Regression:
    """How a user's vector comes from their history: θ = A⁻¹ (Σ w t m + p), with A = Σ w m·mᵀ + `shared` + variances.

    So a score θ·v is a sum with one term for each of the user's items, and one for the prior.
    """

    factors: np.ndarray
    shared: np.ndarray  # one wider than the factors if the user has a bias
    offsets: np.ndarray | None = None  # on ratings, t = rating − offset and w = 1
    variances: np.ndarray | None = None  # each item's addition to the diagonal
    confidence: tuple[float, Statistics] | None = None  # on clicks, w = α × strength and w t = α × strength + 1
    per_rating: float = 0.0  # each item's further addition to the diagonal, where λ counts for each rating

    @lazy
    def _biased(self) -> bool:
        return len(self.shared) > self.factors.shape[1]

    def terms(self, ratings: csr_matrix, directions: np.ndarray) -> np.ndarray:
        """(directions, history). A bias adds to every item alike, so it explains none."""
        vectors = np.pad(
            self.factors[ratings.indices].astype(float), ((0, 0), (int(self._biased), 0)), constant_values=1
        )
        if self.confidence:
            strength = self.confidence[1].strength(ratings.data)
            weight = self.confidence[0] * strength
            pull = weight + (strength > 0)
        else:
            assert self.offsets is not None
            weight, pull = np.ones(ratings.nnz), ratings.data - self.offsets[ratings.indices]
        system = vectors.T @ (vectors * weight[:, None]) + self.shared
        system += self.per_rating * ratings.nnz * np.eye(len(system))
        if self.variances is not None:
            system += np.diag(self.variances[ratings.indices].sum(axis=0))
        return directions @ np.linalg.solve(system, vectors.T * pull)[int(self._biased) :]


@dataclass(frozen=True)
class FactorScorer(Scorer):
    """mean + bias + θ·x."""

    source: str
    component: str  # whose user factors it reads
    means: np.ndarray
    regression: Regression
    rates: bool = False
    known: np.ndarray | bool = True

    @property
    def factors(self) -> np.ndarray:
        return self.regression.factors

    def scores(self, users: Users) -> np.ndarray:
        scores = users.factors(self.component) @ self.factors.T
        scores += self.means.astype(F32)
        scores += users.bias(self.component)[:, None]
        return np.asarray(scores)

    def shortlist(self, users: Users, n: int, limits: Limits) -> TopN:
        queries = users.factors(self.component)
        lengths = row_dots(queries, queries)
        search = ProductSearch(
            self.factors, self.means.astype(F32), limits.allowed, float(np.sqrt(lengths.sum() / max(len(users), 1)))
        )
        # A user with θ = 0, where all means are equal, would get a list in the order of the ids.
        able = np.flatnonzero((lengths > _FADED**2) | (np.ptp(self.means) > 0))
        items, scores = search.best(queries[able], n, limits.excluded[able])
        best = Ranked.empty(len(users), n)
        best.put(able, Ranked(items, scores + users[able].bias(self.component)[:, None]))
        return TopN.of(best, self.source)

    def predict(self, users: Users, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values = self.means[items] + users.bias(self.component)
        for at in slices(len(items), _PAIRS_AT_ONCE):
            values[at] += row_dots(users[at].factors(self.component), self.factors[items[at]])
        return values, np.full(len(items), source_code(self.source), np.uint8)

    def pair_scores(self, users: Users, pairs: csr_matrix) -> np.ndarray:
        return self.predict(users[row_of_entry(pairs)], pairs.indices)[0].astype(F32)

    def knows(self) -> np.ndarray | bool:
        return self.known

    def credits(self, user: Users, items: np.ndarray, sources: np.ndarray) -> np.ndarray:
        return self.regression.terms(user.ratings, self.factors[items])


class SparseScorer(Scorer):
    """Most items score 0, and only those above 0 are listed."""

    @abstractmethod
    def sparse_scores(self, users: Users) -> csr_matrix: ...

    def scores(self, users: Users) -> np.ndarray:
        return np.asarray(self.sparse_scores(users).toarray())

    def pair_scores(self, users: Users, pairs: csr_matrix) -> np.ndarray:
        scores = super().pair_scores(users, pairs)
        return np.where(scores > 0, scores, -np.inf)

    def shortlist(self, users: Users, n: int, limits: Limits) -> TopN:
        best = Ranked.empty(len(users), n)
        for batch in batches(len(users), min(len(limits.allowed), _DENSE_UP_TO)):
            scores = self.sparse_scores(users[batch])
            best.put(
                batch,
                best_positive(
                    scores.toarray() if scores.shape[1] <= _DENSE_UP_TO else scores, n, limits.for_rows(batch)
                ),
            )
        return TopN.of(best, self.source)


@dataclass(frozen=True)
class SameForAll(Scorer):
    """One ranking for every user, known or not."""

    source: str
    values: np.ndarray

    def scores(self, users: Users) -> np.ndarray:
        return np.tile(self.values.astype(F32), (len(users), 1))

    def pair_scores(self, users: Users, pairs: csr_matrix) -> np.ndarray:
        return np.asarray(self.values[pairs.indices], F32)

    def for_newcomers(self) -> np.ndarray:
        return self.values

    def shortlist(self, users: Users, n: int, limits: Limits) -> TopN:
        order = np.flatnonzero(limits.allowed if len(users) else [])
        order = order[np.argsort(-self.values[order].astype(F32), kind="stable")].astype(np.int32)
        return TopN.of(best_in_order(order, self.values, n, limits.excluded), self.source)
