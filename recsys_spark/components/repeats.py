"""How often, and how soon, each item is picked again."""

from dataclasses import dataclass

import numpy as np

from recsys_spark.components.model import Component, FittedModel, Training
from recsys_spark.data.habits import Habits
from recsys_spark.data.history import UserBlock
from recsys_spark.kernels.arrays import F32

_DAMPING = 5  # average buyers, added to each item's own


@dataclass(frozen=True)
class Repeats(Component):
    name = "repeats"
    stage = "counting repeats"

    rates: np.ndarray  # the share of an item's buyers who came back for it
    intervals: np.ndarray  # the geometric mean of their intervals, in seconds; 1 without times

    @classmethod
    def fit(cls, model: FittedModel, training: Training) -> FittedModel:
        counts = model.data.catalog.counts
        returned, timed, log_intervals = model.users.map(_item_sums).sum(24 * len(counts)).T
        rates = (returned + _DAMPING * returned.sum() / counts.sum()) / (counts + _DAMPING)
        usual = log_intervals.sum() / max(timed.sum(), 1)
        return model.with_component(
            cls(rates.astype(F32), np.exp((log_intervals + _DAMPING * usual) / (timed + _DAMPING)).astype(F32))
        )


def _item_sums(block: UserBlock) -> np.ndarray:
    habits, ratings = Habits.of(block.history), block.history.ratings
    timed = habits.intervals > 0
    terms = habits.occasions > 1, timed, np.log(np.where(timed, habits.intervals, 1))
    return np.column_stack([np.bincount(ratings.indices, term, ratings.shape[1]) for term in terms])
