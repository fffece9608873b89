"""The sweep loop: update every user, then every item, until the cost settles. One routine serves both sides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from scipy.sparse import csr_matrix

from recsys_spark.engine import cells
from recsys_spark.engine.base import Channel, Letter, Step, keep, report, send
from recsys_spark.engine.cells import Cell
from recsys_spark.engine.layout import Layout, Placement, Side, rows_by_block, tiles_of
from recsys_spark.kernels.arrays import F32
from recsys_spark.kernels.solve import Evidence, Moments, Others, View, moments_of
from recsys_spark.kernels.tiles import Tiles

_EXTRA_FIRST_STEPS = 1
_ROWS_AT_ONCE = 4096  # their copies stay in cache

Taken = tuple[Cell, np.ndarray | None]  # rows of the other side's state; None for all of them
Lookup = Callable[[np.ndarray], np.ndarray]  # from one value for each item to one for each rating


class Diverged(ArithmeticError):
    pass


class Objective(ABC):
    """What an alternating model tells the loop. It is immutable and small: every task gets a copy."""

    cost: float

    @abstractmethod
    def view(self, state: Cell) -> View:
        """What the other side sees of these rows."""

    def basis(self) -> np.ndarray | None:
        """The axes along which the next half-sweep is solved; by default the vectors' own."""
        return None

    @abstractmethod
    def terms(self, values: np.ndarray, of_item: Lookup) -> tuple[np.ndarray, np.ndarray | None]:
        """The target and the weight of each rating."""

    @abstractmethod
    def update(self, side: Side, evidence: Evidence, state: Cell | None, known: Cell | None) -> tuple[Cell, Cell]:
        """New state for a block's rows, and sums for `learn`."""

    @abstractmethod
    def learn(self, side: Side, sums: Cell) -> Self:
        """The objective after a half-sweep, from the sums of all blocks."""


def steps_from(state: Cell | None, steps: int) -> int:
    """Rows that start from nothing need more steps than rows that start from the last sweep's answer."""
    return steps if state else steps + _EXTRA_FIRST_STEPS


@dataclass(frozen=True)
class Fit:
    objective: Objective
    users: Channel
    items: Cell  # by item number
    costs: list[float]


def alternate(
    layout: Layout,
    objective: Objective,
    items: Cell,
    *,
    sweeps: int,
    tolerance: float,
    on_sweep: Callable[[int, float], None],
    known_users: Channel | None = None,
    known_items: Cell | None = None,
) -> Fit:
    """Train from the given item state. `known_*` is what else is known of each row, and does not change."""
    engine = layout.engine
    routed = not engine.shares_storage
    start = partial(_start, layout.placement, routed, items, known_items)
    latest: dict[Side, Step] = {Side.ITEMS: engine.run(start, packed=layout.packed[Side.ITEMS])}
    known = {
        Side.USERS: known_users and replace(known_users, resident=True),
        Side.ITEMS: latest[Side.ITEMS].kept("known", resident=True) if known_items else None,
    }
    costs: list[float] = []
    while len(costs) < sweeps and not _settled(costs, tolerance):
        for side in Side:
            own, other = latest.get(side), latest[side.other]
            latest[side] = engine.run(
                partial(_half_sweep, objective, side, routed),
                packed=layout.packed[side],
                state=_state(own) if own else None,
                beside=_state(other) if routed else None,
                known=known[side],
                others=other.mail("vectors") if routed else other.kept("state").from_every_block(),
                moments=other.mail("moments"),
            )
            sums = latest[side].sums()
            if not all(np.isfinite(value).all() for value in sums.values()):
                raise Diverged(f"Training gave values that are not finite in sweep {len(costs) + 1}.")
            objective = objective.learn(side, sums)
            engine.release(_state(own) if own else None, other.mail("vectors"), other.mail("moments"))
        costs.append(objective.cost)
        on_sweep(len(costs), objective.cost)
    final = latest[Side.ITEMS]
    placed = cells.concat(list(engine.read(_state(final))))
    engine.release(final.mail("vectors"), known[Side.ITEMS])  # a resumed run reads the state again
    return Fit(objective, _state(latest[Side.USERS]), cells.take(placed, np.argsort(layout.placement.order)), costs)


def _state(step: Step) -> Channel:
    """It is read twice in its own partition: by the other side's block, and in this side's next half-sweep."""
    return step.kept("state", resident=True)


def _settled(costs: list[float], tolerance: float) -> bool:
    # Small starting values gain little at first, and then more: only a gain that is small and shrinking counts.
    if len(costs) < 3 or not tolerance:
        return False
    before, last = -np.diff(costs[-3:])
    return bool(abs(last) <= tolerance * abs(costs[-1]) and abs(last) <= abs(before))


