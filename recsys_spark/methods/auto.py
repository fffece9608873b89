"""The default method: a few hundred candidates for each user, put in order by the learned ranker."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_matrix
from scipy.special import expit, logsumexp

from recsys_spark.components.model import FittedModel, Needs
from recsys_spark.data.history import Users
from recsys_spark.kernels.arrays import F32, slices
from recsys_spark.kernels.topn import NONE, Limits, Ranked, best_of
from recsys_spark.methods.method import Method
from recsys_spark.methods.scoring import Scorer, TopN
from recsys_spark.ranking import signals
from recsys_spark.ranking.candidates import FROM_CHART
from recsys_spark.ranking.evidence import USERS_AT_ONCE, Evidence
from recsys_spark.ranking.ranker import Ranker, ranker_kind
from recsys_spark.ranking.relations import Candidates
from recsys_spark.ranking.signals import Signals

_PLACES_AT_ONCE = 512


@dataclass(frozen=True)
class Auto(Scorer):
    source = "auto"
    usual_depth = 150

    signals: Signals
    ranker: Ranker
    fills_lists: bool = True  # whether it finds more candidates for a list that is longer than usual

    def sparing(self) -> "Auto":
        return replace(self, fills_lists=False)

    def _batches(self, users: Users, n: int) -> Iterator[tuple[slice, Evidence]]:
        at_once = max(1, USERS_AT_ONCE * FROM_CHART // max(n, FROM_CHART))
        for batch in slices(len(users), at_once):
            yield batch, Evidence(self.signals, users[batch])

    def _chances(self, evidence: Evidence, chosen: Candidates) -> np.ndarray:
        """From 0 to 1; for all but the very best, about the item's share of what the user will like next."""
        usual = self.ranker.scores(evidence.describe(evidence.usual))
        scores = usual if chosen is evidence.usual else self.ranker.scores(evidence.describe(chosen))
        total = logsumexp(usual, axis=1, keepdims=True)
        total[~np.isfinite(total)] = 0  # for a user who has seen everything
        return np.where(chosen.items == NONE, -np.inf, expit(scores - total)).astype(F32)

    def scores(self, users: Users) -> np.ndarray:
        """0 for the items that are no candidates."""
        scores = np.zeros((len(users), len(self.signals.chart)), F32)
        for batch, evidence in self._batches(users, 0):
            found = user, _ = np.nonzero(evidence.usual.items != NONE)
            scores[batch][user, evidence.usual.items[found]] = self._chances(evidence, evidence.usual)[found]
        return scores

    def shortlist(self, users: Users, n: int, limits: Limits) -> TopN:
        best = Ranked.empty(len(users), n)
        fewest = n if self.fills_lists else 0
        for batch, evidence in self._batches(users, fewest):
            within = limits.for_rows(batch)
            is_usual = fewest <= FROM_CHART and within.equals(evidence.own_limits)
            chosen = evidence.usual if is_usual else evidence.candidates(within, fewest)
            best.put(batch, best_of(chosen.items, self._chances(evidence, chosen), n))
        return TopN.of(best, self.source)

    def pair_scores(self, users: Users, pairs: csr_matrix) -> np.ndarray:
        scores = np.empty(pairs.nnz, F32)
        for batch, evidence in self._batches(users, 0):
            starts, counts = pairs.indptr[:-1][batch, None], np.diff(pairs.indptr)[batch, None]
            for first in range(0, counts.max(), _PLACES_AT_ONCE):
                place = np.arange(first, min(first + _PLACES_AT_ONCE, counts.max()))
                entries, real = starts + place, place < counts
                items = np.where(real, pairs.indices.take(entries, mode="clip"), NONE)
                scores[entries[real]] = self._chances(evidence, Candidates(items, pairs.shape[1]))[real]
        return scores

    def credits_of_each(self, users: Users, top: TopN) -> Iterator[np.ndarray]:
        for batch, evidence in self._batches(users, top.items.shape[1]):
            described = evidence.describe(Candidates(top.items[batch], len(self.signals.chart)))
            yield from evidence.credits(described, self.ranker.slopes(described))


def scorer(model: FittedModel) -> Auto:
    ranker = model[ranker_kind(model)]
    return Auto(Signals.of(model, ranker.rehearsed_share), ranker)


def needs(model: FittedModel) -> Needs:
    yield from signals.needs(model)
    yield ranker_kind(model)


METHOD = Method(scorer, needs)
