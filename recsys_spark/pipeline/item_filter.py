"""The rules, with Spark to evaluate the SQL of `rules.item_filter`."""

from collections.abc import Mapping
from functools import partial

import numpy as np
from pyspark.sql import DataFrame, SparkSession

from recsys_spark.blocks.frames import as_frame
from recsys_spark.components.model import FittedModel
from recsys_spark.data import ids
from recsys_spark.data.dataset import Dataset
from recsys_spark.errors import InputError, explained
from recsys_spark.io.collecting import collect_table
from recsys_spark.io.withholding import without_traces
from recsys_spark.lists.rules import Rules
from recsys_spark.store.exporting import given_items, item_table


def rules_of(spark: SparkSession, model: FittedModel, tables: Mapping[str, DataFrame]) -> Rules:
    return Rules.of(model, tables, partial(_passing, spark))


def _passing(spark: SparkSession, data: Dataset, condition: str) -> np.ndarray:
    if data.catalog.table is None:
        raise InputError("rules.item_filter needs an item table with columns to filter on. Give --items.")
    items = item_table(data, given_items(data))
    doing = f"rules.item_filter does not work on the items, which have: {', '.join(items.schema.names)}"
    with explained(doing), without_traces():
        passing = collect_table(as_frame(spark, items).where(condition).select("item_id"))
    return np.asarray(ids.numbers_in(data.catalog.ids, ids.as_text(passing["item_id"])) != ids.UNKNOWN)
