"""Every part and method by name. A new method is one file, one line here and its name in `settings.Method`."""

from collections.abc import Callable

from recsys_spark.config.settings import Settings
from recsys_spark.ingest.dataset import Dataset
from recsys_spark.models import (
    blend,
    content,
    eras,
    features,
    hybrid_weights,
    hybrids,
    interest,
    item_based,
    item_weights,
    popular,
    rating,
    similar_users,
    user_based,
    validation,
)
from recsys_spark.models.model import Model, Trainer
from recsys_spark.models.scoring import Scorer
from recsys_spark.progress import Stages

TRAINERS = {
    "features": Trainer("reading the item content", features.train),
    "validation": Trainer("choosing settings on a validation slice", validation.train),
    "interest": Trainer("training the interest model", interest.train, fold_in=interest.user_solver),
    "rating": Trainer("training the rating model", rating.train, fold_in=rating.user_solver),
    "links": Trainer("linking items", item_weights.train_links),
    "eras": Trainer("finding what was popular when", eras.train),
    "item_weights": Trainer(
        "learning item weights", item_weights.train_weights, ("item_based.regularization", "item_based.head")
    ),
    "cosine_weights": Trainer("counting shared likes", item_based.train_cosine, ("item_based.neighbors",)),
    "distance_weights": Trainer(
        "weighing near items", item_based.train_distance, ("item_based.neighbors", "neighbors")
    ),
    "content": Trainer("training the content model", content.train, ("content.regularization",)),
    "similar_users": Trainer("finding similar users", similar_users.train, ("user_based",)),
    "hybrid_weights": Trainer("learning the hybrid's weights", hybrid_weights.train, ("hybrid.methods",)),
}
METHODS: dict[str, Callable[[Model], Scorer]] = {
    "auto": blend.scorer,
    "collaborative": rating.scorer,
    "interest": interest.scorer,
    "content": content.scorer,
    "item_based": item_based.scorer,
    "user_based": user_based.scorer,
    "popular": popular.scorer,
    "weighted": hybrids.weighted,
    "mixed": hybrids.mixed,
    "sequential": hybrids.sequential,
}
FALLBACKS = {"popular": popular.scorer, "item_mean": popular.by_mean}


def untrained(data: Dataset, settings: Settings, stages: Stages | None = None) -> Model:
    return Model(data, settings, TRAINERS, METHODS, stages or Stages())


def possible_methods(model: Model) -> list[str]:
    """Those that the data allows, and that differ on it."""
    impossible = {"collaborative": model.data.facts.implicit, "content": not hybrids.has_content(model)}
    return [name for name in METHODS if not impossible.get(name)]
