"""Every part and method by name. A new method is one file and one line here."""

from collections.abc import Callable

from recsys_spark.config.settings import Settings
from recsys_spark.ingest.dataset import Dataset
from recsys_spark.models import popular, rating
from recsys_spark.models.model import Model
from recsys_spark.models.part import Part
from recsys_spark.models.scoring import Scorer
from recsys_spark.progress import Stages

TRAINERS: dict[str, Callable[[Model], Part]] = {"rating": rating.train}
METHODS: dict[str, Callable[[Model], Scorer]] = {
    "auto": rating.scorer,
    "collaborative": rating.scorer,
    "popular": popular.scorer,
}
FALLBACKS = {"popular": popular.scorer, "item_mean": popular.by_mean}


def untrained(data: Dataset, settings: Settings, stages: Stages | None = None) -> Model:
    return Model(data, settings, TRAINERS, stages or Stages())
