"""The tables of what is near: each item's nearest items, and each user's most similar users."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from recsys_spark.engine.base import Letter, Step, keep, report
from recsys_spark.engine.cells import Cell
from recsys_spark.engine.rows import Rows
from recsys_spark.kernels.topn import NONE
from recsys_spark.lists.rules import Rules
from recsys_spark.models.item_space import Space
from recsys_spark.models.model import Model


def neighbors(model: Model, rules: Rules) -> Rows:
    data, space = model.data, Space.of(model, rules.allowed)
    n = min(model.settings.neighbors.n, len(data.catalog))
    with model.stages("finding neighbours"):
        step = data.engine.run(partial(_nearest_items, space, n, data.catalog.ids, data.engine.blocks))
        return _rows(step, "item_id", data.facts.item_kind.arrow, "distance")


def user_neighbors(model: Model) -> Rows:
    data = model.data
    task = partial(_similar_users, model.settings.neighbors.n)
    step = data.engine.run(task, history=data.history, **model.users_of("similar_users"))
    return _rows(step, "user_id", data.facts.user_kind.arrow, "similarity")


def _rows(step: Step, key: str, kind: pa.DataType, measure: str) -> Rows:
    schema = pa.schema({key: kind, "rank": pa.int32(), "neighbor_id": kind, measure: pa.float64()})
    return Rows(step.engine, step.mail("rows"), schema, int(step.sums()["rows"]))


def _nearest_items(space: Space, n: int, ids: pa.Array, blocks: int, block: int) -> Iterator[Letter]:
    written = 0
    for items, (near, closeness) in space.nearest(np.flatnonzero(space.placed)[block::blocks], n):
        found = item, place = np.nonzero(near != NONE)
        pair = {"item_id": ids.take(items[item]), "neighbor_id": ids.take(near[found])}
        yield keep("rows", pair | {"rank": place + 1, "distance": np.abs(closeness[found])})
        written += len(item)
    yield report(rows=written)


def _similar_users(n: int, block: int, history: Cell, similar_users: Cell) -> Iterator[Letter]:
    lists = similar_users["neighbors"]
    user = np.asarray(lists.value_parent_indices())
    place = np.arange(len(user)) - np.searchsorted(user, user)
    shown = np.flatnonzero(place < n)
    pair = {"user_id": history["user_id"].take(user[shown]), "neighbor_id": lists.flatten().take(shown)}
    yield keep(
        "rows", pair | {"rank": place[shown] + 1, "similarity": similar_users["similarities"].flatten().take(shown)}
    )
    yield report(rows=len(shown))
