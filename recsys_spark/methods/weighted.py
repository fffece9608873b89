"""The weighted hybrid: a sum of its members' scores."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix

from recsys_spark.components.features import Features
from recsys_spark.components.model import FittedModel, Needs
from recsys_spark.data.history import Users
from recsys_spark.kernels.arrays import F32, batches, row_dots, row_maxima, row_of_entry, with_data
from recsys_spark.kernels.lazy import lazy
from recsys_spark.kernels.topn import Limits, ProductSearch, Ranked, best_of_entries
from recsys_spark.methods.hybrid_weights import USUAL_WEIGHTS, HybridWeights
from recsys_spark.methods.members import member_weights, needs_of
from recsys_spark.methods.method import Method
from recsys_spark.methods.registry import method_named
from recsys_spark.methods.scorers import FactorScorer, SparseScorer, comparable, stretch_factor
from recsys_spark.methods.scoring import Hybrid, Scorer, TopN, source_code

_USERS_AT_ONCE = 512


@dataclass(frozen=True)
class Weighted(Hybrid):
    """Predicted ratings are blended as they are. Beside any other score, all are made comparable first."""

    source = "weighted"

    weights: np.ndarray
    items: int

    @property
    def rates(self) -> bool:  # type: ignore[override]
        return any(member.rates for member in self.members)

    @property
    def _all_rate(self) -> bool:
        return all(member.rates for member in self.members)

    @lazy
    def _shares(self) -> np.ndarray:
        return self._shared_out(self.weights)

    @lazy
    def _rating_shares(self) -> np.ndarray:
        return self._shared_out(self.weights * [member.rates for member in self.members])

    def _shared_out(self, weights: np.ndarray) -> np.ndarray:
        """(members, items): a member that knows nothing of an item leaves its weight to those that do."""
        known = weights[:, None] * np.array([np.broadcast_to(member.knows(), self.items) for member in self.members])
        shares = np.where(known.any(axis=0), known, weights[:, None])
        return (shares / shares.sum(axis=0)).astype(F32)

    def scores(self, users: Users) -> np.ndarray:
        total = np.zeros((len(users), self.items), F32)
        for member, share in zip(self.members, self._shares, strict=True):
            scores = member.scores(users) if self._all_rate else comparable(member.scores(users))[0]
            scores *= share
            total += scores
        return total

    def shortlist(self, users: Users, n: int, limits: Limits) -> TopN:
        """The members' products are joined into one, of which a search can skip much."""
        if not len(users) or not all(isinstance(member, FactorScorer | SparseScorer) for member in self.members):
            return super().shortlist(users, n, limits)
        keys = [_keys(member, self.items) for member in self.members]
        centres = [own.mean(axis=0, dtype=np.float64) for own in keys]
        joined = np.hstack([own * share[:, None] for own, share in zip(keys, self._shares, strict=True)])
        highest = np.array([self._highest(member, users) for member in self.members])
        varying = np.concatenate([np.ptp(own, axis=0) > 0 for own in keys])
        best, search = Ranked.empty(len(users), n), None
        for batch in np.split(np.arange(len(users)), range(_USERS_AT_ONCE, len(users), _USERS_AT_ONCE)):
            queries, bonus = self._terms(users[batch], centres, highest[:, batch])
            has_vector = queries[:, varying].any(axis=1)
            if has_vector.any():
                search = search or _JoinedSearch(joined, queries[has_vector], limits.allowed)
                best.put(
                    batch[has_vector],
                    search.best(queries[has_vector], n, limits.excluded[batch[has_vector]], bonus[has_vector]),
                )
            if not has_vector.all():
                # All items but those of the sparse rest tie, so only those that it raises are listed.
                rest, shifts = bonus[~has_vector], queries[~has_vector].any(axis=0)
                raised = rest.data > 0
                rest.data += row_dots(
                    queries[~has_vector][:, shifts][row_of_entry(rest)], joined[:, shifts][rest.indices]
                )
                best.put(batch[~has_vector], best_of_entries(rest, raised, n, limits.for_rows(batch[~has_vector])))
        return TopN.of(best, self.source)

    def _highest(self, member: Scorer, users: Users) -> np.ndarray:
        """Each user's best score of all, where `_terms` needs it and cannot see it."""
        if self._all_rate or isinstance(member, SparseScorer):
            return np.zeros(len(users), F32)
        unlimited = Limits(np.ones(self.items, bool), csr_matrix((len(users), self.items), dtype=F32))
        return member.shortlist(users, 1, unlimited).scores[:, 0]

    def _terms(self, users: Users, centres: list[np.ndarray], highest: np.ndarray) -> tuple[np.ndarray, csr_matrix]:
        """`scores`, as queries for the joined keys and a sparse rest."""
        queries, bonus = [], csr_matrix((len(users), self.items), dtype=F32)
        for member, share, centre, best in zip(self.members, self._shares, centres, highest, strict=True):
            query = _queries(member, users)
            rest = member.sparse_scores(users) if isinstance(member, SparseScorer) else None
            if not self._all_rate:
                mean = query @ centre if rest is None else rest @ np.full(self.items, 1 / self.items, F32)
                factor = stretch_factor((best if rest is None else row_maxima(rest)) - mean).astype(F32)
                query[:, -1] -= mean
                query *= factor[:, None]
                if rest is not None:
                    bonus += with_data(rest, rest.data * factor[row_of_entry(rest)] * share[rest.indices])
            queries.append(query)
        return np.hstack(queries), bonus

    def predict(self, users: Users, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        pairs = zip(self.members, self._rating_shares, strict=True)
        values = sum(member.predict(users, items)[0] * share[items] for member, share in pairs if member.rates)
        return np.asarray(values), np.full(len(items), source_code(self.source), np.uint8)

    def credits_of_each(self, users: Users, top: TopN) -> Iterator[np.ndarray]:
        for batch in batches(len(users), self.items):
            some, listed = users[batch], top.for_rows(batch)
            weights = self._shares[:, listed.items, None]  # (members, users, places, 1)
            if not self._all_rate:
                weights = weights * np.array([comparable(m.scores(some))[1] for m in self.members])[..., None]
            for row, credits in enumerate(zip(*(m.credits_of_each(some, listed) for m in self.members), strict=True)):
                yield (weights[:, row] * credits).sum(axis=0)


def _keys(member: Scorer, items: int) -> np.ndarray:
    """A member's score is query·key, plus its sparse scores. The last key is 1, so a query can shift all scores."""
    own = [member.factors, member.means] if isinstance(member, FactorScorer) else []
    return np.column_stack([*own, np.ones(items)]).astype(F32)


def _queries(member: Scorer, users: Users) -> np.ndarray:
    if not isinstance(member, FactorScorer):
        return np.zeros((len(users), 1), F32)
    return np.column_stack([users.factors(member.component), np.ones(len(users), F32), users.bias(member.component)])


class _JoinedSearch:
    """A search whose keys are centred, and scaled as the queries are: otherwise their lengths would bound nothing."""

    def __init__(self, keys: np.ndarray, typical_queries: np.ndarray, allowed: np.ndarray) -> None:
        self._centre = keys.mean(axis=0, dtype=np.float64).astype(F32)
        self._scale = np.abs(typical_queries).mean(axis=0) + F32(1e-6)
        keys = (keys - self._centre) * self._scale
        self._search = ProductSearch(keys, np.zeros(len(keys), F32), allowed)

    def best(self, queries: np.ndarray, n: int, excluded: csr_matrix, bonus: csr_matrix) -> Ranked:
        items, scores = self._search.best(queries / self._scale, n, excluded, bonus)
        return Ranked(items, scores + (queries @ self._centre)[:, None])


def _weights(model: FittedModel) -> dict[str, float]:
    learned = model.settings.hybrid.weights == "learned"
    weights = model[HybridWeights].weights if learned else member_weights(model, USUAL_WEIGHTS)
    return {name: weight for name, weight in weights.items() if weight}


def needs(model: FittedModel) -> Needs:
    yield Features
    if model.settings.hybrid.weights == "learned":
        yield HybridWeights
    yield from needs_of(model, map(method_named, _weights(model)))


def scorer(model: FittedModel) -> Weighted:
    weights = _weights(model)
    members = [method_named(name).scorer(model) for name in weights]
    return Weighted(members, np.array([*weights.values()]), len(model.data.catalog))


METHOD = Method(scorer, needs, predicts=True)
