"""How each user comes back to their own items. An *occasion* is a moment at which the user did anything."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from recsys_spark.data.history import History
from recsys_spark.data.timeline import Timeline
from recsys_spark.kernels.arrays import entry_places


@dataclass(frozen=True)
class Habits:
    # For each of the history's pairs:
    occasions: np.ndarray  # on which the item was picked
    intervals: np.ndarray  # the mean time between those; NaN if there is none
    # For each pick of an item on an occasion:
    pairs: np.ndarray
    occasions_since: np.ndarray
    times: np.ndarray
    # For each user:
    user_occasions: np.ndarray

    @classmethod
    def of(cls, history: History) -> Self:
        timeline, size = Timeline.of(history.user_ids, history.events()), history.ratings.nnz
        events, users = timeline.events, timeline.events.users
        occasion = np.cumsum((np.diff(timeline.later, prepend=-1) != 0) | (np.diff(users, prepend=-1) != 0))
        pairs = entry_places(history.ratings, users, events.items)
        # A pair's events of one occasion are neighbours, as they have the same draw.
        once = (np.diff(pairs, prepend=-1) != 0) | (np.diff(occasion, prepend=0) != 0)
        since = occasion[events.values.indptr[1:][users] - 1] - occasion
        times = np.full(len(events), np.nan) if events.times is None else events.times
        pairs, since, times, users = pairs[once], since[once], times[once], users[once]

        occasions, first = np.bincount(pairs, minlength=size), np.full(size, np.nan)
        np.fmin.at(first, pairs, times)
        intervals = (history.entry_times - first) / np.where(occasions > 1, occasions - 1, np.nan)
        user_occasions = np.zeros(len(history))
        np.maximum.at(user_occasions, users, since + 1.0)
        return cls(occasions, intervals, pairs, since, times, user_occasions)
