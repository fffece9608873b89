"""Starting from an earlier model's item arrays. Users follow from those in the first pass."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from recsys_spark.components.features import Features
from recsys_spark.components.interest import Interest
from recsys_spark.components.model import Component, FittedModel, WarmStart
from recsys_spark.components.rating import Rating
from recsys_spark.components.validation import InterestChoice, WeightChoices
from recsys_spark.config.settings import Settings
from recsys_spark.data import ids
from recsys_spark.progress import log

_STARTS = (Interest.name, Rating.name, Features.name)
_CHOICES = (InterestChoice.name, WeightChoices.name, "ranker", "repeat_ranker")
_SHAPING_CHOICES = ("interest", "item_based", "content", "events", "seed")  # the settings that must be unchanged
USEFUL = _STARTS + _CHOICES  # of the earlier model's components


def warm_start(
    model: FittedModel, item_ids: pa.Array, components: Mapping[str, Component], settings: Settings
) -> WarmStart | None:
    """For `model`, from an earlier one's item ids, components and settings. None if they do not fit."""
    place = ids.numbers_in(model.data.catalog.ids, item_ids)
    if _kind(settings, Rating.name not in components) != _kind(model.settings, model.data.stats.implicit):
        log.warning("The warm-start model is of another rank or kind, so training starts cold")
        return None
    if np.mean(place[model.data.catalog.counts > 0] == ids.UNKNOWN) > 0.5:
        log.warning("Most items are new to the warm-start model, so training starts cold")
        return None
    alike = all(getattr(settings, name) == getattr(model.settings, name) for name in _SHAPING_CHOICES)
    useful = {name: components[name].of_items(place) for name in _STARTS + _CHOICES * alike if name in components}
    return WarmStart(useful, place == ids.UNKNOWN)


def _kind(settings: Settings, implicit: bool) -> tuple[object, ...]:
    return implicit, settings.model.rank, settings.model.regularization == "auto", settings.model.solver
