"""From tables to a trained model, and from a stored model back to one. The API and the commands share this."""

from collections.abc import Mapping
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from recsys_spark.config import loading
from recsys_spark.config.settings import Settings
from recsys_spark.engine.base import Engine
from recsys_spark.ingest.dataset import ingest
from recsys_spark.ingest.items import ItemTable
from recsys_spark.lists.methods import scorer_for
from recsys_spark.models.model import Model
from recsys_spark.models.registry import untrained
from recsys_spark.progress import Stages, log
from recsys_spark.publish import store
from recsys_spark.storage import Folder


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
    return model


class StoredModel:
    def __init__(self, spark: SparkSession, folder: Folder, choices: Mapping[str, Any]) -> None:
        self._spark, self.folder = spark, folder
        self._description = store.read_description(folder)
        self.settings = loading.resolve(self._description["settings"], choices)
        self.rows: int = self._description["facts"]["ratings"]

    def load(self, engine: Engine, stages: Stages) -> Model:
        with stages("loading the model"):
            return store.restore(self._description, self._table, engine, self.settings, stages)

    def _table(self, name: str) -> DataFrame:
        return self._spark.read.parquet((self.folder / name).pattern)
