"""The smooth part of the co-occurrence: its leading eigenvectors, as in GF-CF (Shen and others, 2021)."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.sparse import csr_matrix

from recsys_spark.components import low_rank, picks
from recsys_spark.components.model import Component, FittedModel, Training
from recsys_spark.data.dataset import Statistics
from recsys_spark.data.history import UserBlock
from recsys_spark.kernels.arrays import F32
from recsys_spark.kernels.projection import leading_axes

_ITEMS_FOR_AN_AXIS, _FEWEST_AXES, _MOST_AXES = 100, 64, 400
_USERS_AT_ONCE = 50_000


@dataclass(frozen=True)
class Smooth(Component):
    name = "smooth"
    stage = "smoothing what goes together"

    axes: csr_matrix  # as `low_rank.as_rows` makes them; the strongest first

    @classmethod
    def fit(cls, model: FittedModel, training: Training) -> FittedModel:
        catalog = model.data.catalog
        head = low_rank.head_of(catalog)
        scaled = model.users.map(partial(_scaled, model.data.stats, head, picks.damping(catalog.counts[head])))

        def times_cooccurrence(axes: np.ndarray) -> np.ndarray:
            return scaled.map(partial(_there_and_back, axes)).sum(axes.nbytes)

        rank = int(np.clip(len(catalog) // _ITEMS_FOR_AN_AXIS, _FEWEST_AXES, _MOST_AXES))
        axes = leading_axes(times_cooccurrence, len(head), rank, model.settings.seed)
        return model.with_component(cls(low_rank.as_rows(head, axes, len(catalog))))


def _scaled(stats: Statistics, head: np.ndarray, damping: np.ndarray, block: UserBlock) -> csr_matrix:
    """Users × head, divided by the roots of both sides' counts."""
    picked = picks.pick_strengths(block.history.ratings, stats)
    by_user = (np.diff(picked.indptr) + 1) ** -0.5
    scaled = picked[:, head]
    scaled.data *= damping[scaled.indices] * np.repeat(by_user.astype(F32), np.diff(scaled.indptr))
    return scaled


def _there_and_back(axes: np.ndarray, scaled: csr_matrix) -> np.ndarray:
    total = np.zeros_like(axes)
    for rows in (scaled[first : first + _USERS_AT_ONCE] for first in range(0, scaled.shape[0], _USERS_AT_ONCE)):
        total += rows.T @ (rows @ axes)
    return total
