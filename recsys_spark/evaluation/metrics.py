"""One method's figures on held-out ratings, for all users and for new, light and heavy ones."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_matrix

from recsys_spark.engine.base import Channel, Letter, report
from recsys_spark.engine.cells import Cell
from recsys_spark.errors import InputError
from recsys_spark.ingest import ids
from recsys_spark.ingest.history import rater_rows
from recsys_spark.ingest.ids import UNKNOWN
from recsys_spark.kernels.arrays import row_of_entry
from recsys_spark.kernels.ranking import contains, list_metrics
from recsys_spark.kernels.topn import NONE
from recsys_spark.lists.lister import Lister
from recsys_spark.lists.predictions import Forecast
from recsys_spark.models.model import Model

GROUPS = ("new", "light", "heavy")
LIST_METRICS = ("precision", "recall", "ndcg", "map", "hit_rate")
METRICS = ("rmse", "mae", *LIST_METRICS, "coverage", "novelty")


@dataclass(frozen=True)
class Candidate:
    """Something to measure: it makes lists, predicts ratings, or both."""

    lister: Lister | None = None
    forecast: Forecast | None = None
    item_means: np.ndarray | None = None  # a baseline's prediction for each item, and last for an unknown one


@dataclass(frozen=True)
class _Yardstick:
    catalog: pa.Array
    surprise: np.ndarray  # −log₂ of each item's share of the users
    liked: float
    heavy: float
    n: int


def liked_from(model: Model) -> float:
    facts, chosen = model.data.facts, model.settings.evaluate.liked
    if chosen is not None and chosen > facts.high:
        raise InputError(f"evaluate.liked is {chosen:g}, but the highest rating is {facts.high:g}. Lower it.")
    return chosen if chosen is not None else float(np.finfo(np.float32).tiny) if facts.implicit else facts.liked


def measure(model: Model, test: Channel, candidate: Candidate) -> list[dict[str, Any]]:
    """A row of figures for all users, then one for each group that has any."""
    data = model.data
    surprise = -np.log2(np.maximum(data.catalog.counts, 1) / data.facts.raters)
    heavy = data.facts.ratings / data.facts.raters
    yardstick = _Yardstick(data.catalog.ids, surprise, liked_from(model), heavy, model.settings.recommend.n)
    inputs = {name: c for part in (candidate.lister, candidate.forecast) if part for name, c in part.inputs.items()}
    sums = data.engine.run(partial(_measure, candidate, yardstick), test=test, history=data.history, **inputs).sums()

    def figures(name: str, groups: slice) -> dict[str, Any]:
        def mean(total: str, count: str) -> float | None:
            return float(sums[total][groups].sum() / n) if total in sums and (n := sums[count][groups].sum()) else None

        row: dict[str, Any] = {"users": name, "test_users": int(sums["users"][groups].sum())}
        squares = mean("squares", "ratings")
        row |= {"test_ratings": int(sums["ratings"][groups].sum()), "rmse": squares and squares**0.5}
        row |= {"mae": mean("absolute", "ratings")} | {metric: mean(metric, "judged") for metric in LIST_METRICS}
        shown = np.count_nonzero(sums["shown"][groups].any(axis=0)) if candidate.lister else None
        row["coverage"] = shown and min(1.0, shown / np.count_nonzero(data.catalog.counts))
        return row | {"novelty": mean("surprise", "entries")}

    rows = [figures("all", slice(None)), *(figures(name, slice(g, g + 1)) for g, name in enumerate(GROUPS))]
    return rows[:1] + [row for row in rows[1:] if row["test_users"]]


def _measure(candidate: Candidate, yardstick: _Yardstick, block: int, test: Cell, **cells: Cell) -> Iterator[Letter]:
    trained = cells["history"]["ratings"]
    rows = ids.numbers_in(test["user_id"], cells["history"]["user_id"])
    user, values = row_of_entry(test["ratings"]), test["ratings"].data
    item = ids.numbers_in(test["item_id"], yardstick.catalog)[test["ratings"].indices]
    fresh = ~contains(trained, rows[user], item)  # a pair that was trained on proves nothing
    tested, user = np.unique(user[fresh], return_inverse=True)
    rows, item, values = rows[tested], item[fresh], values[fresh]
    hidden = contains(cells["history"]["seen"], rows[user], item)  # its rating can be predicted, but no list holds it
    rows = rater_rows(cells["history"], rows)
    group = np.where(rows == UNKNOWN, 0, 1 + (np.append(np.diff(trained.indptr), 0)[rows] > yardstick.heavy))

    def by_group(users: np.ndarray | slice, weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(group[users], weights, minlength=len(GROUPS))

    sums = {"users": by_group(slice(None)), "ratings": by_group(user)}
    predicted = None if candidate.item_means is None else candidate.item_means[item]
    if candidate.forecast:
        predicted = candidate.forecast(cells, rows[user], item)[0]
    if predicted is not None:
        sums |= {
            "squares": by_group(user, (predicted - values) ** 2),
            "absolute": by_group(user, abs(predicted - values)),
        }
    if candidate.lister:
        items = np.vstack(
            [picks.items for *_, picks in candidate.lister.lists(cells, test["user_id"].take(tested))]
            or [np.zeros((0, 1), int)]
        )
        liked = (values >= np.float32(yardstick.liked)) & (~hidden | candidate.lister.rules.allow_seen)
        known = liked & (item != UNKNOWN)
        wanted = csr_matrix((np.ones(known.sum()), (user[known], item[known])), shape=(len(rows), trained.shape[1]))
        hits, likes = (
            contains(wanted, np.arange(len(rows))[:, None], items),
            np.bincount(user[liked], minlength=len(rows)),
        )
        judged = np.flatnonzero(likes)
        sums |= {
            name: by_group(judged, v) for name, v in list_metrics(hits[judged], likes[judged], yardstick.n).items()
        }
        listed = np.nonzero(items != NONE)
        shown = np.zeros((len(GROUPS), trained.shape[1]), np.int32)
        shown[group[listed[0]], items[listed]] = 1
        sums |= {"judged": by_group(judged), "entries": by_group(listed[0]), "shown": shown}
        sums["surprise"] = by_group(listed[0], yardstick.surprise[items[listed]])
    yield report(**sums)
