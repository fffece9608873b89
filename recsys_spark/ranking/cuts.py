"""Cutting a log into a past, and what came next."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix

from recsys_spark.data.dataset import Statistics
from recsys_spark.data.history import History
from recsys_spark.data.merging import PairRows, history_of
from recsys_spark.data.timeline import Timeline
from recsys_spark.kernels.arrays import F32, with_data
from recsys_spark.kernels.hashing import hash_text, pair_draws, uniform
from recsys_spark.kernels.ranking import contains

_SLICE = 0.04  # of a timed log
_HELD_OUT, _USERS_CUT = 0.2, 5000  # where nothing orders the events


@dataclass(frozen=True)
class Cut:
    kind: str
    past: History  # of all users, even of those whose events all came later
    wanted: csr_matrix  # users × items: liked next; unless repeats count, only what was not met before


def cuts(history: History, stats: Statistics, most: int, seed: int, *, repeats: bool = False) -> list[Cut]:
    """The latest slices of the log if it has times, else each user's last events, else events at random."""
    timeline = Timeline.of(history.user_ids, history.events())
    events = timeline.events
    for kind, divide in (("time", _by_time), ("last", _by_order), ("random", _at_random)):
        found = []
        for is_past, is_next in divide(history, timeline, most, seed):
            if is_past.any() and is_next.any():
                rows = PairRows.of(events.only(is_past))
                past = history_of(history.user_ids, events.values.shape[1], rows, stats.merging)[0]
                counts = repeats | ~contains(past.ratings, events.users, events.items)
                wanted = events.only(is_next & counts & stats.is_liked(events.values.data)).values
                wanted.sum_duplicates()
                found.append(Cut(kind, past, with_data(wanted, np.ones(wanted.nnz, F32))))
        if found:
            return found
    return []


Sides = Iterator[tuple[np.ndarray, np.ndarray]]  # which events are the past, and which came next


def _by_time(history: History, timeline: Timeline, most: int, seed: int) -> Sides:
    if timeline.events.times is None or not np.isfinite(timeline.events.times).any():
        return
    times = timeline.events.times
    known = np.sort(times[np.isfinite(times)])
    end = known[-1]
    for _ in range(most):
        # Events of one moment stay together, however many they are.
        so_far, before = np.searchsorted(known, end, "right"), np.searchsorted(known, end, "left")
        start = known[max(min(int(so_far - _SLICE * len(known)), before) - 1, 0)]
        yield ~(times > start), (times > start) & (times <= end)
        end = start


def _by_order(history: History, timeline: Timeline, most: int, seed: int) -> Sides:
    if not timeline.later.any():
        return
    users, is_past = timeline.events.users, np.ones(len(timeline.events), bool)
    for _ in range(most):
        nearest = np.full(len(history), np.iinfo(np.int64).max)
        np.minimum.at(nearest, users[is_past], timeline.later[is_past])
        is_last = is_past & (timeline.later == nearest[users])
        is_last &= np.bincount(users[is_past & ~is_last], minlength=len(history))[users] > 0
        is_past = is_past & ~is_last
        yield is_past, is_last


def _at_random(history: History, timeline: Timeline, most: int, seed: int) -> Sides:
    events, hashes = timeline.events, hash_text(history.user_ids)
    draws, luck = pair_draws(hashes[events.users], events.items, seed + 6), uniform(hashes, seed + 7)[events.users]
    # Taking rows from few users at a time leaves the signals nearly as they will be in the end.
    share = min(1.0, _USERS_CUT / len(history))
    for turn in range(most):
        held = ((luck - turn * share) % 1 < share) & (draws // _HELD_OUT == turn)
        yield ~held, held
