"""The one path from any method to lists: rules, the fallback, variety and reasons."""

from collections.abc import Iterator
from dataclasses import dataclass
from operator import add
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from recsys_spark.components.item_space import Space
from recsys_spark.components.liking import popular_now
from recsys_spark.components.model import FittedModel, Needs
from recsys_spark.components.new_item_links import NewItemLinks
from recsys_spark.data.dataset import Statistics
from recsys_spark.data.history import Users
from recsys_spark.kernels.arrays import F32, in_batches, unit_rows
from recsys_spark.kernels.hashing import hash_text, uniform
from recsys_spark.kernels.topn import NONE, Limits
from recsys_spark.kernels.variety import varied_places
from recsys_spark.lists.groups import Grouping
from recsys_spark.lists.new_items import NewItemPlaces
from recsys_spark.lists.recipients import Recipients
from recsys_spark.lists.rules import ItemRules, categories_of
from recsys_spark.methods.registry import method_named
from recsys_spark.methods.scorers import SameForAll
from recsys_spark.methods.scoring import NEW_ITEM, Scorer, TopN, source_code

_ENTRIES_AT_ONCE = 500_000
_DEPTHS = (5, 30)  # of the rankings that a varied list is chosen from, in lengths of the list
_GROUPED_DEPTH = 200
_REASONS = 3


def needs(model: FittedModel) -> Needs:
    settings = model.settings.recommend
    yield from method_named("trending" if settings.fallback == "popular" else settings.fallback).needs(model)
    if settings.new_item_share:
        yield NewItemLinks
        yield from method_named("trending").needs(model)
    if settings.diversity:
        yield from Space.needs(model)


class Listed(NamedTuple):
    user_ids: pa.Array
    users: Users
    top: TopN
    groups: np.ndarray | None = None  # (users, groups), where `top` has a list for each, side by side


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
    new_items: NewItemPlaces | None
    grouping: Grouping | None

    @classmethod
    def of(cls, model: FittedModel, scorer: Scorer, rules: ItemRules, fallback: Scorer | None = None) -> "Lister":
        settings, data = model.settings.recommend, model.data
        categories = categories_of(data, "recommend.group_by", settings.group_by) if settings.group_by else None
        return cls(
            scorer=scorer,
            fallback=fallback or _fallback(model, scorer),
            rules=rules,
            catalog=data.catalog.ids,
            n=min(settings.n, len(data.catalog)),
            diversity=settings.diversity,
            stats=data.stats,
            vectors=unit_rows(Space.of(model).vectors) if settings.diversity else None,
            new_items=NewItemPlaces.of(model) if settings.new_item_share else None,
            grouping=Grouping(categories, settings.groups) if categories else None,
        )

    def lists(self, recipients: Recipients) -> Iterator[Listed]:
        """In bounded batches."""
        depth = max(_GROUPED_DEPTH, 2 * self.n * self.grouping.groups) if self.grouping else self.n
        for user_ids, users, limits in recipients.batches(self.rules, self.catalog, max(1, _ENTRIES_AT_ONCE // depth)):
            if self.grouping:
                ranking = self.scorer.sparing().best_or(self.fallback, users, min(depth, len(self.catalog)), limits)
                yield Listed(user_ids, users, *self.grouping.lists(users, ranking, self.n, limits, self.fallback))
            elif self.diversity or self.rules.cap:
                yield Listed(user_ids, users, self._varied(user_ids, users, limits))
            else:
                yield Listed(user_ids, users, self._ranked(user_ids, users, self.n, limits))

    def _ranked(self, user_ids: pa.Array, users: Users, n: int, limits: Limits) -> TopN:
        scorer = self.scorer.sparing() if n == self.scorer.usual_depth > self.n else self.scorer
        top = scorer.best_or(self.fallback, users, n, limits)
        return self.new_items.woven_into(top, users, limits, uniform(hash_text(user_ids), 0)) if self.new_items else top

    def _varied(self, user_ids: pa.Array, users: Users, limits: Limits) -> TopN:
        """Choose from a longer ranking, then from a longer one still, and last from the fallback."""
        top, pending, cap = TopN.empty(len(users), self.n), np.arange(len(users)), self.rules.cap
        depths = [times * self.n for times in _DEPTHS]
        if self.scorer.usual_depth >= depths[0] and not self.diversity:
            depths = [self.scorer.usual_depth]
        for depth in (min(depth, len(self.catalog)) for depth in depths):
            for rows in in_batches(pending, _ENTRIES_AT_ONCE // depth):
                ranked = self._ranked(user_ids.take(rows), users[rows], depth, limits.for_rows(rows))
                places = varied_places(
                    ranked.items,
                    self.n,
                    categories=cap.members if cap else None,
                    cap=cap.most if cap else 0,
                    vectors=self.vectors,
                    diversity=self.diversity,
                )
                top.put(rows, ranked.at(places))
            pending = pending[top.items[pending, -1] == NONE]
            if cap is None or not len(pending := pending[cap.has_room(top.items[pending], limits.allowed)]):
                return top
        assert cap is not None
        top.put(pending, cap.filled(top.for_rows(pending), limits.for_rows(pending), self.fallback))
        return top

    def reasons(self, users: Users, top: TopN) -> np.ndarray:
        """For each entry of the lists, the user's own items that add most to its score, padded with NONE.

        A dislike is never a reason.
        """
        best = np.full((*top.items.shape, _REASONS), NONE, np.int32)
        explained = (top.items != NONE) & (top.sources != source_code(self.fallback.source))
        rows = np.intersect1d(np.flatnonzero(explained.any(axis=1)), users.known_rows)
        users, listed = users[rows], top.only(explained).for_rows(rows)
        ratings, may_explain = users.ratings, ~self.stats.is_disliked(users.ratings.data)
        for place, credits in enumerate(self._credits(users, listed)):
            entries = slice(*ratings.indptr[place : place + 2])
            own = ratings.indices[entries]
            credits = credits * (may_explain[entries] & (own != listed.items[place, :, None]))
            order = np.argsort(-credits.astype(F32), axis=1, kind="stable")[:, :_REASONS]
            helpful = np.take_along_axis(credits, order, axis=1) > 1e-9
            best[rows[place], :, : order.shape[1]] = np.where(helpful, own[order], NONE)
        return np.asarray(best[top.items != NONE])

    def _credits(self, users: Users, top: TopN) -> Iterator[np.ndarray]:
        is_new = top.sources == source_code(NEW_ITEM)
        credits = self.scorer.credits_of_each(users, top.only(~is_new))
        return (
            map(add, credits, self.new_items.personal.credits_of_each(users, top.only(is_new)))
            if self.new_items
            else credits
        )


def _fallback(model: FittedModel, scorer: Scorer) -> Scorer:
    if (name := model.settings.recommend.fallback) != "popular":
        return method_named(name).scorer(model)
    own = scorer.for_newcomers()
    return SameForAll(name, popular_now(model) if own is None else own)
