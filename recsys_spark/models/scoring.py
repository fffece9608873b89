"""The interface between methods and lists. A scorer is built on the driver and travels to every task."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, get_args

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_matrix

from recsys_spark.config.settings import Method
from recsys_spark.engine.base import Channel
from recsys_spark.engine.cells import Cell
from recsys_spark.kernels.arrays import F32, row_dots, with_data
from recsys_spark.kernels.topn import ProductSearch, Ranked, strike_out, top_n

SOURCES = (*get_args(Method), "item_mean", "user_mean", "global_mean")
_SCORES_AT_ONCE = 1 << 21
_PAIRS_AT_ONCE = 1 << 15


def source_code(name: str) -> int:
    return SOURCES.index(name)


def source_names(codes: np.ndarray) -> pa.Array:
    return pa.array(SOURCES).take(codes)


@dataclass(frozen=True)
class Users:
    """Some of a block's known users."""

    cells: dict[str, Cell]  # the block's history, and its share of each part
    rows: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: np.ndarray | slice) -> "Users":
        return replace(self, rows=self.rows[which])

    def of(self, part: str, name: str) -> Any:
        return self.cells[part][name][self.rows]

    @cached_property
    def ratings(self) -> csr_matrix:
        return self.of("history", "ratings")

    @property
    def times(self) -> csr_matrix:
        history = self.cells["history"]
        ratings = history["ratings"]
        return with_data(ratings, history["times"] if "times" in history else np.full(ratings.nnz, np.nan))[self.rows]


class Limits(NamedTuple):
    allowed: np.ndarray  # for each item
    excluded: csr_matrix  # users × items

    def for_rows(self, which: np.ndarray | slice) -> "Limits":
        return Limits(self.allowed, self.excluded[which])


class Picks(NamedTuple):
    """As `Ranked`, with the source of each item."""

    items: np.ndarray
    scores: np.ndarray
    sources: np.ndarray

    @classmethod
    def of(cls, ranked: Ranked, source: str) -> "Picks":
        return cls(*ranked, np.full(ranked.columns.shape, source_code(source), np.uint8))

    @classmethod
    def empty(cls, rows: int, n: int) -> "Picks":
        return cls.of(Ranked.empty(rows, n), SOURCES[0])

    def put(self, rows: np.ndarray | slice, other: "Picks") -> None:
        self.items[rows], self.scores[rows], self.sources[rows] = other


class Scorer(ABC):
    source: str
    inputs: dict[str, Channel]  # what `Users.of` must be able to find
    rates = False  # whether it is a `Predictor` of ratings

    @abstractmethod
    def scores(self, users: Users) -> np.ndarray:
        """(users, items) float32, a fresh array. Higher is better; −inf where the method has nothing to say."""

    def shortlist(self, users: Users, n: int, limits: Limits) -> Picks:
        best = Ranked.empty(len(users), n)
        barred = np.flatnonzero(~limits.allowed)
        for batch in batches(len(users), len(limits.allowed)):
            scores = strike_out(self.scores(users[batch]), limits.excluded[batch])
            scores[:, barred] = -np.inf
            best.put(batch, top_n(scores, n))
        return Picks.of(best, self.source)


class Predictor(Scorer):
    """A scorer whose scores are predictions."""

    @abstractmethod
    def predict(self, users: Users, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Unclipped predictions and their source codes, for the i-th user and the i-th item."""


def batches(rows: int, width: int) -> list[slice]:
    """Ranges of rows whose dense scores fit in cache, or at least in memory."""
    size = max(_SCORES_AT_ONCE // max(width, 1), min(64, 16 * _SCORES_AT_ONCE // max(width, 1)), 1)
    return [slice(first, first + size) for first in range(0, rows, size)]


@dataclass
class FactorScorer(Predictor):
    """mean + bias + θ·x."""

    source: str
    part: str
    inputs: dict[str, Channel]
    means: np.ndarray
    factors: np.ndarray
    rates: bool

    def scores(self, users: Users) -> np.ndarray:
        scores = users.of(self.part, "factors") @ self.factors.T
        scores += self.means.astype(F32)
        scores += users.of(self.part, "bias")[:, None]
        return np.asarray(scores)

    def shortlist(self, users: Users, n: int, limits: Limits) -> Picks:
        queries = users.of(self.part, "factors")
        typical = float(np.sqrt(row_dots(queries, queries).mean())) if len(users) else 0.0
        search = ProductSearch(self.factors, self.means.astype(F32), limits.allowed, typical)
        items, scores = search.best(queries, n, limits.excluded)
        return Picks.of(Ranked(items, scores + users.of(self.part, "bias")[:, None]), self.source)

    def predict(self, users: Users, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values = self.means[items] + users.of(self.part, "bias")
        for first in range(0, len(items), _PAIRS_AT_ONCE):
            at = slice(first, first + _PAIRS_AT_ONCE)
            values[at] += row_dots(users[at].of(self.part, "factors"), self.factors[items[at]])
        return values, np.full(len(items), source_code(self.source), np.uint8)


@dataclass
class SameForAll(Scorer):
    """One ranking for every user, known or not."""

    source: str
    values: np.ndarray

    def __post_init__(self) -> None:
        self.inputs = {}

    def scores(self, users: Users) -> np.ndarray:
        return np.tile(self.values.astype(F32), (len(users), 1))

    def shortlist(self, users: Users, n: int, limits: Limits) -> Picks:
        # No user can need more of the ranking than n items and their own exclusions.
        order = np.flatnonzero(limits.allowed)
        order = order[np.argsort(-self.values[order].astype(F32), kind="stable")].astype(np.int32)
        best = Ranked.empty(len(users), n)
        depths = n + np.diff(limits.excluded.indptr)
        for power in np.unique(size_class := np.frexp(depths)[1]):
            rows = np.flatnonzero(size_class == power)
            top = order[: depths[rows].max()]
            excluded = limits.excluded[rows][:, top]
            for batch in batches(len(rows), len(top)):
                scores = np.tile(self.values[top].astype(F32), (len(rows[batch]), 1))
                best.put(rows[batch], top_n(strike_out(scores, excluded[batch]), n, top))
        return Picks.of(best, self.source)
