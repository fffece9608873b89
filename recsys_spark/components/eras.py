"""What was popular when: each item's share of the interactions in each period of the data."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from recsys_spark.components.model import Component, FittedModel, Training
from recsys_spark.data.history import History, UserBlock
from recsys_spark.kernels.arrays import F32, row_of_entry
from recsys_spark.kernels.hashing import hash_text

_PERIODS, _SAMPLED_TIMES = 24, 100_000


@dataclass(frozen=True)
class Eras(Component):
    name = "eras"
    stage = "finding what was popular when"

    shares: np.ndarray  # (items, periods); each period is blurred into those beside it
    edges: list[float]  # between periods, which hold equal numbers of interactions

    @classmethod
    def fit(cls, model: FittedModel, training: Training) -> FittedModel:
        catalog = model.data.catalog
        sample = partial(_sample_times, hash_text(catalog.ids), _SAMPLED_TIMES / model.data.stats.ratings)
        times = np.concatenate(model.users.map(sample).collect())
        edges = np.unique(np.quantile(times, np.arange(1, _PERIODS) / _PERIODS)).tolist() if len(times) else []
        counts = model.users.map(partial(_item_counts, edges)).sum(bytes_each=4 * _PERIODS * len(catalog))
        period = np.arange(len(edges) + 1)
        blur = np.exp(-abs(period[:, None] - period) / 0.7)
        shares = counts / np.maximum(counts.sum(axis=0), 1) @ (blur / blur.sum(axis=0))
        return model.with_component(cls(shares.astype(F32), edges))


def user_periods(history: History, edges: list[float]) -> np.ndarray:
    """(users, periods): how many interactions each user had in each."""
    return _by_period(row_of_entry(history.ratings), len(history), history.entry_times, edges)


def _sample_times(item_hashes: np.ndarray, share: float, block: UserBlock) -> np.ndarray:
    times = block.history.entry_times[block.history.entry_draws(item_hashes, 0) < share]
    return np.asarray(times[np.isfinite(times)])


def _item_counts(edges: list[float], block: UserBlock) -> np.ndarray:
    ratings = block.history.ratings
    return _by_period(ratings.indices, ratings.shape[1], block.history.entry_times, edges)


def _by_period(rows: np.ndarray, height: int, times: np.ndarray, edges: list[float]) -> np.ndarray:
    timed, periods = np.isfinite(times), len(edges) + 1
    places = rows[timed].astype(np.int64) * periods + np.searchsorted(edges, times[timed])
    return np.bincount(places, minlength=height * periods).reshape(height, periods).astype(F32)
