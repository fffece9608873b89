"""A model as MLlib has it: a vector for each user and item, whose product is the prediction."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_matrix

from recsys_spark.blocks.base import Addressed, Source
from recsys_spark.blocks.table import Columns, Table
from recsys_spark.components.model import FittedModel
from recsys_spark.components.rating import is_self_tuning, main_of
from recsys_spark.data import ids, requests
from recsys_spark.data.history import Users
from recsys_spark.kernels.arrays import F32, in_batches
from recsys_spark.kernels.topn import NONE, ProductSearch, Ranked
from recsys_spark.lists import members
from recsys_spark.lists.members import Members
from recsys_spark.lists.recipients import Recipients, recipients_of

PLACES_FOR_BIASES = 2  # the self-tuning model's vectors are (θ, bias, 1) and (x, 1, mean)
_VECTOR = pa.list_(pa.float32())


@dataclass(frozen=True)
class Factors:
    component: str
    has_biases: bool
    item_ids: pa.Array
    of_items: np.ndarray

    @classmethod
    def of(cls, model: FittedModel) -> Self:
        main, has_biases = main_of(model), not model.data.stats.implicit and is_self_tuning(model.settings)
        of_items = np.column_stack([main.factors, np.ones(len(main.mean)), main.mean]) if has_biases else main.factors
        return cls(main.name, has_biases, model.data.catalog.ids, of_items.astype(F32))

    def of_users(self, users: Users) -> np.ndarray:
        theta = users.factors(self.component)
        return (
            np.column_stack([theta, users.bias(self.component), np.ones(len(users), F32)]) if self.has_biases else theta
        )

    def known_users(self, at_once: int, recipients: Recipients) -> Iterator[tuple[pa.Array, np.ndarray]]:
        """Batches of ids, with their vectors."""
        block = recipients.block
        rows = ids.numbers_in(recipients.user_ids, block.history.user_ids)
        rows = rows[rows != ids.UNKNOWN]
        for batch in in_batches(rows, at_once):
            yield block.history.user_ids.take(batch), self.of_users(Users(block, batch))


def user_table(model: FittedModel, at_once: int) -> Table[Recipients]:
    factors = Factors.of(model)
    without_items = replace(factors, item_ids=factors.item_ids[:0], of_items=factors.of_items[:0])
    schema = pa.schema({"id": model.data.stats.user_kind.arrow, "features": _VECTOR})
    return Table(recipients_of(model.users, None, None), partial(_user_rows, without_items, at_once), schema)


def item_table(model: FittedModel) -> Table[Any]:
    factors, schema = Factors.of(model), pa.schema({"id": model.data.stats.item_kind.arrow, "features": _VECTOR})
    return Table.held({"id": factors.item_ids, "features": factors.of_items}, schema)


def best_items(model: FittedModel, users: "Source | None", n: int, at_once: int) -> Table[Recipients]:
    """For the known ones among the users, or for all. Rated items stay in."""
    data = model.data
    asked = None if users is None else requests.route_users(data, model.users.runtime, users, "users").blocks
    rows = partial(_items_for_users, Factors.of(model), min(n, len(data.catalog)), at_once)
    return Table(recipients_of(model.users, asked, None), rows, _nested(data.stats.user_kind, data.stats.item_kind))


def best_users(model: FittedModel, items: np.ndarray, n: int, at_once: int) -> Table[list[Members]]:
    stats, factors = model.data.stats, Factors.of(model)
    search = partial(_users_for_items, factors, items, n, at_once, model.users.runtime.blocks)
    rows = partial(_merged, factors.item_ids, n)
    return Table(
        recipients_of(model.users, None, None).exchange(search), rows, _nested(stats.item_kind, stats.user_kind)
    )


def _user_rows(factors: Factors, at_once: int, recipients: Recipients) -> Iterator[Columns]:
    return ({"id": user_ids, "features": vectors} for user_ids, vectors in factors.known_users(at_once, recipients))


def _search_among(vectors: np.ndarray) -> ProductSearch:
    return ProductSearch(vectors, np.zeros(len(vectors), F32), np.ones(len(vectors), bool))


def _best(search: ProductSearch, queries: np.ndarray, n: int, keys: int) -> Ranked:
    return search.best(queries, min(n, keys), csr_matrix((len(queries), keys), dtype=F32))


def _items_for_users(factors: Factors, n: int, at_once: int, recipients: Recipients) -> Iterator[Columns]:
    search = _search_among(factors.of_items)
    for user_ids, vectors in factors.known_users(at_once, recipients):
        best = _best(search, vectors, n, len(factors.of_items))
        found = best.columns != NONE
        yield _lists(user_ids, found.sum(axis=1), factors.item_ids.take(best.columns[found]), best.scores[found])


def _users_for_items(
    factors: Factors, items: np.ndarray, n: int, at_once: int, blocks: int, recipients: Recipients
) -> Addressed[Members]:
    for user_ids, vectors in factors.known_users(len(recipients.user_ids) or 1, recipients):
        search = _search_among(vectors)
        for batch in in_batches(items, at_once):
            best = _best(search, factors.of_items[batch], n, len(vectors))
            yield from members.by_item_block(batch, best, user_ids, blocks)


def _merged(catalog: pa.Array, n: int, parts: list[Members]) -> Iterable[Columns]:
    for rows in members.best_of_all(catalog, n, parts):
        starts = np.flatnonzero(rows["rank"] == 1)
        lengths = np.diff(starts, append=len(rows["rank"]))
        yield _lists(rows["item_id"].take(starts), lengths, rows["user_id"], rows["score"])


def _lists(owners: pa.Array, lengths: np.ndarray, listed: pa.Array, scores: np.ndarray) -> Columns:
    entries = pa.StructArray.from_arrays([listed, pa.array(scores)], names=["id", "rating"])
    return {"id": owners, "recommendations": pa.ListArray.from_arrays(np.append(0, np.cumsum(lengths)), entries)}


def _nested(owner: ids.IdKind, listed: ids.IdKind) -> pa.Schema:
    entry = pa.struct({"id": listed.arrow, "rating": pa.float32()})
    return pa.schema({"id": owner.arrow, "recommendations": pa.list_(entry)})
