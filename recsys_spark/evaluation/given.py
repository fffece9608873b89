"""Someone else's lists, on their way to being judged."""

from functools import partial

import numpy as np
import pyarrow as pa

from recsys_spark.blocks.base import Addressed, Blocks, Source
from recsys_spark.components.model import FittedModel
from recsys_spark.data import requests
from recsys_spark.data.interactions import IdColumn, Interactions
from recsys_spark.errors import InputError
from recsys_spark.io import parsing
from recsys_spark.kernels.topn import NONE


def route_lists(model: FittedModel, source: Source) -> Blocks[Interactions]:
    """`source` has user_id, item_id and rank. In the blocks, the ranks are the rows' values."""
    runtime = model.users.runtime
    request = requests.route(
        model.data, runtime, source, "lists", partial(_by_block, runtime.blocks), model.data.catalog.ids
    )
    return request.blocks.map(Interactions.joined)


def _by_block(blocks: int, table: pa.Table) -> Addressed[Interactions]:
    ranks = parsing.by_distinct(table["rank"].cast(pa.string()), parsing.numbers)
    if len(bad := table.filter(ranks % 1 != 0)):
        row = bad.slice(0, 1).to_pylist()[0]
        rank = "no rank" if row["rank"] is None else f"the rank {str(row['rank'])[:60]!r}"
        raise InputError(
            f"In the lists, user {str(row['user_id'])[:60]!r} has {rank}. "
            "Give every row a whole number, the lowest for the best item; a score is no rank."
        )
    return Interactions(IdColumn.of(table["user_id"]), IdColumn.of(table["item_id"]), ranks).by_block(blocks)


def first_places(lists: Interactions, user_ids: pa.Array, n: int) -> np.ndarray:
    """(users, n) places in `lists.items.ids`, or NONE. Only the order of the ranks counts, and an item only once."""
    items, user = np.full((len(user_ids), n), NONE), lists.users.numbers_in(user_ids)
    if lists.values is None:
        return items
    order = np.lexsort((lists.values, user))[np.count_nonzero(user < 0) :]
    user, rank, item = user[order], lists.values[order], lists.items.places[order]
    if len(tied := np.flatnonzero((user[1:] == user[:-1]) & (rank[1:] == rank[:-1]))):
        raise InputError(
            f"In the lists, user {user_ids[user[tied[0]]].as_py()[:60]!r} has the rank {rank[tied[0]]:g} twice. "
            "Give one list for each user."
        )
    place = np.arange(len(user)) - np.searchsorted(user, user)
    first = np.unique(user.astype(np.int64) << 32 | item, return_index=True)[1]
    first = first[place[first] < n]
    items[user[first], place[first]] = item[first]
    return items
