"""The ranker's inputs: all that the signals say of a batch of users and their candidates."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from recsys_spark.components.rating import Rating
from recsys_spark.components.trends import ages_of
from recsys_spark.data.history import Users
from recsys_spark.kernels.arrays import F32
from recsys_spark.kernels.lazy import lazy
from recsys_spark.kernels.topn import NONE, Limits
from recsys_spark.ranking import candidates
from recsys_spark.ranking.own_items import HABIT, own_traits
from recsys_spark.ranking.relations import Candidates
from recsys_spark.ranking.signals import Signal, Signals
from recsys_spark.ranking.views import Views

USERS_AT_ONCE = 256
_KNEE = 0.01  # of a typical item's strongest link; above it, a score counts by its logarithm
_BENEFIT_OF_DOUBT = 0.25  # in such links


@dataclass(frozen=True)
class Described:
    """Each array ends in (users, places)."""

    items: np.ndarray
    names: list[str]
    inputs: np.ndarray  # one for each name
    offsets: np.ndarray  # what dislikes take off the score; −inf for an empty place


@dataclass(frozen=True)
class Evidence:
    signals: Signals
    users: Users

    @lazy
    def views(self) -> Views:
        return Views.of(self.users.history, self.signals.stats, self.signals.rarity, self.users.block.session)

    @lazy
    def _applied(self) -> dict[Signal, Any]:
        relations, views = self.signals.relations, self.views.weights
        return {signal: relations[signal.relation].applied(views[signal.view]) for signal in self.signals.personal}

    @lazy
    def own_limits(self) -> Limits:
        """Those that hold without any rule: nothing that the user has rated, unless the ranker is for repeats."""
        rated = self.users.ratings
        return Limits(
            np.ones(rated.shape[1], bool), csr_matrix(rated.shape, dtype=F32) if self.signals.repeats else rated
        )

    @lazy
    def _own_traits(self) -> dict[str, csr_matrix]:
        repeats = self.signals.repeats
        return own_traits(self.users.history, repeats, self.signals.noted_times) if repeats else {}

    def candidates(self, limits: Limits, fewest: int = 0) -> Candidates:
        return Candidates(
            candidates.find(self.signals, self._applied, self._own_traits.get(HABIT), limits, fewest),
            len(self.signals.chart),
        )

    @lazy
    def usual(self) -> Candidates:
        """The candidates without rules. Every score is measured against these, so that no rule can change one."""
        return self.candidates(self.own_limits)

    @lazy
    def _usual_scores(self) -> np.ndarray:
        return self._scores(self.usual)

    @lazy
    def _best(self) -> np.ndarray:
        """(signals, users, 1)."""
        return np.asarray(np.maximum(self._usual_scores.max(axis=2, keepdims=True), F32(_KNEE / 10)))

    def _scores(self, chosen: Candidates) -> np.ndarray:
        """(signals, users, places)."""
        scores = []
        for name, sharing in groupby(self._applied, attrgetter("relation")):
            scores += self.signals.relations[name].at([self._applied[signal] for signal in sharing], chosen)
        return np.asarray(np.stack(scores) * (chosen.items != NONE))

    def describe(self, chosen: Candidates) -> Described:
        scores = self._usual_scores if chosen is self.usual else self._scores(chosen)
        traits, personal = dict(self._traits(chosen)), [signal.name for signal in self._applied]
        names = [*personal, *(f"{name}, beside the best" for name in personal), *traits]
        inputs = np.empty((len(names), *chosen.items.shape), F32)
        np.arcsinh(scores / F32(_KNEE), out=inputs[: len(scores)])
        np.clip(scores / self._best, -1, 2, out=inputs[len(scores) : 2 * len(scores)])
        for place, values in enumerate(traits.values(), 2 * len(scores)):
            inputs[place] = values
        offsets = np.where(
            chosen.items == NONE, F32(-np.inf), self._aversion(chosen, scores[personal.index("cooccurrence of all")])
        )
        return Described(chosen.items, names, inputs, offsets)

    def credits(self, described: Described, slopes: np.ndarray) -> Iterator[np.ndarray]:
        """For each user, (places, their ratings): Σ over the signals of ∂ score / ∂ signal × the rating's term in it.

        `slopes` is ∂ score / ∂ input.
        """
        count, ratings = len(self._applied), self.users.ratings
        by_signal = (
            slopes[:count] / (F32(_KNEE) * np.cosh(described.inputs[:count])) + slopes[count : 2 * count] / self._best
        )
        weights = {name: self.views.by_rating(name, ratings) for name in {signal.view for signal in self._applied}}
        for row, items in enumerate(described.items):
            entries = slice(*ratings.indptr[row : row + 2])
            credits = np.zeros((len(items), ratings.indptr[row + 1] - ratings.indptr[row]))
            for name, sharing in groupby(enumerate(self._applied), lambda numbered: numbered[1].relation):
                shares = sum(
                    np.outer(by_signal[number, row], weights[signal.view][entries]) for number, signal in sharing
                )
                credits += shares * self.signals.relations[name].between(ratings.indices[entries], items).T
            yield credits * (items != NONE)[:, None]

    def _traits(self, chosen: Candidates) -> Iterator[tuple[str, np.ndarray]]:
        signals, views = self.signals, self.views
        yield from ((name, values[chosen.items]) for name, values in signals.item_traits.items())
        yield from ((name, chosen.entries_of(values)) for name, values in self._own_traits.items())
        yield "picks of the user", np.log(views.totals["all"] + 0.3)[:, None]
        if signals.stats.ordered:
            yield "picks at the last moment", np.log(views.totals["last"] + 0.3)[:, None]
        if signals.noted_times:
            yield "idle", np.log(100 * ages_of(views.last_times, signals.noted_times) + 0.1)[:, None]
        if signals.rating_vectors is not None:
            theta = np.column_stack([self.users.factors(Rating.name), np.ones(len(self.users), F32)])
            yield "predicted rating", (signals.rating_vectors.take(chosen.items, axis=0) @ theta[:, :, None])[:, :, 0]

    def _aversion(self, chosen: Candidates, of_picks: np.ndarray) -> np.ndarray:
        """The logarithm of the share of an item's links that come from the user's picks, not from their dislikes.

        It is not learned: in any log, those who hated one film of a series see the next more often than others do.
        """
        views, links = self.views, self.signals.relations["cooccurrence"]
        if not views.weights["disliked"].nnz:
            return np.zeros(chosen.items.shape, F32)
        (of_dislikes,) = links.at([links.applied(views.weights["disliked"])], chosen)
        against, in_favour = of_dislikes * views.totals["disliked"][:, None], of_picks * views.totals["all"][:, None]
        return np.asarray(-np.log1p(against / (in_favour + F32(_BENEFIT_OF_DOUBT))))
