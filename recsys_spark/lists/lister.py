"""The one path from any method to lists: rules, the fallback, variety and reasons."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_matrix

from recsys_spark.components.item_space import Space
from recsys_spark.components.liking import popular_now
from recsys_spark.components.model import FittedModel, Needs
from recsys_spark.data import ids
from recsys_spark.data.dataset import Statistics
from recsys_spark.data.history import Users
from recsys_spark.data.ids import UNKNOWN
from recsys_spark.kernels.arrays import F32, offsets_of, unit_rows
from recsys_spark.kernels.topn import NONE, Limits
from recsys_spark.kernels.variety import varied_places
from recsys_spark.lists.audience import Audience
from recsys_spark.lists.rules import ItemRules
from recsys_spark.methods.registry import method_named
from recsys_spark.methods.scorers import SameForAll
from recsys_spark.methods.scoring import Scorer, TopN, source_code

_ENTRIES_AT_ONCE = 500_000
_FIRST_DEPTH, _DEEPER = 5, 6
_REASONS = 3


def needs(model: FittedModel) -> Needs:
    settings = model.settings.recommend
    yield from method_named("trending" if settings.fallback == "popular" else settings.fallback).needs(model)
    if settings.diversity:
        yield from Space.needs(model)


@dataclass(frozen=True)
class Lister:
    scorer: Scorer
    fallback: Scorer
    rules: ItemRules
    catalog: pa.Array
    n: int
    diversity: float
    stats: Statistics
    vectors: np.ndarray | None  # unit length, for diversity

    @classmethod
    def of(cls, model: FittedModel, scorer: Scorer, rules: ItemRules, fallback: Scorer | None = None) -> "Lister":
        settings, catalog = model.settings.recommend, model.data.catalog.ids
        vectors = unit_rows(Space.of(model).vectors) if settings.diversity else None
        fallback = fallback or _fallback(model, scorer)
        return cls(
            scorer,
            fallback,
            rules,
            catalog,
            min(settings.n, len(catalog)),
            settings.diversity,
            model.data.stats,
            vectors,
        )

    def lists(self, audience: Audience) -> Iterator[tuple[pa.Array, Users, TopN]]:
        """In bounded batches, each with its users' ids."""
        user_ids, exclusions = audience.user_ids, audience.excluded(self.catalog)
        everyone = Users(audience.block, ids.numbers_in(user_ids, audience.block.history.user_ids))
        at_once = max(1, _ENTRIES_AT_ONCE // self.n)
        for batch in (slice(first, first + at_once) for first in range(0, len(user_ids), at_once)):
            users, excluded = everyone[batch], exclusions[batch]
            if not self.rules.allow_seen:
                excluded = excluded + _seen(users) if excluded.nnz else _seen(users)
            limits = Limits(self.rules.allowed, excluded)
            varied = self.diversity or self.rules.categories is not None
            yield user_ids[batch], users, self._varied(users, limits) if varied else self._ranked(users, self.n, limits)

    def _ranked(self, users: Users, n: int, limits: Limits) -> TopN:
        top = TopN.empty(len(users), n)
        known = np.flatnonzero(users.block.history.rater_rows(users.rows) != UNKNOWN)
        top.put(known, self.scorer.shortlist(users[known], n, limits.for_rows(known)))
        short = np.flatnonzero(top.items[:, -1] == NONE)
        filler = self.fallback.shortlist(users[short], n, limits.for_rows(short))
        filled = TopN.side_by_side(top.for_rows(short), filler).first_distinct(n)
        # The fallback's scores are on another scale; they must not stand above those of the method.
        top.put(short, filled._replace(scores=np.minimum.accumulate(filled.scores, axis=1)))
        return top

    def _varied(self, users: Users, limits: Limits) -> TopN:
        """Choose from a longer ranking, and from a longer one still for the users whose lists are not yet full."""
        top, pending, depth = TopN.empty(len(users), self.n), np.arange(len(users)), _FIRST_DEPTH * self.n
        while len(pending):
            depth, unfinished = min(depth, len(self.catalog)), []
            for rows in np.array_split(pending, min(len(pending), 1 + len(pending) * depth // _ENTRIES_AT_ONCE)):
                ranked = self._ranked(users[rows], depth, limits.for_rows(rows))
                places = varied_places(
                    ranked.items,
                    self.n,
                    categories=self.rules.categories,
                    cap=self.rules.max_per_category,
                    vectors=self.vectors,
                    diversity=self.diversity,
                )
                top.put(rows, ranked.at(places))
                unfinished.append(
                    rows[(places[:, -1] == NONE) & (ranked.items[:, -1] != NONE) & (depth < len(self.catalog))]
                )
            pending, depth = np.concatenate(unfinished), depth * _DEEPER
        return top

    def reasons(self, users: Users, top: TopN) -> np.ndarray:
        """For each entry of the lists, the user's own items that add most to its score, padded with NONE.

        A dislike is never a reason.
        """
        best = np.full((*top.items.shape, _REASONS), NONE, np.int32)
        explained = (top.items != NONE) & (top.sources != source_code(self.fallback.source))
        rows = np.flatnonzero(explained.any(axis=1))
        users, listed = users[rows], top.only(explained).for_rows(rows)
        ratings, may_explain = users.ratings, ~self.stats.is_disliked(users.ratings.data)
        for place, credits in enumerate(self.scorer.credits_of_each(users, listed)):
            entries = slice(*ratings.indptr[place : place + 2])
            own = ratings.indices[entries]
            credits = credits * (may_explain[entries] & (own != listed.items[place, :, None]))
            order = np.argsort(-credits.astype(F32), axis=1, kind="stable")[:, :_REASONS]
            helpful = np.take_along_axis(credits, order, axis=1) > 1e-9
            best[rows[place], :, : order.shape[1]] = np.where(helpful, own[order], NONE)
        return np.asarray(best[top.items != NONE])


def _fallback(model: FittedModel, scorer: Scorer) -> Scorer:
    if (name := model.settings.recommend.fallback) != "popular":
        return method_named(name).scorer(model)
    own = scorer.for_newcomers()
    return SameForAll(name, popular_now(model) if own is None else own)


def _seen(users: Users) -> csr_matrix:
    known = users.rows != UNKNOWN
    seen, counts = users[known].met, np.zeros(len(users), np.int64)
    counts[known] = np.diff(seen.indptr)
    return csr_matrix((np.ones(seen.nnz, F32), seen.indices, offsets_of(counts)), (len(users), seen.shape[1]))
