"""Every part and method by name. A new method is one file and one line here."""

from collections.abc import Callable

from recsys_spark.config.settings import Settings
from recsys_spark.ingest.dataset import Dataset
from recsys_spark.models import blend, eras, features, interest, item_weights, popular, rating, validation
from recsys_spark.models.model import Model, Trainer
from recsys_spark.models.scoring import Scorer
from recsys_spark.progress import Stages

TRAINERS = {
    "features": Trainer("reading the item content", features.train),
    "validation": Trainer("choosing settings on a validation slice", validation.train),
    "interest": Trainer("training the interest model", interest.train),
    "rating": Trainer("training the rating model", rating.train),
    "item_weights": Trainer("learning item weights", item_weights.train_weights),
    "links": Trainer("linking items", item_weights.train_links),
    "eras": Trainer("finding what was popular when", eras.train),
}
METHODS: dict[str, Callable[[Model], Scorer]] = {
    "auto": blend.scorer,
    "collaborative": rating.scorer,
    "interest": interest.scorer,
    "popular": popular.scorer,
}
FALLBACKS = {"popular": popular.scorer, "item_mean": popular.by_mean}


def untrained(data: Dataset, settings: Settings, stages: Stages | None = None) -> Model:
    return Model(data, settings, TRAINERS, stages or Stages())
