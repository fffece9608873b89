"""Tables that ask something of a model: users, or pairs of user and item. Each goes to its users' blocks."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic

import numpy as np
import pyarrow as pa

from recsys_spark.blocks.base import Addressed, Blocks, Runtime, Source, T
from recsys_spark.data import ids
from recsys_spark.data.dataset import Dataset
from recsys_spark.data.history import UserBlock
from recsys_spark.data.ids import IdKind
from recsys_spark.data.interactions import IdColumn, Interactions
from recsys_spark.data.items import usable_rows
from recsys_spark.errors import InputError
from recsys_spark.io.collecting import id_type
from recsys_spark.kernels.arrays import split_by
from recsys_spark.progress import log


@dataclass(frozen=True)
class Request(Generic[T]):
    blocks: Blocks[T]
    types: dict[str, pa.DataType]  # of the id columns, in which the answer comes back


@dataclass(frozen=True)
class _ChunkSummary:
    unusable: int
    odd_ids: dict[str, pa.Array]  # by column
    unmatched_item: str | None  # an example, if the chunk has items and the catalogue has none of them
    has_known_item: bool


def route_users(data: Dataset, runtime: Runtime, source: Source, name: str) -> Request[pa.Array]:
    """Each block gets its distinct user ids, in text order."""
    request = route(data, runtime, source, name, partial(_users_by_block, runtime.blocks), None)
    return Request(request.blocks.map(_distinct), request.types)


def route_pairs(
    data: Dataset, runtime: Runtime, source: Source, name: str, *, needs_known_item: bool = False
) -> Request[Interactions]:
    catalog = data.catalog.ids if needs_known_item else None
    request = route(data, runtime, source, name, partial(_pairs_by_block, runtime.blocks), catalog)
    return Request(request.blocks.map(Interactions.joined), request.types)


def route(
    data: Dataset, runtime: Runtime, source: Source, name: str, cut: Callable[[pa.Table], Any], catalog: pa.Array | None
) -> Request[list[Any]]:
    """With a catalogue, some of the table's items must be in it."""
    pieces, chunks = runtime.deal(source, partial(_screen, name, cut, catalog))
    if unusable := sum(chunk.unusable for chunk in chunks):
        log.warning("Left out %s rows of the %s, whose id is missing or too long", f"{unusable:,}", name)
    types = {}
    for column, kind in (("user_id", data.stats.user_kind), ("item_id", data.stats.item_kind)):
        if column in source.schema.names:
            asked = IdKind.of(id_type(source, column), (chunk.odd_ids[column] for chunk in chunks))
            kind.joined(asked, column, ("the ratings", f"the {name}"))
            types[column] = asked.arrow
    unmatched = [chunk.unmatched_item for chunk in chunks if chunk.unmatched_item]
    if unmatched and not any(chunk.has_known_item for chunk in chunks):
        raise no_shared_id(f"the {name}", "item_id", unmatched[0], data.catalog.ids[0].as_py())
    return Request(pieces, types)


def _screen(
    name: str, cut: Callable[[pa.Table], Addressed[T]], catalog: pa.Array | None, table: pa.Table
) -> tuple[Addressed[T], _ChunkSummary]:
    usable = usable_rows(table, name)
    distinct = {
        column: ids.as_text(usable[column].unique())
        for column in ("user_id", "item_id")
        if column in usable.column_names
    }
    has_known_item, unmatched_item = False, None
    if catalog is not None and len(usable):
        has_known_item = bool((ids.numbers_in(distinct["item_id"], catalog) != ids.UNKNOWN).any())
        unmatched_item = None if has_known_item else distinct["item_id"][0].as_py()
    odd_ids = {column: ids.first_odd(text) for column, text in distinct.items()}
    return cut(usable), _ChunkSummary(len(table) - len(usable), odd_ids, unmatched_item, has_known_item)


def _users_by_block(blocks: int, table: pa.Table) -> Addressed[pa.Array]:
    user_ids = ids.as_text(table["user_id"].unique())
    return enumerate(user_ids.take(rows) for rows in split_by(ids.block_of(user_ids, blocks), blocks))


def _pairs_by_block(blocks: int, table: pa.Table) -> Addressed[Interactions]:
    return Interactions(IdColumn.of(table["user_id"]), IdColumn.of(table["item_id"])).by_block(blocks)


def _distinct(pieces: list[pa.Array]) -> pa.Array:
    return ids.unite(pieces)[0]


def no_shared_id(table: str, column: str, theirs: str, ours: str) -> InputError:
    return InputError(
        f"The ratings and {table} share no {column}: the ratings have ids such as {ours[:60]!r}, and {table} such as "
        f"{theirs[:60]!r}. Spell the ids alike, or leave {table} out."
    )


def count_known(named: Blocks[pa.Array], known: Blocks[pa.Array]) -> tuple[int, int]:
    """How many user ids are named, and how many of those are known."""
    users, matched = named.zip(known).map(_count_known).sum()
    return int(users), int(matched)


def _count_known(both: tuple[pa.Array, pa.Array]) -> np.ndarray:
    named, known = both
    return np.array([len(named), np.count_nonzero(ids.numbers_in(named, known) != ids.UNKNOWN)])


def rater_ids(block: UserBlock) -> pa.Array:
    return block.history.user_ids.take(np.flatnonzero(block.history.counts))
