"""The tables of what is near: each item's nearest items, and each user's most similar users."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from recsys_spark.blocks.base import Blocks
from recsys_spark.blocks.table import Columns, Table
from recsys_spark.components.item_space import Space
from recsys_spark.components.model import FittedModel
from recsys_spark.components.similar_users import NearestUsers, SimilarUsers
from recsys_spark.data.dataset import Dataset
from recsys_spark.data.history import UserBlock
from recsys_spark.kernels.topn import NONE, Ranked
from recsys_spark.lists.figures import NeighborFigures
from recsys_spark.lists.rules import ItemRules
from recsys_spark.progress import log

Nearest = list[tuple[np.ndarray, Ranked]]  # batches of item numbers, with their neighbours

needs = Space.needs


def neighbors(model: FittedModel, rules: ItemRules) -> tuple[Table[Nearest], NeighborFigures]:
    runtime, n = model.users.runtime, min(model.settings.neighbors.n, len(model.data.catalog))
    space = offered_space(model, rules).for_all_items(n, model.settings)
    table = as_table(model.data, runtime.numbers().map(partial(_nearest, space, n, runtime.blocks)))
    if space.recall is None:
        return table, NeighborFigures(exact=True, recall=1.0)
    log.info("The neighbours are approximate, with a recall of %.3f", space.recall)
    return table, NeighborFigures(exact=False, recall=space.recall)


def offered_space(model: FittedModel, rules: ItemRules) -> Space:
    space = Space.of(model, rules.allowed)
    return replace(space, placed=space.placed & rules.offered)


def as_table(data: Dataset, nearest: Blocks[Nearest]) -> Table[Nearest]:
    schema = _schema("item_id", data.stats.item_kind.arrow, "distance")
    return Table(nearest, partial(_item_rows, data.catalog.ids), schema)


def user_neighbors(model: FittedModel) -> Table[tuple[pa.Array, NearestUsers]]:
    schema = _schema("user_id", model.data.stats.user_kind.arrow, "similarity")
    return Table(model.users.map(_nearest_users), partial(_user_rows, model.settings.neighbors.n), schema)


def _schema(key: str, kind: pa.DataType, measure: str) -> pa.Schema:
    return pa.schema({key: kind, "rank": pa.int32(), "neighbor_id": kind, measure: pa.float64()})


def _nearest(space: Space, n: int, blocks: int, block: int) -> Nearest:
    return list(space.nearest(np.flatnonzero(space.placed)[block::blocks], n))


def _item_rows(catalog: pa.Array, nearest: Nearest) -> Iterator[Columns]:
    for items, (near, closeness) in nearest:
        found = item, place = np.nonzero(near != NONE)
        pair = {"item_id": catalog.take(items[item]), "neighbor_id": catalog.take(near[found])}
        yield pair | {"rank": place + 1, "distance": np.abs(closeness[found])}


def _nearest_users(block: UserBlock) -> tuple[pa.Array, NearestUsers]:
    return block.history.user_ids, block.of(SimilarUsers.name, NearestUsers)


def _user_rows(n: int, both: tuple[pa.Array, NearestUsers]) -> Iterator[Columns]:
    user_ids, nearest = both
    user = np.asarray(nearest.neighbors.value_parent_indices())
    place = np.arange(len(user)) - np.searchsorted(user, user)
    shown = np.flatnonzero(place < n)
    pair = {"user_id": user_ids.take(user[shown]), "neighbor_id": nearest.neighbors.flatten().take(shown)}
    yield pair | {"rank": place[shown] + 1, "similarity": nearest.similarities.flatten().take(shown)}
