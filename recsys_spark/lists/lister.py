"""The one path from any method to lists: rules, the fallback, variety and reasons."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_matrix

from recsys_spark.engine.base import Channel
from recsys_spark.ingest import ids
from recsys_spark.ingest.history import rater_rows
from recsys_spark.ingest.ids import UNKNOWN
from recsys_spark.kernels.arrays import F32, offsets_of, unit_rows
from recsys_spark.kernels.topn import NONE
from recsys_spark.kernels.variety import varied_places
from recsys_spark.lists.rules import Rules, exclusion_matrix
from recsys_spark.models.item_space import Space
from recsys_spark.models.model import Model
from recsys_spark.models.registry import FALLBACKS
from recsys_spark.models.scoring import Limits, Picks, Scorer, Users, source_code

_ENTRIES_AT_ONCE = 500_000
_FIRST_DEPTH, _DEEPER = 5, 6
_REASONS = 3


@dataclass(frozen=True)
class Lister:
    scorer: Scorer
    fallback: Scorer
    rules: Rules
    catalog: pa.Array
    n: int
    diversity: float
    vectors: np.ndarray | None  # unit length, for diversity

    @classmethod
    def of(cls, model: Model, scorer: Scorer, rules: Rules, fallback: Scorer | None = None) -> "Lister":
        settings, catalog = model.settings.recommend, model.data.catalog.ids
        vectors = unit_rows(Space.of(model).vectors) if settings.diversity else None
        fallback = fallback or FALLBACKS[settings.fallback](model)
        return cls(scorer, fallback, rules, catalog, min(settings.n, len(catalog)), settings.diversity, vectors)

    @property
    def inputs(self) -> dict[str, Channel]:
        return self.scorer.inputs | ({"exclusions": self.rules.exclusions} if self.rules.exclusions else {})

    def lists(self, cells: dict[str, Any], user_ids: pa.Array) -> Iterator[tuple[slice, Users, Picks]]:
        """Lists for users of this block, known or not, in bounded batches."""
        everyone = Users(cells, ids.numbers_in(user_ids, cells["history"]["user_id"]))
        exclusions = exclusion_matrix(cells.get("exclusions", []), user_ids, self.catalog)
        at_once = max(1, _ENTRIES_AT_ONCE // self.n)
        for batch in (slice(first, first + at_once) for first in range(0, len(user_ids), at_once)):
            users, excluded = everyone[batch], exclusions[batch]
            if not self.rules.allow_seen:
                excluded = excluded + _seen(users) if excluded.nnz else _seen(users)
            limits = Limits(self.rules.allowed, excluded)
            varied = self.diversity or self.rules.categories is not None
            yield batch, users, self._varied(users, limits) if varied else self._ranked(users, self.n, limits)

    def _ranked(self, users: Users, n: int, limits: Limits) -> Picks:
        picks = Picks.empty(len(users), n)
        known = np.flatnonzero(rater_rows(users.cells["history"], users.rows) != UNKNOWN)
        picks.put(known, self.scorer.shortlist(users[known], n, limits.for_rows(known)))
        short = np.flatnonzero(picks.items[:, -1] == NONE)
        filler = self.fallback.shortlist(users[short], n, limits.for_rows(short))
        filled = Picks.side_by_side(picks.for_rows(short), filler).first_distinct(n)
        # The fallback's scores are on another scale; they must not stand above those of the method.
        picks.put(short, filled._replace(scores=np.minimum.accumulate(filled.scores, axis=1)))
        return picks

    def _varied(self, users: Users, limits: Limits) -> Picks:
        """Choose from a longer ranking, and from a longer one still for the users whose lists are not yet full."""
        picks, pending, depth = Picks.empty(len(users), self.n), np.arange(len(users)), _FIRST_DEPTH * self.n
        while len(pending):
            depth, unfinished = min(depth, len(self.catalog)), []
            for rows in np.array_split(pending, min(len(pending), 1 + len(pending) * depth // _ENTRIES_AT_ONCE)):
                ranked = self._ranked(users[rows], depth, limits.for_rows(rows))
                caps = {"categories": self.rules.categories, "cap": self.rules.max_per_category}
                places = varied_places(ranked.items, self.n, vectors=self.vectors, diversity=self.diversity, **caps)  # type: ignore[arg-type]
                picks.put(rows, ranked.at(places))
                unfinished.append(
                    rows[(places[:, -1] == NONE) & (ranked.items[:, -1] != NONE) & (depth < len(self.catalog))]
                )
            pending, depth = np.concatenate(unfinished), depth * _DEEPER
        return picks

    def reasons(self, users: Users, picks: Picks) -> pa.Array:
        """For each entry of the lists, the user's own items that add most to its score."""
        best = np.full((*picks.items.shape, _REASONS), NONE, np.int32)
        explained = (picks.items != NONE) & (picks.sources != source_code(self.fallback.source))
        for row in np.flatnonzero(explained.any(axis=1)):
            user, places = users[row : row + 1], np.flatnonzero(explained[row])
            items, own = picks.items[row, places], user.ratings.indices
            credits = self.scorer.credits(user, items, picks.sources[row, places]) * (own != items[:, None])
            order = np.argsort(-credits.astype(F32), axis=1, kind="stable")[:, :_REASONS]
            helpful = np.take_along_axis(credits, order, axis=1) > 1e-9
            best[row, places, : order.shape[1]] = np.where(helpful, own[order], NONE)
        best = best[picks.items != NONE]
        return pa.ListArray.from_arrays(offsets_of((best != NONE).sum(axis=1)), self.catalog.take(best[best != NONE]))


def _seen(users: Users) -> csr_matrix:
    known = users.rows != UNKNOWN
    seen, counts = users[known].met, np.zeros(len(users), np.int64)
    counts[known] = np.diff(seen.indptr)
    return csr_matrix((np.ones(seen.nnz, F32), seen.indices, offsets_of(counts)), (len(users), seen.shape[1]))
