"""The interface between methods and lists. A scorer is built on the driver and travels to every task."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, get_args

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_matrix

from recsys_spark.config.settings import Method
from recsys_spark.data.history import Users
from recsys_spark.kernels.arrays import F32, batches, keep_entries, row_of_entry, with_data
from recsys_spark.kernels.ranking import contains
from recsys_spark.kernels.topn import NONE, Limits, Ranked, largest_by_row, strike_out, top_n

NEW_ITEM = "new_item"
SOURCES = (*get_args(Method), "item_mean", "user_mean", "global_mean", NEW_ITEM)


def source_code(name: str) -> int:
    return SOURCES.index(name)


def source_names(codes: np.ndarray) -> pa.Array:
    return pa.array(SOURCES).take(codes)


class TopN(NamedTuple):
    """As `Ranked`, with the source of each item."""

    items: np.ndarray
    scores: np.ndarray
    sources: np.ndarray

    @classmethod
    def of(cls, ranked: Ranked, source: str) -> "TopN":
        return cls(*ranked, np.full(ranked.columns.shape, source_code(source), np.uint8))

    @classmethod
    def empty(cls, rows: int, n: int) -> "TopN":
        return cls.of(Ranked.empty(rows, n), SOURCES[0])

    @classmethod
    def side_by_side(cls, *lists: "TopN") -> "TopN":
        return cls(*map(np.hstack, zip(*lists, strict=True)))

    def put(self, rows: np.ndarray | slice, other: "TopN") -> None:
        self.items[rows], self.scores[rows], self.sources[rows] = other

    def for_rows(self, which: np.ndarray | slice) -> "TopN":
        return TopN(*(values[which] for values in self))

    def at(self, places: np.ndarray) -> "TopN":
        """For each row, the entries at these places; a place of −1 is empty."""
        rows, blank = np.arange(len(places))[:, None], TopN.empty(1, 1)
        return TopN(
            *(np.where(places < 0, none, values[rows, places]) for values, none in zip(self, blank, strict=True))
        )

    def only(self, kept: np.ndarray) -> "TopN":
        """With the other places empty."""
        return self._replace(items=np.where(kept, self.items, NONE))

    def first_distinct(self, n: int) -> "TopN":
        """Each row's first n different items."""
        by_item = np.argsort(self.items, axis=1, kind="stable")
        ordered = np.take_along_axis(self.items, by_item, axis=1)
        usable = np.zeros(self.items.shape, bool)
        np.put_along_axis(usable, by_item, np.diff(ordered, axis=1, prepend=-1) > 0, axis=1)
        places = np.argsort(~usable, axis=1, kind="stable")[:, :n]
        return self.at(np.where(np.take_along_axis(usable, places, axis=1), places, -1))

    def filled_from(self, filler: "TopN") -> "TopN":
        """The filler's scores are on another scale; they must not stand above our own."""
        filled = TopN.side_by_side(self, filler).first_distinct(self.items.shape[1])
        return filled._replace(scores=np.minimum.accumulate(filled.scores, axis=1))


class Scorer(ABC):
    source: str
    rates = False  # whether `predict` gives ratings
    usual_depth = 0  # of the ranking that it makes anyway, however short the list

    @abstractmethod
    def scores(self, users: Users) -> np.ndarray:
        """(users, items) float32, a fresh array. Higher is better."""

    def shortlist(self, users: Users, n: int, limits: Limits) -> TopN:
        """Each user's n best within the limits; fewer where the method has no more to say."""
        best = Ranked.empty(len(users), n)
        barred = np.flatnonzero(~limits.allowed)
        for batch in batches(len(users), len(limits.allowed)):
            scores = strike_out(self.scores(users[batch]), limits.excluded[batch])
            scores[:, barred] = -np.inf
            best.put(batch, top_n(scores, n))
        return TopN.of(best, self.source)

    def sparing(self) -> "Scorer":
        """The same scorer, but one that may stop short of n where a longer list would cost it extra."""
        return self

    def pair_scores(self, users: Users, pairs: csr_matrix) -> np.ndarray:
        """For each entry of users × items; −inf where the method has nothing to say."""
        scores = [
            self.scores(users[batch])[row_of_entry(pairs[batch]), pairs[batch].indices]
            for batch in batches(*pairs.shape)
        ]
        return np.concatenate([np.empty(0, F32), *scores])

    def best(self, users: Users, n: int, limits: Limits) -> TopN:
        """The shortlist or, where users have their own candidates, the best of those."""
        if (only := limits.only) is None:
            return self.shortlist(users, n, limits)
        pairs = keep_entries(
            only, limits.allowed[only.indices] & ~contains(limits.excluded, row_of_entry(only), only.indices)
        )
        return TopN.of(largest_by_row(with_data(pairs, self.pair_scores(users, pairs)), n), self.source)

    def best_or(self, fallback: "Scorer", users: Users, n: int, limits: Limits) -> TopN:
        """With the fallback's best for unknown users, and where our own run out."""
        top, known = TopN.empty(len(users), n), users.known_rows
        top.put(known, self.best(users[known], n, limits.for_rows(known)))
        if len(short := np.flatnonzero(top.items[:, -1] == NONE)):
            top.put(short, top.for_rows(short).filled_from(fallback.best(users[short], n, limits.for_rows(short))))
        return top

    def predict(self, users: Users, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Unclipped predictions and their source codes, for the i-th user and the i-th item."""
        raise NotImplementedError

    def knows(self) -> np.ndarray | bool:
        """The items of which `predict` knows anything."""
        return True

    def credits(self, user: Users, items: np.ndarray, sources: np.ndarray) -> np.ndarray:
        """(items, the one user's history): what each of the user's own items adds to each score."""
        return np.zeros((len(items), user.ratings.nnz))

    def credits_of_each(self, users: Users, top: TopN) -> Iterator[np.ndarray]:
        """`credits` for each user's list in turn, with a row for each place. Override it to share work among users."""
        for row, (items, sources) in enumerate(zip(top.items, top.sources, strict=True)):
            user, filled = users[row : row + 1], items != NONE
            credits = np.zeros((len(items), user.ratings.nnz))
            if filled.any():
                credits[filled] = self.credits(user, items[filled], sources[filled])
            yield credits

    def for_newcomers(self) -> np.ndarray | None:
        """Each item's score for a user without a history, if the method has its own idea of what is popular."""
        return None


@dataclass(frozen=True)
class Hybrid(Scorer):
    members: list[Scorer]

    def scores(self, users: Users) -> np.ndarray:
        raise NotImplementedError("only a weighted hybrid has one score for every item")

    def credits_of_each(self, users: Users, top: TopN) -> Iterator[np.ndarray]:
        """Each entry is explained by the member that it came from."""
        own = (
            member.credits_of_each(users, top.only(top.sources == source_code(member.source)))
            for member in self.members
        )
        return map(sum, zip(*own, strict=True))  # type: ignore[arg-type]
