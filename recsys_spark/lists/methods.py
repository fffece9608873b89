"""From `recommend.method` to a scorer."""

from recsys_spark.models.model import Model
from recsys_spark.models.registry import METHODS
from recsys_spark.models.scoring import Scorer


def scorer_for(model: Model, method: str | None = None) -> Scorer:
    """Trains whatever the method needs and the model lacks."""
    return METHODS[method or model.settings.recommend.method](model)


def possible_methods(model: Model) -> list[str]:
    """Those that the data allows, and that differ on it."""
    return [name for name in METHODS if name != "collaborative" or not model.data.facts.implicit]
