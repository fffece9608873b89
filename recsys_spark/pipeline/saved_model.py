"""A model in a folder, whose description has been read and whose files have been checked."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from recsys_spark.blocks.base import Runtime
from recsys_spark.components.model import FittedModel, WarmStart
from recsys_spark.components.warm_start import USEFUL, warm_start
from recsys_spark.config import loading
from recsys_spark.io.size import Size
from recsys_spark.io.storage import Folder
from recsys_spark.pipeline.inputs import digest
from recsys_spark.pipeline.training import changed
from recsys_spark.progress import Stages
from recsys_spark.publish.pointer import find_model
from recsys_spark.store.description import read_description
from recsys_spark.store.restoring import restore, restore_items


class SavedModel:
    def __init__(self, spark: SparkSession, location: str, choices: Mapping[str, Any]) -> None:
        self._spark, self.folder = spark, find_model(Folder.at(location, spark))
        self._description = read_description(self.folder)
        self.settings = changed(loading.resolve(self._description.settings), self._description.parts, choices)
        self.size = Size(self._description.facts.ratings, self._description.facts.users)

    @property
    def fingerprint(self) -> str:
        return digest(asdict(self._description))

    def load(self, runtime: Runtime, stages: Stages) -> FittedModel:
        with stages("loading the model"):
            return restore(self._description, self._table, runtime, self.settings)

    def as_start_of(self, model: FittedModel) -> WarmStart | None:
        catalog, components = restore_items(self._description.with_only(USEFUL), self._table)
        return warm_start(model, catalog.ids, components, self.settings)

    def _table(self, name: str) -> DataFrame:
        reader = self._spark.read.option("parquet.page.verify-checksum.enabled", True)
        return reader.parquet((self.folder / name).pattern)
