"""The default method: how likely the user is to pick an item × how likely they are to like it.

pick  = (learned weights + links + interest + era, each with a weight)₊ × exp(a · content affinity) × count^b
like  = logistic((predicted rating − centre) / spread), on explicit ratings only
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_matrix

from recsys_spark.engine.base import Channel
from recsys_spark.ingest.dataset import Facts
from recsys_spark.kernels.arrays import F32, row_dots, row_of_entry, unit_rows
from recsys_spark.kernels.pairs import dense_product
from recsys_spark.kernels.projection import project
from recsys_spark.kernels.ranking import contains
from recsys_spark.kernels.topn import NONE, Ranked, best_of, largest_by_row, merge, strike_out, top_n
from recsys_spark.models import eras, interest, rating
from recsys_spark.models.item_weights import picks
from recsys_spark.models.model import Model
from recsys_spark.models.popular import liking_line
from recsys_spark.models.scorers import Regression
from recsys_spark.models.scoring import Limits, Picks, Scorer, Users, batches

SIGNALS = ("item_weights", "links", "interest", "eras")
SCORED_IN_FULL = 8192  # items past the most rated ones are scored only where a weight or a link leads to them
_TASTE_WIDTH = 32
_FLOOR = 1e-4  # of the popularity, so that items without any signal still have an order

Product = Callable[[np.ndarray, np.ndarray], np.ndarray]  # of users' vectors with items' vectors


@dataclass
class Blend(Scorer):
    """Each of the three dense terms is a product of a user's vector with an item's."""

    source: str
    inputs: dict[str, Channel]
    facts: Facts
    counts: np.ndarray
    links: csr_matrix  # from all items to these
    appeal: np.ndarray  # interest vectors and era shares
    era_edges: np.ndarray | None
    history_tastes: np.ndarray  # of all items
    tastes: np.ndarray  # content vectors
    boost: np.ndarray  # count^b
    liking: np.ndarray | None  # rating vectors, mean and 1, scaled to give minus the logit
    interest: Regression | None

    def parts_of(self, users: Users) -> tuple[csr_matrix, np.ndarray, np.ndarray, np.ndarray | None]:
        """The users' picks, and their side of the three products."""
        picked, ones = picks(users.ratings, self.facts), np.ones((len(users), 1), F32)
        appeal = [users.of("interest", "factors")] if "interest" in self.inputs else [ones[:, :0]]
        if self.era_edges is not None:
            appeal.append(eras.profiles(users.times, self.era_edges))
        taste = picked @ self.history_tastes / (picked @ np.ones((picked.shape[1], 1), F32) + 3)
        liking = (
            None
            if self.liking is None
            else np.hstack([users.of("rating", "factors"), ones, users.of("rating", "bias")[:, None]])
        )
        return picked, np.hstack(appeal), taste, liking

    def _combined(self, linked: np.ndarray, vectors: list, product: Product, items: np.ndarray | slice) -> np.ndarray:
        appeal, taste, liking = vectors
        score = linked
        if appeal.shape[1]:
            score += product(appeal, self.appeal)
        np.maximum(score, ((self.counts[items] + 0.5) * _FLOOR / self.facts.raters).astype(F32), out=score)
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
        picked, *vectors = self.parts_of(users)
        return self._combined(dense_product(picked, self.links), vectors, lambda u, v: u @ v.T, slice(None))

    def credits(self, user: Users, items: np.ndarray, sources: np.ndarray) -> np.ndarray:
        """The terms of the sum in `pick`, which the other factors scale alike; without a sum, those of the affinity."""
        own = user.ratings.indices
        picked, rank = picks(user.ratings, self.facts).data, self.interest.factors.shape[1] if self.interest else 0
        if not self.links.nnz and not self.appeal.shape[1]:
            return np.asarray(self.tastes[items] @ self.history_tastes[own].T * picked)
        credits = self.links[own][:, items].toarray().T * picked
        if self.interest:
            credits = credits + self.interest.terms(user.ratings, self.appeal[items, :rank])
        if self.era_edges is not None:
            times = user.times.data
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

    def shortlist(self, users: Users, n: int, limits: Limits) -> Picks:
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
        return Picks.of(best, self.source)

    def _linked_items(self, users: Users, n: int, excluded: csr_matrix) -> Ranked:
        picked, *vectors = self.parts_of(users)
        linked = picked @ self.links
        items, weights = largest_by_row(linked, 3 * n, ~contains(excluded, row_of_entry(linked), linked.indices))
        found = user, _ = np.nonzero(items != NONE)

        def product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
            return row_dots(left[user], right[items[found]])

        weights[found] = self._combined(weights[found], vectors, product, items[found])
        return best_of(items, weights, n)


def build(model: Model, weights: Mapping[str, float], *, with_liking: bool = True, source: str = "auto") -> Blend:
    """Trains only the signals that have a weight."""
    data, size = model.data, len(model.data.catalog)
    counts, used = data.catalog.counts, {name: model.part(name) for name in SIGNALS if weights.get(name)}
    links, appeal = csr_matrix((size, size), dtype=F32), [np.zeros((size, 0), F32)]
    for name, part in used.items():
        if "weights" in part.items:
            links += part.items["weights"] * F32(weights[name])
        else:
            appeal.append(part.items["factors" if name == "interest" else "shares"] * F32(weights[name]))
    inputs = model.users_of("interest") if "interest" in used else {}
    regression = interest.scorer(model).regression if "interest" in used else None

    tastes = np.zeros((size, 0), F32)
    if weights.get("content"):
        tastes = unit_rows(project(model.part("features").items["dense"], _TASTE_WIDTH))
        tastes = tastes - (counts @ tastes / counts.sum()).astype(F32)
    boost = (((counts + 1) / (counts.max() + 1)) ** weights.get("popularity", 0)).astype(F32)

    liking = None
    if with_liking and not data.facts.implicit:
        rated, (centre, spread) = rating.scorer(model), liking_line(data.facts)
        liking = (np.column_stack([rated.factors, rated.means - centre, np.ones(size)]) / -spread).astype(F32)
        inputs = inputs | rated.inputs
    edges = np.array(used["eras"].facts["edges"]) if "eras" in used else None
    weighted_tastes = (tastes * weights.get("content", 0)).astype(F32)
    return Blend(
        source,
        inputs,
        data.facts,
        counts,
        links,
        np.hstack(appeal),
        edges,
        tastes,
        weighted_tastes,
        boost,
        liking,
        regression,
    )


def scorer(model: Model) -> Blend:
    return build(model, model.part("validation").facts["blend"])
