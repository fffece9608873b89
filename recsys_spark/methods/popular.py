"""Popular, well-liked items: the list for a user of whom nothing is known."""

from recsys_spark.components.liking import chance_of_liking
from recsys_spark.components.model import FittedModel
from recsys_spark.methods.method import Method
from recsys_spark.methods.scorers import SameForAll


def scorer(model: FittedModel) -> SameForAll:
    """The share of users who took an item × the chance that one who does will like it."""
    data = model.data
    return SameForAll("popular", data.catalog.counts / data.stats.raters * chance_of_liking(data))


METHOD = Method(scorer)
