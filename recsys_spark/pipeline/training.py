"""From tables to a trained model, and from a stored model back to one. The API and the commands share this."""

from collections.abc import Collection, Mapping
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from recsys_spark.config import loading
from recsys_spark.config.settings import Settings
from recsys_spark.engine.base import Engine
from recsys_spark.engine.size import Size
from recsys_spark.ingest.dataset import ingest
from recsys_spark.ingest.items import ItemTable
from recsys_spark.models import features
from recsys_spark.models.item_space import Space
from recsys_spark.models.model import Model
from recsys_spark.models.part import Part
from recsys_spark.models.registry import untrained
from recsys_spark.pipeline.inputs import digest
from recsys_spark.progress import Stages, log
from recsys_spark.publish import store
from recsys_spark.storage import Folder

_SHAPED_BY = {
    "": ("feedback", "rating_scale", "seed", "model."),
    "interest": ("interest.",),
    "features": ("content.columns", "content.max_features"),
}


def prepare(engine: Engine, ratings: DataFrame, items: DataFrame | None, settings: Settings, stages: Stages) -> Model:
    """`ratings` and `items` have the standard column names."""
    with stages("reading the ratings"):
        data = ingest(engine, ratings, None if items is None else ItemTable.gather(items, settings), settings)
    sizes = f"{data.facts.ratings:,} ratings, {data.facts.users:,} users, {len(data.catalog):,} items"
    log.info("  %s; %d block(s), exchange by %s", sizes, engine.blocks, engine.name)
    model = untrained(data, settings, stages)
    if "content" in (settings.recommend.method, settings.neighbors.vectors, *settings.hybrid.methods):
        features.required(model)  # now, not after the other models have been trained
    return model


def train(model: Model) -> Model:
    """Train what the settings call for."""
    model.scorer()
    model.part(model.main_part)
    Space.of(model)
    return model


def changed(settings: Settings, parts: Collection[str], *choices: Mapping[str, Any]) -> Settings:
    """A trained model's settings with changes. What has shaped its parts cannot change any more."""
    fixed = tuple(key for part, keys in _SHAPED_BY.items() if not part or part in parts for key in keys)
    before, wanted = (loading.flatten(s.as_dict()) for s in (settings, loading.resolve(settings.as_dict(), *choices)))
    if ignored := [key for key, value in wanted.items() if key.startswith(fixed) and value != before.get(key)]:
        log.warning("The model is already trained, so the changes to %s are ignored", ", ".join(ignored))
    free = {key: value for key, value in wanted.items() if not key.startswith(fixed)}
    return loading.resolve({key: value for key, value in before.items() if key.startswith(fixed)} | free)


class StoredModel:
    def __init__(self, spark: SparkSession, folder: Folder, choices: Mapping[str, Any]) -> None:
        self._spark, self.folder = spark, folder
        self._description = store.read_description(folder)
        trained = loading.resolve(self._description["settings"])
        self.settings = changed(trained, self._description["parts"], choices)
        self.size = Size(self._description["facts"]["ratings"], self._description["facts"]["users"])

    def load(self, engine: Engine, stages: Stages) -> Model:
        with stages("loading the model"):
            return store.restore(self._description, self._table, engine, self.settings, stages)

    @property
    def fingerprint(self) -> str:
        return digest(self._description)

    def item_parts(self) -> tuple[pa.Array, dict[str, Part], Settings]:
        """What `Model.start_from` takes."""
        catalog, parts = store.restore_items(self._description, self._table)
        return catalog.ids, parts, self.settings

    def _table(self, name: str) -> DataFrame:
        return self._spark.read.parquet((self.folder / name).pattern)
