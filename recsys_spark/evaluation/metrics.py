"""One method's figures on held-out ratings, for all users and for new, light and heavy ones."""

from dataclasses import dataclass
from functools import partial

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
from recsys_spark.kernels.arrays import row_of_entry
from recsys_spark.kernels.ranking import contains, list_metrics
from recsys_spark.kernels.topn import NONE
from recsys_spark.lists.audience import Audience, audiences
from recsys_spark.lists.lister import Lister
from recsys_spark.lists.predictions import Predictor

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
    exclusions: Blocks[Interactions] | None = None


@dataclass(frozen=True)
class _Yardstick:
    catalog: pa.Array
    surprise: np.ndarray  # −log₂ of each item's share of the users
    liked: float
    heavy: float
    n: int


@dataclass(frozen=True)
class _Tested:
    """A block's held-out ratings that training has not seen."""

    user_ids: pa.Array
    rows: np.ndarray  # of each user in the block, or UNKNOWN
    groups: np.ndarray  # of each user
    user: np.ndarray  # for each rating, as are the rest
    item: np.ndarray
    values: np.ndarray
    hidden: np.ndarray  # it was seen before: its rating can be predicted, but no list holds it

    def by_group(self, users: np.ndarray | slice, weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(self.groups[users], weights, minlength=len(GROUPS))


@dataclass(frozen=True)
class _ErrorSums:
    squares: np.ndarray
    absolute: np.ndarray


@dataclass(frozen=True)
class _ListSums:
    users_with_likes: np.ndarray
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


def liked_from(model: FittedModel) -> float:
    stats, chosen = model.data.stats, model.settings.evaluate.liked
    if chosen is not None and chosen > stats.high:
        raise InputError(f"evaluate.liked is {chosen:g}, but the highest rating is {stats.high:g}. Lower it.")
    return chosen if chosen is not None else float(np.finfo(np.float32).tiny) if stats.implicit else stats.liked


def measure(model: FittedModel, test: Blocks[Unnumbered], candidate: Candidate) -> list[Figures]:
    """The figures of all users, then those of each group that has any."""
    catalog, stats = model.data.catalog, model.data.stats
    surprise = -np.log2(np.maximum(catalog.counts, 1) / stats.raters)
    yardstick = _Yardstick(
        catalog.ids, surprise, liked_from(model), stats.ratings / stats.raters, model.settings.recommend.n
    )
    task = partial(_measure, Candidate(candidate.lister, candidate.predictor, candidate.item_means), yardstick)
    sums = audiences(model.users, None, candidate.exclusions).zip(test).map(task).sum(len(GROUPS) * len(catalog))
    rated_items = int(np.count_nonzero(catalog.counts))
    by_group = [_figures(name, sums, slice(place, place + 1), rated_items) for place, name in enumerate(GROUPS)]
    return [_figures("all", sums, slice(None), rated_items), *(group for group in by_group if group.test_users)]


def _figures(name: str, sums: _Sums, groups: slice, rated_items: int) -> Figures:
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


def _measure(candidate: Candidate, yardstick: _Yardstick, both: tuple[Audience, Unnumbered]) -> _Sums:
    audience, test = both
    tested, errors, lists = _tested(audience, test, yardstick), None, None
    predicted = None if candidate.item_means is None else candidate.item_means[tested.item]
    if candidate.predictor:
        predicted = candidate.predictor(audience.block, tested.rows[tested.user], tested.item)[0]
    if predicted is not None:
        misses = predicted - tested.values
        errors = _ErrorSums(tested.by_group(tested.user, misses**2), tested.by_group(tested.user, abs(misses)))
    if candidate.lister:
        lists = _list_sums(
            candidate.lister, Audience(audience.block, tested.user_ids, audience.exclusions), tested, yardstick
        )
    return _Sums(tested.by_group(slice(None)), tested.by_group(tested.user), errors, lists)


def _tested(audience: Audience, test: Unnumbered, yardstick: _Yardstick) -> _Tested:
    history, held = audience.block.history, test.history.ratings
    rows, user = ids.numbers_in(test.history.user_ids, history.user_ids), row_of_entry(held)
    item = ids.numbers_in(test.item_ids, yardstick.catalog)[held.indices]
    fresh = ~contains(history.ratings, rows[user], item)  # a pair that was trained on proves nothing
    users, user = np.unique(user[fresh], return_inverse=True)
    rows, item = rows[users], item[fresh]
    hidden, rows = contains(history.seen, rows[user], item), history.rater_rows(rows)
    groups = np.where(rows == UNKNOWN, 0, 1 + (np.append(history.counts, 0)[rows] > yardstick.heavy))
    return _Tested(test.history.user_ids.take(users), rows, groups, user, item, held.data[fresh], hidden)


def _list_sums(lister: Lister, audience: Audience, tested: _Tested, yardstick: _Yardstick) -> _ListSums:
    shape = len(tested.rows), len(yardstick.catalog)
    items = np.vstack([top.items for *_, top in lister.lists(audience)] or [np.zeros((0, 1), int)])
    liked = (tested.values >= np.float32(yardstick.liked)) & (~tested.hidden | lister.rules.allow_seen)
    reachable = liked & (tested.item != UNKNOWN)
    wanted = csr_matrix((np.ones(reachable.sum()), (tested.user[reachable], tested.item[reachable])), shape)
    hits, likes = (
        contains(wanted, np.arange(shape[0])[:, None], items),
        np.bincount(tested.user[liked], minlength=shape[0]),
    )
    with_likes = np.flatnonzero(likes)
    by_user = list_metrics(hits[with_likes], likes[with_likes], yardstick.n)

    listed = user, _ = np.nonzero(items != NONE)
    shown = np.zeros((len(GROUPS), shape[1]), bool)
    shown[tested.groups[user], items[listed]] = True
    return _ListSums(
        users_with_likes=tested.by_group(with_likes),
        metrics=np.column_stack([tested.by_group(with_likes, by_user[name]) for name in LIST_METRICS]),
        entries=tested.by_group(user),
        surprise=tested.by_group(user, yardstick.surprise[items[listed]]),
        shown=shown,
    )
