"""A search that changes one thing at a time."""

from collections.abc import Callable, Iterable
from typing import TypeVar

T = TypeVar("T")


def climb(
    start: T, moves: Iterable[Callable[[T], Iterable[T]]], merit: Callable[[T], float], gain: float = 0.0
) -> tuple[T, float]:
    """Each move in turn offers changes to the best so far. Its best is taken if it gains more than the share `gain`."""
    best, best_merit = start, merit(start)
    for move in moves:
        tried = [(merit(changed), changed) for changed in move(best)]
        found_merit, found = max(tried, key=lambda pair: pair[0], default=(best_merit, best))
        if found_merit > best_merit + gain * abs(best_merit):
            best, best_merit = found, found_merit
    return best, best_merit
