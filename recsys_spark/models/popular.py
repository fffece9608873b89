"""Popular, well-liked items: the list for a user of whom nothing is known."""

import numpy as np
from scipy.special import expit

from recsys_spark.ingest.dataset import Dataset, Facts
from recsys_spark.models.classic import DAMPING, item_means
from recsys_spark.models.model import Model
from recsys_spark.models.scorers import SameForAll


def liking_line(facts: Facts) -> tuple[float, float]:
    """The chance of liking is a logistic curve of the predicted rating: its centre and its spread."""
    return facts.mean + 0.1 * facts.deviation, 0.47 * facts.deviation


def chance_of_liking(data: Dataset) -> np.ndarray:
    """For each item, by its damped mean."""
    centre, spread = liking_line(data.facts)
    return np.ones(len(data.catalog)) if data.facts.implicit else expit((item_means(data, DAMPING) - centre) / spread)


def scorer(model: Model) -> SameForAll:
    """The share of users who picked an item × the chance that one who does will like it."""
    data = model.data
    return SameForAll("popular", data.catalog.counts / data.facts.raters * chance_of_liking(data))


def by_mean(model: Model) -> SameForAll:
    """The classic answer for a user with θ = 0."""
    return SameForAll("item_mean", np.asarray(model.part(model.main_part).items["mean"]))
