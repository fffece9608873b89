"""Users stay put: a sweep is one map, which solves each block's users, and one sum, which moves the items.

A sweep is a pure function of the packed ratings and the items' state. So nothing stays on the executors between
sweeps, a checkpoint is that state alone, and a lost executor costs only its own blocks.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any, Generic, TypeVar

import numpy as np

from recsys_spark.blocks.base import Blocks
from recsys_spark.components.model import FittedModel, Training
from recsys_spark.data.history import UserBlock, UserFactors
from recsys_spark.kernels.fields import each_field, leaves, total
from recsys_spark.kernels.tiles import Tiles

State = TypeVar("State")  # an array, or a dataclass of arrays and numbers
Sums = TypeVar("Sums")  # likewise

FOLD_IN_STEPS = 60  # enough to converge

_STEPS_FROM_ZERO = 2  # beyond `model.steps`, since no user starts from the last sweep's answer
_SWEEPS_FOR_A_FURTHER_STEP = 10  # long training must end at the true minimum, so users are solved ever more exactly
_STEPS_OF_THE_LAST_PASS = 4  # further ones, since its users are the ones that are published
_MOMENTUM_FROM_SWEEP = 4
_SHORTER_STEPS = (1 / 2, 1 / 8)
_ROUNDING = 2e-7  # of a cost that was summed from float32


class Diverged(ArithmeticError):
    pass


@dataclass(frozen=True)
class PackedBlock:
    tiles: Tiles
    traits: np.ndarray | None = None  # what else is known of each user, where a model's prior depends on that


def pack_ratings(block: UserBlock) -> PackedBlock:
    return PackedBlock(Tiles.pack(block.history.ratings))


class Solver(ABC, Generic[Sums]):
    """The map of one sweep. It holds the item arrays, and every task gets a copy."""

    def pack(self, block: UserBlock) -> PackedBlock:
        return pack_ratings(block)

    @abstractmethod
    def solve(self, block: PackedBlock, *, for_items: bool) -> tuple[UserFactors, Sums]:
        """The block's users, and its share of the sums. Those for each item are left out unless `for_items`."""

    def fold_in(self, block: UserBlock) -> UserFactors:
        return self.solve(self.pack(block), for_items=False)[0]


class Objective(ABC, Generic[State, Sums]):
    """What a factor model tells the loop. It stays on the driver."""

    momentum = 0.4  # the share of an item's last step that it takes again
    is_guarded = True  # false where the user has fixed the length of the steps

    def pack(self, state: State) -> Callable[[UserBlock], PackedBlock]:
        """As the solver packs, but without its item arrays."""
        return pack_ratings

    @abstractmethod
    def solver(self, state: State, steps: int) -> Solver[Sums]: ...

    @abstractmethod
    def cost(self, state: State, sums: Sums) -> float: ...

    @abstractmethod
    def step(self, state: State, sums: Sums) -> State: ...

    def bytes_of_sums(self, state: State) -> int:
        return sum(np.asarray(leaf).nbytes for leaf in leaves(state))


@dataclass(frozen=True)
class Fit(Generic[State]):
    state: State
    costs: list[float]
    users: Blocks[UserBlock]  # with this component's factors


@dataclass(frozen=True)
class _Point(Generic[State]):
    """A state, with what a pass over the ratings has said of it."""

    state: State
    cost: float
    sums: Any
    users: Blocks[UserBlock] | None = None  # only the last pass keeps them


