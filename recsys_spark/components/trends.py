"""What is popular now, and how new each item is.

An event's age is the share of the log that came after it. So no unit of time matters, and nor does a stray date.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from recsys_spark.components.model import Component, FittedModel, Training
from recsys_spark.components.picks import picks_among
from recsys_spark.data.dataset import Statistics
from recsys_spark.data.events import Events
from recsys_spark.data.history import UserBlock
from recsys_spark.kernels.arrays import F32
from recsys_spark.kernels.hashing import hash_text, pair_draws

_HALF_LIVES = [0.001, 0.005, 0.03, 0.15]  # in shares of the log; from news to classics
_CHART_WEIGHTS = [0.0, 1.0, 0.1, 0.001]
_AGES = np.append(np.geomspace(1, 1e-4, 100), 0)  # at which times are noted
_SAMPLED_TIMES = 200_000


@dataclass(frozen=True)
class Trends(Component):
    name = "trends"
    stage = "finding what is popular now"

    counts: np.ndarray  # (items, half-lives): picks, each of which counts half for every half-life of its age
    ages: np.ndarray  # the mean of each item's picks
    half_lives: list[float]
    times: list[float]  # at which events have the ages `_AGES`

    @classmethod
    def fit(cls, model: FittedModel, training: Training) -> FittedModel:
        stats, items = model.data.stats, len(model.data.catalog)
        sample = np.concatenate(model.users.map(partial(_sample_times, _SAMPLED_TIMES / stats.ratings)).collect())
        times = np.quantile(sample, 1 - _AGES).tolist() if len(sample) else [0.0] * len(_AGES)
        sums = model.users.map(partial(_item_sums, stats, times)).sum(8 * items * (len(_HALF_LIVES) + 3))
        picks, total_age, total_square = sums[:, -3:].T
        mean = total_age / np.maximum(picks, 1)
        spread = np.sqrt(np.maximum(total_square / np.maximum(picks, 1) - mean**2, 0))
        return model.with_component(
            cls(sums[:, :-3].astype(F32), (mean + 1.7 * spread).astype(F32), _HALF_LIVES, times)
        )

    @property
    def chart(self) -> np.ndarray:
        return np.asarray(self.counts @ np.array(_CHART_WEIGHTS, F32))


def ages_of(times: np.ndarray, noted: list[float]) -> np.ndarray:
    """From 0 for the end of the log, or later, to 1 for its start, or for an unknown time."""
    return np.nan_to_num(np.interp(times, noted, _AGES), nan=1.0)


def _sample_times(share: float, block: UserBlock) -> np.ndarray:
    events = block.history.events()
    assert events.times is not None
    drawn = pair_draws(hash_text(block.history.user_ids)[events.users], events.items, 0) < share
    return np.asarray(events.times[drawn & np.isfinite(events.times)])


def _item_sums(stats: Statistics, noted: list[float], block: UserBlock) -> np.ndarray:
    """Each user counts once for an item, by their latest pick of it: one eager user cannot make a trend.

    Each of the guests' rows counts.
    """
    events = picks_among(block.history.latest, stats)
    if block.visits and block.visits.guests:
        events = Events.stacked([events, picks_among(block.visits.guests, stats)])
    assert events.times is not None
    ages, items = ages_of(events.times, noted), events.values.shape[1]
    faded = (np.exp2(ages / -half_life) for half_life in _HALF_LIVES)
    return np.column_stack([np.bincount(events.items, weights, items) for weights in (*faded, None, ages, ages**2)])
