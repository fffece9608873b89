"""From a table in blocks to a DataFrame."""

from functools import partial
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema

from recsys_spark.blocks.shipping import Shipment, ship
from recsys_spark.blocks.spark import SparkBlocks, SparkRuntime
from recsys_spark.blocks.table import Table


def as_frame(spark: SparkSession, table: Table[Any]) -> DataFrame:
    blocks = table.blocks
    if not isinstance(blocks, SparkBlocks):
        # The driver's values are shipped like item arrays, and become rows on the executors.
        shipments = [ship(spark, value) for value in blocks.collect()]
        blocks = SparkRuntime(spark, len(shipments)).numbers().map(partial(_opened, shipments))
    assert isinstance(blocks, SparkBlocks)
    return blocks.as_frame(table.convert, from_arrow_schema(table.schema))


def _opened(shipments: list[Shipment], block: int) -> Any:
    return shipments[block].open()
