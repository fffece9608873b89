"""The best users for each item: every block offers its own, and the item's block keeps the best of those."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from recsys_spark.blocks.base import Addressed
from recsys_spark.blocks.table import Columns
from recsys_spark.data import ids
from recsys_spark.kernels.arrays import split_by
from recsys_spark.kernels.topn import NONE, Ranked


@dataclass(frozen=True)
class Members:
    """Loose rows."""

    items: np.ndarray
    user_ids: pa.Array
    scores: np.ndarray


def by_item_block(items: np.ndarray, best: Ranked, user_ids: pa.Array, blocks: int) -> Addressed[Members]:
    """`best` has a row for each of the items, and its columns are places in `user_ids`."""
    found = item, _ = np.nonzero(best.columns != NONE)
    users, scores = best.columns[found], best.scores[found]
    for block, rows in enumerate(split_by(items[item] % blocks, blocks)):
        if len(rows):
            yield block, Members(items[item[rows]], user_ids.take(users[rows]), scores[rows])


def best_of_all(catalog: pa.Array, n: int, parts: list[Members]) -> Iterator[Columns]:
    if not parts:
        return
    user_ids, users = ids.unite([part.user_ids for part in parts])
    user, item, score = map(np.concatenate, (users, [p.items for p in parts], [p.scores for p in parts]))
    order = np.lexsort((user, -score, item))
    place = np.arange(len(order)) - np.searchsorted(item[order], item[order])
    kept = order[place < n]
    yield {
        "item_id": catalog.take(item[kept]),
        "rank": place[place < n] + 1,
        "user_id": user_ids.take(user[kept]),
        "score": score[kept],
    }