class Sweeps(Generic[State, Sums]):
    def __init__(
        self, name: str, objective: Objective[State, Sums], start: State, model: FittedModel, training: Training
    ) -> None:
        self._name, self._objective, self._start, self._model, self._training = name, objective, start, model, training
        self._packed = model.users.map(objective.pack(start)).persist()

    def run(self, most: int) -> Fit[State]:
        previous, state, costs = self._resumed(self._start)
        point = None
        while len(costs) < most and not _settled(costs, self._model.settings.model.tolerance):
            point = point or self._first_point(state, len(costs))
            reached = self._sweep(point, previous, len(costs) + 1, is_last=len(costs) + 1 == most)
            previous, state, point = state, reached.state, reached
            costs.append(point.cost)
            self._training.stages.sweep(len(costs), most, point.cost)
            self._save(previous, state, costs, final=False)
        self._save(previous, state, costs, final=True)
        users = point.users if point and point.users else self._evaluate(state, len(costs), keep_users=True).users
        assert users is not None
        return Fit(state, costs, users)

    def _first_point(self, state: State, sweep: int) -> _Point[State]:
        point = self._evaluate(state, sweep)
        if not all(np.isfinite(leaf).all() for leaf in leaves(point.sums)):
            raise Diverged("Training gave values that are not finite from the start.")
        return point

    def _sweep(self, point: _Point[State], previous: State, sweep: int, *, is_last: bool) -> _Point[State]:
        """Nothing guarantees that a step lowers the cost. Where it does not, take a shorter one, or none."""
        for candidate in self._candidates(point, previous, sweep):
            reached = self._evaluate(candidate, sweep, keep_users=is_last)
            if np.isfinite(reached.cost) and reached.cost <= point.cost + _ROUNDING * abs(point.cost):
                return reached
            if not self._objective.is_guarded:
                raise Diverged(f"The cost rose in sweep {sweep}.")
        if not np.isfinite(point.cost):
            raise Diverged(f"Training gave values that are not finite in sweep {sweep}.")
        return point

    def _candidates(self, point: _Point[State], previous: State, sweep: int) -> Iterator[State]:
        stepped, momentum = self._objective.step(point.state, point.sums), self._objective.momentum
        if momentum and sweep >= _MOMENTUM_FROM_SWEEP:
            yield each_field(lambda new, now, before: new + momentum * (now - before), stepped, point.state, previous)
        yield stepped
        for share in _SHORTER_STEPS:
            yield each_field(partial(_part_way, share), point.state, stepped)

    def _evaluate(self, state: State, sweep: int, *, keep_users: bool = False) -> _Point[State]:
        objective, users = self._objective, None
        steps = self._model.settings.model.steps + _STEPS_FROM_ZERO + max(sweep - 1, 0) // _SWEEPS_FOR_A_FURTHER_STEP
        steps += _STEPS_OF_THE_LAST_PASS if keep_users else 0
        with np.errstate(over="ignore", invalid="ignore"):  # a cost that is not finite is dealt with above
            if not all(np.isfinite(leaf).all() for leaf in leaves(state) if np.ndim(leaf)):
                return _Point(state, np.nan, np.nan)
            solver = objective.solver(state, steps)
            if keep_users:
                solved = self._model.users.map(partial(_with_factors, self._name, solver))
                kept, block_sums = solved.keep(itemgetter(1))
                users, sums = kept.map(itemgetter(0)), total(block_sums)
            else:
                sums = self._packed.map(partial(_sums, solver)).sum(objective.bytes_of_sums(state))
            return _Point(state, objective.cost(state, sums), sums, users)

    def _save(self, previous: State, state: State, costs: list[float], *, final: bool) -> None:
        arrays = [costs, *leaves(previous), *leaves(state)]
        self._training.checkpoints.save(self._name, self._model.settings, arrays, final=final)

    def _resumed(self, start: State) -> tuple[State, State, list[float]]:
        saved = self._training.checkpoints.load(self._name, self._model.settings)
        if saved is None:
            return start, start, []
        costs, arrays = saved[0].tolist(), (array if array.ndim else array.item() for array in saved[1:])
        previous, state = (each_field(lambda _: next(arrays), start) for _ in range(2))
        self._training.checkpoints.resumed_steps += len(costs)
        return previous, state, costs


def _part_way(share: float, start: Any, end: Any) -> Any:
    return (1 - share) * start + share * end


def _sums(solver: Solver[Sums], block: PackedBlock) -> Sums:
    with np.errstate(over="ignore", invalid="ignore"):
        return solver.solve(block, for_items=True)[1]


def _with_factors(name: str, solver: Solver[Sums], block: UserBlock) -> tuple[UserBlock, Sums]:
    with np.errstate(over="ignore", invalid="ignore"):
        factors, sums = solver.solve(solver.pack(block), for_items=False)
    return block.with_arrays(name, factors), sums


def _settled(costs: list[float], tolerance: float) -> bool:
    # Small starting values gain little at first, and then more: only a gain that is small and shrinking counts.
    if len(costs) < 3 or not tolerance:
        return False
    before, last = -np.diff(costs[-3:])
    return bool(abs(last) <= tolerance * abs(costs[-1]) and abs(last) <= abs(before))
