"""Popular, well-liked items: the list for a user of whom nothing is known."""

import numpy as np
from scipy.special import ndtr

from recsys_spark.ingest.dataset import Facts
from recsys_spark.models.classic import item_means
from recsys_spark.models.model import Model
from recsys_spark.models.scoring import SameForAll

_DAMPING = 5.0


def liking_line(facts: Facts) -> tuple[float, float]:
    """The predicted rating at which a user is as likely as not to like an item, and the spread about it."""
    return facts.liked - 0.35 * facts.deviation, 0.8 * facts.deviation


def scorer(model: Model) -> SameForAll:
    """The share of users who picked an item × the chance that one who does will like it."""
    data = model.data
    picked = data.catalog.counts / data.facts.users
    if data.facts.implicit:
        return SameForAll("popular", picked)
    centre, spread = liking_line(data.facts)
    return SameForAll("popular", picked * ndtr((item_means(data, _DAMPING) - centre) / spread))


def by_mean(model: Model) -> SameForAll:
    """The classic answer for a user with θ = 0."""
    return SameForAll("item_mean", np.asarray(model.part(model.main_part).items["mean"]))
