"""How likely a user who takes an item is to like it."""

import numpy as np
from scipy.special import expit

from recsys_spark.components.model import FittedModel
from recsys_spark.components.trends import Trends
from recsys_spark.data.dataset import Dataset, Statistics

DAMPING = 5.0  # ratings at the global mean, added to each item's own


def liking_curve(stats: Statistics) -> tuple[float, float]:
    """The chance of liking is a logistic curve of the predicted rating: its centre and its spread."""
    return stats.mean + 0.1 * stats.deviation, 0.47 * stats.deviation


def chance_of_liking(data: Dataset) -> np.ndarray:
    """For each item, by its damped mean."""
    if data.stats.implicit:
        return np.ones(len(data.catalog))
    centre, spread = liking_curve(data.stats)
    return np.asarray(expit((data.item_means(DAMPING) - centre) / spread))


def popular_ever(data: Dataset) -> np.ndarray:
    """The share of users who took an item × the chance that one who does will like it."""
    return np.asarray(data.catalog.counts / data.stats.raters * chance_of_liking(data))


def popular_now(model: FittedModel) -> np.ndarray:
    """The same by recent picks, where there are times. The model must then have its trends."""
    data = model.data
    return model[Trends].chart / data.stats.raters * chance_of_liking(data) if data.stats.timed else popular_ever(data)
