"""Catalog views with stable names over the latest run's tables."""

import re
from collections.abc import Iterable

from pyspark.sql import SparkSession

from recsys_spark.errors import InputError
from recsys_spark.storage import Folder


def check(spark: SparkSession, prefix: str) -> None:
    if not re.fullmatch(r"(\w+\.){0,2}\w*", prefix, re.ASCII):
        raise InputError(
            f"publish.views = {prefix!r} must be a name's beginning in letters, digits and _, as in 'shop.recs_'."
        )
    database = prefix.rpartition(".")[0]
    if database and not spark.catalog.databaseExists(database):
        raise InputError(f"publish.views names the database {database!r}, which does not exist. Create it first.")


def replace(spark: SparkSession, prefix: str, run: Folder, tables: Iterable[str]) -> None:
    """Each view changes at one stroke. Spark refuses to replace a table with a view, so no data can be lost."""
    for table in tables:
        name = ".".join(f"`{part}`" for part in f"{prefix}{table}".split("."))
        spark.sql(
            f"CREATE OR REPLACE VIEW {name} AS SELECT * FROM parquet.`{(run / table).pattern.replace('`', '``')}`"
        )
