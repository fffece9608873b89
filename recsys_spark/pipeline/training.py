"""From tables to a trained model. The API and the commands share this."""

from collections.abc import Collection, Mapping
from typing import Any

from recsys_spark.blocks.base import Runtime, Source
from recsys_spark.components.features import Features
from recsys_spark.components.model import FittedModel, Needs, Training
from recsys_spark.components.todays_items import with_todays_items
from recsys_spark.components.together import BoughtTogether
from recsys_spark.config import loading
from recsys_spark.config.settings import Settings
from recsys_spark.data import cleaning
from recsys_spark.data.items import ItemTable
from recsys_spark.data.numbering import number_items
from recsys_spark.errors import InputError
from recsys_spark.lists import neighbors, recommendations
from recsys_spark.progress import Stages, log

_SHAPED_BY = {
    "": ("feedback", "rating_scale", "seed", "model.", "columns.basket"),
    "interest": ("interest.",),
    "features": ("content.columns", "content.max_features"),
}


def read(runtime: Runtime, ratings: Source, items: "Source | None", settings: Settings) -> FittedModel:
    """A model with nothing trained yet. `ratings` and `items` have the standard column names."""
    if settings.columns.basket and "basket" not in ratings.schema.names:  # newer ratings may do without
        raise InputError(
            f"The ratings have no column {settings.columns.basket!r}. Set columns.basket to one that they have."
        )
    listed = None if items is None else ItemTable.gather(items, settings)
    cleaned = cleaning.clean(cleaning.screen(runtime, ratings, settings), settings)
    return FittedModel(*number_items(cleaned, listed, settings), settings)


def prepare(
    runtime: Runtime, ratings: Source, items: "Source | None", settings: Settings, stages: Stages
) -> FittedModel:
    """As `read`, and with all that can be refused before training."""
    with stages("reading the ratings"):
        model = read(runtime, ratings, items, settings)
    stats, place = model.data.stats, "the driver" if runtime.name == "memory" else "Spark"
    sizes = f"{stats.ratings:,} ratings, {stats.users:,} users, {len(model.data.catalog):,} items"
    log.info("  %s; %d block(s), in %s", sizes, runtime.blocks, place)
    if "content" in (settings.recommend.method, settings.neighbors.vectors, *settings.hybrid.methods):
        model = model.trained(lambda _: [Features], Training(stages))
        model[Features].required()
    return model


def with_items(model: FittedModel, items: "Source | None", training: Training) -> FittedModel:
    """With today's item table, if there is one."""
    if items is None:
        return model
    with training.stages("applying today's items"):
        return with_todays_items(model, ItemTable.gather(items, model.settings), Training.quiet())


def needs(model: FittedModel) -> Needs:
    """What the settings call for."""
    yield from recommendations.needs(model)
    yield from neighbors.needs(model)
    if model.data.stats.baskets:  # they are not stored, so they must be counted now
        yield BoughtTogether


def changed(settings: Settings, components: Collection[str], *choices: Mapping[str, Any]) -> Settings:
    """A trained model's settings with changes. What has shaped its components cannot change any more."""
    fixed = tuple(key for name, keys in _SHAPED_BY.items() if not name or name in components for key in keys)
    before, wanted = (loading.flatten(s.as_dict()) for s in (settings, loading.resolve(settings.as_dict(), *choices)))
    if ignored := [key for key, value in wanted.items() if key.startswith(fixed) and value != before.get(key)]:
        log.warning("The model is already trained, so the changes to %s are ignored", ", ".join(ignored))
    free = {key: value for key, value in wanted.items() if not key.startswith(fixed)}
    return loading.resolve({key: value for key, value in before.items() if key.startswith(fixed)} | free)
