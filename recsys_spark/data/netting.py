"""Refunds and dislikes, set against the other events of their pair. A purchase has the value 1, and its refund −1."""

from dataclasses import dataclass

import numpy as np

DISLIKE = -np.inf  # the value of such an event
STRONG = 0.8  # an event from here up, such as a like or a purchase, is more than a look
_ROUNDING = 1e-5
_FURTHER_UNIT = 1 / 256


def value_of(units: np.ndarray) -> np.ndarray:
    """Of purchases in a log of events. A dozen say little more of taste than one, but refunds need the number."""
    return np.asarray(np.minimum(units, 1) + np.maximum(units - 1, 0) * _FURTHER_UNIT)


def units_of(values: np.ndarray) -> np.ndarray:
    return np.asarray(np.minimum(values, 1) + np.maximum(values - 1, 0) / _FURTHER_UNIT)


@dataclass(frozen=True)
class Outcome:
    """For each event, as is its pair's fate."""

    values: np.ndarray  # what is left of it; 0 for a refund or dislike, and for all events of a pair that is closed
    closed: np.ndarray  # nothing is left of the pair
    disliked: np.ndarray  # and it counts against


def net(pairs: np.ndarray, values: np.ndarray) -> Outcome:
    """The events are sorted by pair, and a pair's oldest first.

    A refund cancels earlier purchases. One with nothing left to cancel is a dislike, which stands until a strong event
    follows it. Views do not keep a fully refunded item alive.
    """
    first = np.flatnonzero(np.diff(pairs, prepend=-1))
    sizes, place = np.diff(first, append=len(pairs)), np.arange(len(pairs))

    def of_pair(reduction: np.ufunc, terms: np.ndarray) -> np.ndarray:
        return np.repeat(reduction.reduceat(terms, first), sizes)

    is_refund = (values < 0) & (values != DISLIKE)
    smallest_refund = of_pair(np.minimum, np.where(is_refund, -values, 1))  # goods may be sold in fractions
    is_purchase = values >= np.minimum(smallest_refund, 1) * (1 - _ROUNDING)
    changes = np.where(is_purchase | is_refund, values, 0).astype(np.float64)
    running = np.cumsum(changes)
    balance = running - np.repeat((running - changes)[first], sizes)
    bought, overdrawn = of_pair(np.add, changes * is_purchase), -np.minimum(of_pair(np.minimum, balance), 0)
    left = of_pair(np.add, changes) + overdrawn

    tolerance = _ROUNDING * of_pair(np.add, abs(changes))
    refunded = of_pair(np.logical_or, is_refund) & (left <= tolerance)
    last_dislike, last_strong = (
        of_pair(np.maximum, place * 1.0 + np.where(which, 0, -np.inf))
        for which in (values == DISLIKE, values >= STRONG)
    )
    disliked = (last_dislike > last_strong) | (refunded & (overdrawn > tolerance))
    closed = refunded | disliked
    kept = np.where(is_purchase, changes * left / np.where(bought > 0, bought, 1), values)
    return Outcome(np.where(closed | (values < 0), 0, kept), closed, disliked)
