"""One method's figures on held-out ratings, for all users and for new, light and heavy ones."""

from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_matrix

from recsys_spark.blocks.base import Blocks
from recsys_spark.components.model import FittedModel
from recsys_spark.data import ids
from recsys_spark.data.ids import UNKNOWN
from recsys_spark.data.interactions import Interactions
from recsys_spark.data.merging import Unnumbered
from recsys_spark.errors import InputError
from recsys_spark.evaluation.given import first_places
from recsys_spark.kernels.arrays import row_of_entry
from recsys_spark.kernels.ranking import contains, list_metrics
from recsys_spark.kernels.topn import NONE
from recsys_spark.lists.lister import Lister
from recsys_spark.lists.predictions import Predictor
from recsys_spark.lists.recipients import Recipients, recipients_of
from recsys_spark.lists.rules import Rules

GROUPS = ("new", "light", "heavy")
LIST_METRICS = ("precision", "recall", "ndcg", "map", "hit_rate")
METRICS = ("rmse", "mae", *LIST_METRICS, "coverage", "novelty")


@dataclass(frozen=True)
class Figures:
    """A metric is None where the method, or the group of users, gives nothing to measure."""

    users: str  # "all", or one of GROUPS
    test_users: int
    test_ratings: int
    rmse: float | None
    mae: float | None
    precision: float | None
    recall: float | None
    ndcg: float | None
    map: float | None
    hit_rate: float | None
    coverage: float | None
    novelty: float | None


@dataclass(frozen=True)
class Candidate:
    """Something to measure: it makes lists, predicts ratings, or both."""

    lister: Lister | None = None
    predictor: Predictor | None = None
    item_means: np.ndarray | None = None  # a baseline's prediction for each item, and last for an unknown one
    rules: Rules | None = None
    given: Blocks[Interactions] | None = None  # finished lists, in place of a lister


@dataclass(frozen=True)
class UserResults:
    """For each of a block's tested users. They are in the same order for every candidate."""

    groups: np.ndarray
    ratings: np.ndarray
    squared_errors: np.ndarray
    ndcg: np.ndarray  # NaN for a user without a liked item


@dataclass(frozen=True)
class Fullness:
    """Of the tested users' lists."""

    users_without_list: int
    entries: int
    unknown_entries: int  # whose items are neither in the catalogue nor among the block's held-out rows


@dataclass(frozen=True)
class Measured:
    figures: list[Figures]  # of all users, and then of each group that has any
    by_user: Blocks[UserResults]
    fullness: Fullness | None


@dataclass(frozen=True)
class _Yardstick:
    catalog: pa.Array
    surprise: np.ndarray  # −log₂ of each item's share of the users
    liked: float
    heavy: float
    n: int
    allow_seen: bool
    credits_repeats: bool