def solve_users(objective: Objective, ratings: csr_matrix, items: Cell, known: Cell | None = None) -> Cell:
    """One half-step in this process: the state of users with these ratings (users × all items)."""
    tiles = Tiles.pack(ratings)
    evidence = _evidence(
        objective, tiles, np.diff(ratings.indptr), [(items, None)], partial(_by_column, tiles, slice(None))
    )
    return objective.update(Side.USERS, evidence, None, known)[0]


def _by_column(tiles: Tiles, column_items: np.ndarray | slice, values: np.ndarray) -> np.ndarray:
    return np.append(values[column_items], F32(0)).take(tiles.columns)


def _by_row(tiles: Tiles, row_items: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.repeat(values[row_items[tiles.rows]], tiles.widths)


def _evidence(
    objective: Objective,
    tiles: Tiles,
    counts: np.ndarray,
    others: list[Taken],
    of_item: Lookup,
    long: Moments | None = None,
) -> Evidence:
    sizes = [cells.length(state) if rows is None else len(rows) for state, rows in others]
    views = (
        objective.view(cells.take(state, run if rows is None else rows[run]))
        for (state, rows), size in zip(others, sizes, strict=True)
        for run in (slice(first, first + _ROWS_AT_ONCE) for first in range(0, max(size, 1), _ROWS_AT_ONCE))
    )
    joined = Others.joined(sum(sizes), views, objective.basis())
    target, weight = objective.terms(tiles.values, of_item)
    return Evidence(tiles, counts, joined, target * (tiles.columns != sum(sizes)), weight, long)


def _start(
    placement: Placement, routed: bool, items: Cell, known: Cell | None, block: int, packed: Cell
) -> Iterator[Letter]:
    yield from _share(block, cells.take(items, placement.items_of(block)), packed, routed)
    if known:
        yield keep("known", cells.take(known, placement.items_of(block)))


def _half_sweep(
    objective: Objective,
    side: Side,
    routed: bool,
    block: int,
    packed: Cell,
    others: list[Cell],
    moments: list[Cell],
    state: Cell | None = None,
    known: Cell | None = None,
    beside: Cell | None = None,
) -> Iterator[Letter]:
    """`others` is every block's whole state or, where vectors are routed, what the blocks but the one `beside` sent."""
    takes = rows_by_block(packed, "takes")
    if beside is None:
        taken: list[Taken] = list(zip(others, takes, strict=True))
    else:
        taken = [(cell, None) for cell in others]
        taken.insert(block, (beside, takes[block]))
    tiles = tiles_of(packed)
    of_item = partial(_by_column if side is Side.USERS else _by_row, tiles, packed["items"])
    evidence = _evidence(objective, tiles, packed["counts"], taken, of_item, _add_moments(moments))
    with np.errstate(over="ignore", invalid="ignore"):  # the driver stops a run whose cost is not finite
        state, sums = objective.update(side, evidence, state, known)
    yield report(**sums)
    yield from _share(block, state, packed, routed)
    if side is Side.USERS and len(packed["long_items"]):
        yield from _send_moments(objective, state, packed)


def _share(block: int, state: Cell, packed: Cell, routed: bool) -> Iterator[Letter]:
    yield keep("state", state)
    if routed:
        for to, rows in enumerate(rows_by_block(packed, "gives")):
            if to != block:
                yield send("vectors", to, cells.take(state, rows))


def _send_moments(objective: Objective, state: Cell, packed: Cell) -> Iterator[Letter]:
    vectors, summed = objective.view(state)
    ratings = packed["long_ratings"]
    items = np.repeat(packed["long_items"], np.diff(ratings.indptr))
    target, weight = objective.terms(ratings.data, lambda values: values[items])
    for to in np.unique(packed["long_blocks"]):
        chosen = np.flatnonzero(packed["long_blocks"] == to)
        grams, totals = [], []
        for at in (slice(*ratings.indptr[row : row + 2]) for row in chosen):
            users = ratings.indices[at]
            grams.append(moments_of(vectors[users], target[at], None if weight is None else weight[at]))
            totals.append(np.empty(0) if summed is None else summed[users].sum(axis=0, dtype=np.float64))
        yield send("moments", to, vars(Moments(packed["long_rows"][chosen], np.array(grams), np.array(totals))))


def _add_moments(parts: list[Cell]) -> Moments | None:
    if not parts:
        return None
    rows = np.unique(np.concatenate([part["rows"] for part in parts]))
    added = Moments(rows, *(np.zeros((len(rows), *parts[0][name].shape[1:])) for name in ("grams", "totals")))
    for part in parts:
        at = np.searchsorted(rows, part["rows"])
        added.grams[at] += part["grams"]
        added.totals[at] += part["totals"]
    return added
