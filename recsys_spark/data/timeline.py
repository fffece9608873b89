"""Each user's events, oldest first."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from recsys_spark.data.events import Events
from recsys_spark.kernels.hashing import hash_text, pair_draws


@dataclass(frozen=True)
class Timeline:
    events: Events  # those of one moment are shuffled, and so are all of a user's where nothing orders them
    later: np.ndarray  # for each event, how many of its user's events are known to come after it

    @classmethod
    def of(cls, user_ids: pa.Array, events: Events) -> Self:
        offsets = events.values.indptr
        order = events.order(pair_draws(hash_text(user_ids)[events.users], events.items, 0))
        end_of_user = np.repeat(offsets[1:], np.diff(offsets))
        end_of_moment = np.repeat(order.moments[1:], np.diff(order.moments))
        return cls(events.picked(order.entries, offsets), end_of_user - end_of_moment)

    def latest(self, most: int) -> Events:
        """Each user's `most` last events."""
        is_short = np.diff(self.events.values.indptr).max(initial=0) <= most
        return self.events if is_short else self.events.only(self.from_the_end < most)

    @property
    def from_the_end(self) -> np.ndarray:
        """0 for each user's last event, 1 for the one before, and so on."""
        offsets = self.events.values.indptr
        return np.asarray(np.repeat(offsets[1:], np.diff(offsets)) - np.arange(1, len(self.events) + 1))