@dataclass(frozen=True)
class _Tested:
    """A block's held-out ratings that training has not seen."""

    user_ids: pa.Array
    item_ids: pa.Array
    rows: np.ndarray  # of each user in the block, or UNKNOWN
    groups: np.ndarray  # of each user
    user: np.ndarray  # for each rating, as are the rest
    item: np.ndarray  # or UNKNOWN
    test_item: np.ndarray  # its place in `item_ids`
    values: np.ndarray
    hidden: np.ndarray  # it was seen before: its rating can be predicted, but no list holds it

    def by_group(self, users: np.ndarray | slice, weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(self.groups[users], weights, minlength=len(GROUPS))


@dataclass(frozen=True)
class _Listed:
    item_ids: pa.Array
    places: np.ndarray  # (tested users, n) in `item_ids`, or NONE

    def numbers_in(self, known: pa.Array) -> np.ndarray:
        return np.asarray(np.append(ids.numbers_in(self.item_ids, known), np.int32(UNKNOWN))[self.places])


@dataclass(frozen=True)
class _ErrorSums:
    squares: np.ndarray
    absolute: np.ndarray


@dataclass(frozen=True)
class _ListSums:
    users_with_likes: np.ndarray
    fullness: Fullness
    metrics: np.ndarray  # (groups, LIST_METRICS)
    entries: np.ndarray
    surprise: np.ndarray
    shown: np.ndarray  # (groups, items)


@dataclass(frozen=True)
class _Sums:
    """Each array has a row for each of GROUPS."""

    users: np.ndarray
    ratings: np.ndarray
    errors: _ErrorSums | None
    lists: _ListSums | None


def groups_of(name: str) -> slice:
    return slice(None) if name == "all" else slice(GROUPS.index(name), GROUPS.index(name) + 1)


def liked_from(model: FittedModel) -> float:
    stats, chosen = model.data.stats, model.settings.evaluate.liked
    if chosen is not None and chosen > stats.high:
        raise InputError(f"evaluate.liked is {chosen:g}, but the highest rating is {stats.high:g}. Lower it.")
    return chosen if chosen is not None else float(np.finfo(np.float32).tiny) if stats.implicit else stats.liked


def measure(model: FittedModel, test: Blocks[Unnumbered], candidate: Candidate) -> Measured:
    catalog, stats, settings = model.data.catalog, model.data.stats, model.settings
    surprise, heavy = -np.log2(np.maximum(catalog.counts, 1) / stats.raters), stats.ratings / stats.raters
    yardstick = _Yardstick(
        catalog.ids,
        surprise,
        liked_from(model),
        heavy,
        settings.recommend.n,
        settings.rules.allow_seen,
        settings.rules.brings_back and stats.implicit,
    )
    blocks = recipients_of(model.users, None, candidate.rules).zip(test)
    if candidate.given:
        results = blocks.zip(candidate.given).map(partial(_measure_given, yardstick))
    else:
        results = blocks.map(partial(_measure, replace(candidate, rules=None), yardstick))
    results = results.persist()
    sums = results.map(itemgetter(0)).sum(len(GROUPS) * len(catalog))
    overall, *by_group = (_figures(name, sums, int(np.count_nonzero(catalog.counts))) for name in ("all", *GROUPS))
    figures = [overall, *(group for group in by_group if group.test_users)]
    return Measured(figures, results.map(itemgetter(1)), sums.lists.fullness if sums.lists else None)


def _figures(name: str, sums: _Sums, rated_items: int) -> Figures:
    groups = groups_of(name)

    def mean(totals: np.ndarray, counts: np.ndarray) -> float | None:
        return float(totals[groups].sum() / counts[groups].sum()) if counts[groups].sum() else None

    metrics: dict[str, float | None] = dict.fromkeys(METRICS)
    if errors := sums.errors:
        squares = mean(errors.squares, sums.ratings)
        metrics |= {"rmse": squares and squares**0.5, "mae": mean(errors.absolute, sums.ratings)}
    if lists := sums.lists:
        metrics |= {name: mean(lists.metrics[:, n], lists.users_with_likes) for n, name in enumerate(LIST_METRICS)}
        metrics["coverage"] = min(1.0, int(np.count_nonzero(lists.shown[groups].any(axis=0))) / rated_items)
        metrics["novelty"] = mean(lists.surprise, lists.entries)
    return Figures(name, int(sums.users[groups].sum()), int(sums.ratings[groups].sum()), **metrics)


def _measure(
    candidate: Candidate, yardstick: _Yardstick, both: tuple[Recipients, Unnumbered]
) -> tuple[_Sums, UserResults]:
    recipients, test = both
    tested, listed = _tested(recipients, test, yardstick), None
    predicted = None if candidate.item_means is None else candidate.item_means[tested.item]
    if candidate.predictor:
        predicted = candidate.predictor(recipients.block, tested.rows[tested.user], tested.item)[0]
    if candidate.lister:
        lists = candidate.lister.lists(replace(recipients, user_ids=tested.user_ids))
        listed = _Listed(yardstick.catalog, np.vstack([some.top.items for some in lists] or [np.zeros((0, 1), int)]))
    return _results(tested, predicted, listed, yardstick)


def _measure_given(
    yardstick: _Yardstick, blocks: tuple[tuple[Recipients, Unnumbered], Interactions]
) -> tuple[_Sums, UserResults]:
    (recipients, test), lists = blocks
    tested = _tested(recipients, test, yardstick)
    return _results(
        tested, None, _Listed(lists.items.ids, first_places(lists, tested.user_ids, yardstick.n)), yardstick
    )


def _results(
    tested: _Tested, predicted: np.ndarray | None, listed: _Listed | None, yardstick: _Yardstick
) -> tuple[_Sums, UserResults]:
    users, errors, lists = len(tested.rows), None, None
    squares: np.ndarray = np.zeros(users)
    ndcg = np.full(users, np.nan)
    if predicted is not None:
        misses = predicted - tested.values
        squares = np.bincount(tested.user, misses**2, users)
        errors = _ErrorSums(tested.by_group(slice(None), squares), tested.by_group(tested.user, abs(misses)))
    if listed:
        lists, ndcg = _list_sums(listed, tested, yardstick)
    sums = _Sums(tested.by_group(slice(None)), tested.by_group(tested.user), errors, lists)
    return sums, UserResults(tested.groups, np.bincount(tested.user, minlength=users), squares, ndcg)


def _tested(recipients: Recipients, test: Unnumbered, yardstick: _Yardstick) -> _Tested:
    history, held = recipients.block.history, test.history.ratings
    rows, user = ids.numbers_in(test.history.user_ids, history.user_ids), row_of_entry(held)
    item = ids.numbers_in(test.item_ids, yardstick.catalog)[held.indices]
    # A rating that was trained on proves nothing, but buying a thing again does.
    fresh = ~contains(history.ratings, rows[user], item) | yardstick.credits_repeats
    users, user = np.unique(user[fresh], return_inverse=True)
    rows, item = rows[users], item[fresh]
    hidden, rows = contains(history.seen, rows[user], item), history.rater_rows(rows)
    groups = np.where(rows == UNKNOWN, 0, 1 + (np.pad(history.counts, (0, 1))[rows] > yardstick.heavy))
    user_ids = test.history.user_ids.take(users)
    return _Tested(user_ids, test.item_ids, rows, groups, user, item, held.indices[fresh], held.data[fresh], hidden)


def _list_sums(listed: _Listed, tested: _Tested, yardstick: _Yardstick) -> tuple[_ListSums, np.ndarray]:
    """With each user's nDCG. Hits go by the test's own items, as someone else's lists may hold some that we lack."""
    users = len(tested.rows)
    liked = (tested.values >= np.float32(yardstick.liked)) & (~tested.hidden | yardstick.allow_seen)
    wanted = csr_matrix(
        (np.ones(liked.sum()), (tested.user[liked], tested.test_item[liked])), (users, len(tested.item_ids))
    )
    real, in_test = listed.places != NONE, listed.numbers_in(tested.item_ids)
    hits = contains(wanted, np.arange(users)[:, None], in_test)
    likes = np.diff(wanted.indptr)
    with_likes = np.flatnonzero(likes)
    by_user, ndcg = list_metrics(hits[with_likes], likes[with_likes], yardstick.n), np.full(users, np.nan)
    ndcg[with_likes] = by_user["ndcg"]

    items = listed.numbers_in(yardstick.catalog)
    filled = user, _ = np.nonzero(items != UNKNOWN)
    shown = np.zeros((len(GROUPS), len(yardstick.catalog)), bool)
    shown[tested.groups[user], items[filled]] = True
    sums = _ListSums(
        users_with_likes=tested.by_group(with_likes),
        fullness=Fullness(
            int((~real[:, 0]).sum()), int(real.sum()), int((real & (items == UNKNOWN) & (in_test == UNKNOWN)).sum())
        ),
        metrics=np.column_stack([tested.by_group(with_likes, by_user[name]) for name in LIST_METRICS]),
        entries=tested.by_group(user),
        surprise=tested.by_group(user, yardstick.surprise[items[filled]]),
        shown=shown,
    )
    return sums, ndcg
