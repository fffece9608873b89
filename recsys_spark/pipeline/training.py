"""From tables to a trained model, and from a stored model back to one. The API and the commands share this."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from recsys_spark.config import loading
from recsys_spark.config.settings import Settings
from recsys_spark.engine.base import Engine
from recsys_spark.ingest.dataset import ingest
from recsys_spark.ingest.items import ItemTable
from recsys_spark.lists import neighbors
from recsys_spark.lists.methods import scorer_for
from recsys_spark.models.model import Model
from recsys_spark.models.registry import untrained
from recsys_spark.progress import Stages, log
from recsys_spark.publish import store
from recsys_spark.storage import Folder

_SHAPED_BY = {"interest": "interest", "features": "content"}


def prepare(engine: Engine, ratings: DataFrame, items: DataFrame | None, settings: Settings, stages: Stages) -> Model:
    """`ratings` and `items` have the standard column names."""
    with stages("reading the ratings"):
        data = ingest(engine, ratings, None if items is None else ItemTable.gather(items), settings)
    sizes = f"{data.facts.ratings:,} ratings, {data.facts.users:,} users, {len(data.catalog):,} items"
    log.info("  %s; %d block(s), exchange by %s", sizes, engine.blocks, engine.name)
    return untrained(data, settings, stages)


def train(model: Model) -> Model:
    """Train what the settings call for."""
    scorer_for(model)
    model.part(model.main_part)
    neighbors.item_vectors(model)
    return model


def changed(settings: Settings, parts: Collection[str], *choices: Mapping[str, Any]) -> Settings:
    """A trained model's settings with changes. What has shaped its parts cannot change any more."""
    wanted = loading.resolve(settings.as_dict(), *choices)
    fixed = ["feedback", "rating_scale", "seed", "model", *(key for part, key in _SHAPED_BY.items() if part in parts)]
    for key in fixed:
        if getattr(wanted, key) != getattr(settings, key):
            log.warning("The model is already trained, so the changes to `%s` are ignored", key)
    return replace(wanted, **{key: getattr(settings, key) for key in fixed})


class StoredModel:
    def __init__(self, spark: SparkSession, folder: Folder, choices: Mapping[str, Any]) -> None:
        self._spark, self.folder = spark, folder
        self._description = store.read_description(folder)
        trained = loading.resolve(self._description["settings"])
        self.settings = changed(trained, self._description["parts"], choices)
        self.rows: int = self._description["facts"]["ratings"]

    def load(self, engine: Engine, stages: Stages) -> Model:
        with stages("loading the model"):
            return store.restore(self._description, self._table, engine, self.settings, stages)

    def _table(self, name: str) -> DataFrame:
        return self._spark.read.parquet((self.folder / name).pattern)
