"""From `recommend.method` to a scorer."""

from recsys_spark.models.model import Model
from recsys_spark.models.registry import METHODS
from recsys_spark.models.scoring import Scorer


def scorer_for(model: Model, method: str | None = None) -> Scorer:
    """Trains whatever the method needs and the model lacks."""
    return METHODS[method or model.settings.recommend.method](model)
