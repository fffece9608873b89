"""The ratings packed once for each side, with the routes by which vectors reach the blocks that need them.

User block 0 has users a and b, who rated items (p, q) and (q); p lives in item block 0 and q in item block 1.
Then it sends a's vector to item block 0, and a's and b's to item block 1. A block's columns are the vectors that it
receives, in the order of their senders.

An item with more ratings than the cap is long: its ratings stay in the user blocks, which send sums instead.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import partial

import numpy as np
from scipy import sparse

from recsys_spark.engine.base import Channel, Engine, Letter, keep, send
from recsys_spark.engine.cells import Cell
from recsys_spark.kernels.arrays import compact, keep_entries, offsets_of, with_columns
from recsys_spark.kernels.tiles import Tiles

_SMALLEST_CAP = 100_000


class Side(IntEnum):
    USERS = 0
    ITEMS = 1

    @property
    def other(self) -> "Side":
        return Side(1 - self)


@dataclass(frozen=True)
class Placement:
    """Where items live: block b holds order[starts[b]:starts[b + 1]]."""

    order: np.ndarray
    starts: np.ndarray
    counts: np.ndarray  # by item number
    cap: int

    @classmethod
    def balanced(cls, counts: np.ndarray, blocks: int, cap: int | None = None) -> "Placement":
        """Deal the items back and forth from the most rated down, so that blocks hold equal numbers of ratings."""
        turn = np.empty(len(counts), np.int64)
        turn[np.argsort(-counts, kind="stable")] = np.arange(len(counts)) % (2 * blocks)
        block = np.minimum(turn, 2 * blocks - 1 - turn)
        order = np.argsort(block, kind="stable").astype(np.int32)
        cap = cap or max(_SMALLEST_CAP, int(counts.sum()) // blocks // 16)
        return cls(order, offsets_of(np.bincount(block, minlength=blocks)), counts, cap)

    def items_of(self, block: int) -> np.ndarray:
        return self.order[self.starts[block] : self.starts[block + 1]]


@dataclass(frozen=True)
class Layout:
    engine: Engine
    placement: Placement
    packed: tuple[Channel, Channel]  # by side

    @classmethod
    def pack(cls, engine: Engine, history: Channel, placement: Placement) -> "Layout":
        """`history` holds each block's `ratings`, as users × item numbers."""
        users = engine.run(partial(_pack_users, placement), history=history)
        items = engine.run(partial(_pack_items, placement), pieces=users.mail("pieces"))
        engine.release(users.mail("pieces"))
        return cls(engine, placement, (users.kept("packed", resident=True), items.kept("packed", resident=True)))


def tiles_of(packed: Cell) -> Tiles:
    return Tiles(packed["rows"], packed["widths"], packed["columns"], packed["values"])


def rows_by_block(packed: Cell, name: str) -> list[np.ndarray]:
    """For each other block, the rows that this one `gives` to it, or that it `takes` from it."""
    return np.split(packed[name], packed[f"{name}_ends"][:-1])


def _routes(gives: list[np.ndarray], takes: list[np.ndarray]) -> Cell:
    cell: Cell = {}
    for name, rows in (("gives", gives), ("takes", takes)):
        cell |= {name: np.concatenate(rows), f"{name}_ends": np.cumsum([len(part) for part in rows])}
    return cell


def _pack_users(placement: Placement, block: int, history: Cell) -> Iterator[Letter]:
    size = len(placement.order)
    place_of_item = np.empty(size, np.int32)
    place_of_item[placement.order] = np.arange(size)
    ratings = with_columns(history["ratings"], place_of_item, size)
    places, column_of_place = compact(ratings.indices, size)

    by_item = ratings.T.tocsr()
    is_long = placement.counts[placement.order] > placement.cap
    long_places = places[is_long[places]]
    long_ratings = by_item[long_places]
    if len(long_places):
        by_item = keep_entries(by_item, np.repeat(~is_long, np.diff(by_item.indptr)))
    gives, takes = [], []
    for to, (start, end) in enumerate(zip(placement.starts, placement.starts[1:], strict=False)):
        piece = by_item[start:end]
        users, column_of_user = compact(piece.indices, ratings.shape[0])
        gives.append(users)
        takes.append((places[slice(*np.searchsorted(places, [start, end]))] - start).astype(np.int32))
        piece = with_columns(piece, column_of_user, len(users))
        yield send("pieces", to, {"ratings": piece, "users": users, "items": takes[-1]})

    long_blocks = np.searchsorted(placement.starts, long_places, side="right") - 1
    packed = {
        "counts": np.diff(ratings.indptr),
        "items": placement.order[places],  # of the columns
        "long_ratings": long_ratings,
        "long_items": placement.order[long_places],
        "long_blocks": long_blocks,
        "long_rows": long_places - placement.starts[long_blocks],
    }
    tiles = Tiles.pack(with_columns(ratings, column_of_place, len(places)))
    yield keep("packed", packed | vars(tiles) | _routes(gives, takes))


def _pack_items(placement: Placement, block: int, pieces: list[Cell]) -> Iterator[Letter]:
    items = placement.items_of(block)
    tiles = Tiles.pack(sparse.hstack([piece["ratings"] for piece in pieces], format="csr"))
    routes = _routes([piece["items"] for piece in pieces], [piece["users"] for piece in pieces])
    yield keep("packed", {"counts": placement.counts[items], "items": items} | vars(tiles) | routes)
