"""The default method: how likely the user is to pick an item × how likely they are to like it.

pick  = (learned weights + links + interest + era, each with a weight)₊ × exp(a · content affinity) × count^b
like  = logistic((predicted rating − centre) / spread), on explicit ratings only
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_matrix

from recsys_spark.components import eras
from recsys_spark.components.eras import Eras
from recsys_spark.components.features import Features, user_tastes
from recsys_spark.components.interest import Interest
from recsys_spark.components.item_weights import ItemWeights
from recsys_spark.components.liking import liking_curve
from recsys_spark.components.links import Links
from recsys_spark.components.model import FittedModel, Needs
from recsys_spark.components.rating import Rating
from recsys_spark.components.validation import Choices
from recsys_spark.data.dataset import Statistics
from recsys_spark.kernels.arrays import F32, batches, row_dots, row_of_entry
from recsys_spark.kernels.pairs import dense_product
from recsys_spark.kernels.ranking import contains
from recsys_spark.kernels.topn import NONE, Ranked, best_of, largest_by_row, merge, strike_out, top_n
from recsys_spark.methods import interest
from recsys_spark.methods.method import Method
from recsys_spark.methods.scorers import Regression
from recsys_spark.methods.scoring import Limits, Scorer, TopN, Users

SCORED_IN_FULL = 8192  # items past the most rated ones are scored only where a weight or a link leads to them
_FLOOR = 1e-4  # of the popularity, so that items without any signal still have an order

Product = Callable[[np.ndarray, np.ndarray], np.ndarray]  # of users' vectors with items' vectors


@dataclass(frozen=True)
class Blend(Scorer):
    """Each of the three dense terms is a product of a user's vector with an item's."""

    source: str
    stats: Statistics
    counts: np.ndarray
    links: csr_matrix  # from all items to these
    appeal: np.ndarray  # interest vectors and era shares
    era_edges: list[float] | None
    history_tastes: np.ndarray  # of all items
    tastes: np.ndarray  # content vectors
    boost: np.ndarray  # count^b
    liking: np.ndarray | None  # rating vectors, mean and 1, scaled to give minus the logit
    interest: Regression | None

    def parts_of(self, users: Users) -> tuple[csr_matrix, np.ndarray, np.ndarray, np.ndarray | None]:
        """The strengths of the users' interactions, and their side of the three products."""
        strengths, ones = self.stats.strengths(users.ratings), np.ones((len(users), 1), F32)
        appeal = [users.factors(Interest.name)] if self.interest else [ones[:, :0]]
        if self.era_edges is not None:
            appeal.append(eras.user_periods(users.history, self.era_edges))
        liking = None
        if self.liking is not None:
            liking = np.hstack([users.factors(Rating.name), ones, users.bias(Rating.name)[:, None]])
        return strengths, np.hstack(appeal), user_tastes(strengths, self.history_tastes), liking

    def _combined(self, linked: np.ndarray, vectors: list, product: Product, items: np.ndarray | slice) -> np.ndarray:
        appeal, taste, liking = vectors
        score = linked
        if appeal.shape[1]:
            score += product(appeal, self.appeal)
        np.maximum(score, ((self.counts[items] + 0.5) * _FLOOR / self.stats.raters).astype(F32), out=score)
        score *= self.boost[items]
        if taste.shape[1]:
            tilt = product(taste, self.tastes)
            score *= np.exp(tilt, out=tilt)
        if self.liking is not None:
            odds = product(liking, self.liking)
            with np.errstate(over="ignore"):
                np.exp(odds, out=odds)
            odds += 1
            score /= odds
        return score

    def scores(self, users: Users) -> np.ndarray:
        strengths, *vectors = self.parts_of(users)
        return self._combined(dense_product(strengths, self.links), vectors, lambda u, v: u @ v.T, slice(None))

    def credits(self, user: Users, items: np.ndarray, sources: np.ndarray) -> np.ndarray:
        """The terms of the sum in `pick`, which the other factors scale alike; without a sum, those of the affinity."""
        own = user.ratings.indices
        strengths, rank = self.stats.strength(user.ratings.data), self.interest.factors.shape[1] if self.interest else 0
        if not self.links.nnz and not self.appeal.shape[1]:
            return np.asarray(self.tastes[items] @ self.history_tastes[own].T * strengths)
        credits = self.links[own][:, items].toarray().T * strengths
        if self.interest:
            credits = credits + self.interest.terms(user.ratings, self.appeal[items, :rank])
        if self.era_edges is not None:
            times = user.history.entry_times
            credits = credits + self.appeal[items, rank:][:, np.searchsorted(self.era_edges, times)] * np.isfinite(
                times
            )
        return np.asarray(credits)

    def only(self, items: np.ndarray) -> "Blend":
        """The same scores, for these items alone."""
        columns = {name: getattr(self, name)[items] for name in ("counts", "appeal", "tastes", "boost")}
        return replace(
            self, links=self.links[:, items], liking=None if self.liking is None else self.liking[items], **columns
        )

    def shortlist(self, users: Users, n: int, limits: Limits) -> TopN:
        allowed = np.flatnonzero(limits.allowed).astype(np.int32)
        allowed = allowed[np.argsort(-self.counts[allowed], kind="stable")]
        size = max(SCORED_IN_FULL, 2 * n)
        head, tail = allowed[:size], allowed[size:]
        best, on_head, excluded = Ranked.empty(len(users), n), self.only(head), limits.excluded[:, head]
        for batch in batches(len(users), len(head)):
            best.put(batch, top_n(strike_out(on_head.scores(users[batch]), excluded[batch]), n, head))
        if len(tail):
            on_tail, excluded = self.only(tail), limits.excluded[:, tail]
            for batch in batches(len(users), 8 * n + 1000):
                found = on_tail._linked_items(users[batch], n, excluded[batch])
                best.put(
                    batch,
                    merge(Ranked(best.columns[batch], best.scores[batch]), Ranked(tail[found.columns], found.scores)),
                )
            # A user who has seen most of the head needs the whole tail to fill a list.
            short = np.flatnonzero(best.columns[:, -1] == NONE)
            best.put(short, Ranked(*super().shortlist(users[short], n, limits.for_rows(short))[:2]))
        return TopN.of(best, self.source)

    def _linked_items(self, users: Users, n: int, excluded: csr_matrix) -> Ranked:
        strengths, *vectors = self.parts_of(users)
        linked = strengths @ self.links
        items, weights = largest_by_row(linked, 3 * n, ~contains(excluded, row_of_entry(linked), linked.indices))
        found = user, _ = np.nonzero(items != NONE)

        def product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
            return row_dots(left[user], right[items[found]])

        weights[found] = self._combined(weights[found], vectors, product, items[found])
        return best_of(items, weights, n)


def build(model: FittedModel, weights: Mapping[str, float], source: str = "auto") -> Blend:
    data, size, counts = model.data, len(model.data.catalog), model.data.catalog.counts
    links, appeal = csr_matrix((size, size), dtype=F32), [np.zeros((size, 0), F32)]
    if weight := weights.get(ItemWeights.name):
        links += model[ItemWeights].weights * F32(weight)
    if weight := weights.get(Links.name):
        links += model[Links].weights * F32(weight)
    if weight := weights.get(Interest.name):
        appeal.append(model[Interest].factors * F32(weight))
    if weight := weights.get(Eras.name):
        appeal.append(model[Eras].shares * F32(weight))
    tastes = model[Features].item_tastes(counts) if weights.get("content") else np.zeros((size, 0), F32)

    liking = None
    if not data.stats.implicit:
        rating, (centre, spread) = model[Rating], liking_curve(data.stats)
        liking = (np.column_stack([rating.factors, rating.mean - centre, np.ones(size)]) / -spread).astype(F32)
    return Blend(
        source=source,
        stats=data.stats,
        counts=counts,
        links=links,
        appeal=np.hstack(appeal),
        era_edges=model[Eras].edges if weights.get(Eras.name) else None,
        history_tastes=tastes,
        tastes=(tastes * weights.get("content", 0)).astype(F32),
        boost=(((counts + 1) / (counts.max() + 1)) ** weights.get("popularity", 0)).astype(F32),
        liking=liking,
        interest=interest.scorer(model).regression if weights.get(Interest.name) else None,
    )


def needs_of_liking(model: FittedModel) -> Needs:
    return [] if model.data.stats.implicit else [Rating]


def needs(model: FittedModel) -> Needs:
    """Only the signals that have a weight are trained."""
    yield from (Features, Choices)
    yield from (signal for signal in (ItemWeights, Links, Eras, Interest) if model[Choices].blend.get(signal.name))
    yield from needs_of_liking(model)


METHOD = Method(lambda model: build(model, model[Choices].blend), needs)
