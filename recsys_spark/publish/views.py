"""Catalog views with stable names over the latest run's tables."""

import re
from typing import get_args

from pyspark.sql import SparkSession

from recsys_spark.config.settings import ExtraTable
from recsys_spark.data.rejects import REJECTED
from recsys_spark.errors import InputError
from recsys_spark.publish.runs import Run

_SESSION_CATALOG = "spark_catalog"


def check(spark: SparkSession, prefix: str) -> None:
    if not re.fullmatch(r"(\w+\.){0,2}\w*", prefix, re.ASCII):
        raise InputError(
            f"publish.views = {prefix!r} must be a name's beginning in letters, digits and _, as in 'shop.recs_'."
        )
    if not catalog_lasts(spark, prefix):
        raise InputError(
            "publish.views needs a catalog that lasts, and this session's is in memory: the views would vanish with "
            "the job. Submit it with a metastore (--conf spark.sql.catalogImplementation=hive), or unset publish.views."
        )
    database = prefix.rpartition(".")[0]
    if database and not spark.catalog.databaseExists(database):
        raise InputError(f"publish.views names the database {database!r}, which does not exist. Create it first.")


def catalog_lasts(spark: SparkSession, prefix: str) -> bool:
    catalog = prefix.split(".")[0] if prefix.count(".") == 2 else spark.catalog.currentCatalog()
    plugin = spark.conf.get(f"spark.sql.catalog.{_SESSION_CATALOG}", None) or "builtin"
    # Delta's plugin only wraps Spark's own catalog.
    is_sparks_own = catalog.lower() == _SESSION_CATALOG and (plugin == "builtin" or plugin.endswith("DeltaCatalog"))
    return not is_sparks_own or spark.conf.get("spark.sql.catalogImplementation") != "in-memory"


def follow(spark: SparkSession, prefix: str, run: Run) -> None:
    """Each view changes at one stroke. Spark refuses to replace or drop a table as a view, so no data can be lost."""

    def name_of(table: str) -> str:
        return ".".join(f"`{part}`" for part in f"{prefix}{table}".split("."))

    queries = {
        table: f"SELECT * FROM parquet.`{(run.folder / table).pattern.replace('`', '``')}`"
        for table in run.manifest.tables
    }
    if run.manifest.rows:
        no_rows = ", ".join(f"CAST(NULL AS STRING) AS {column}" for column in REJECTED.names)
        queries.setdefault("rejected", f"SELECT {no_rows} WHERE false")
    for table, query in queries.items():
        spark.sql(f"CREATE OR REPLACE VIEW {name_of(table)} AS {query}")
    optional = {"run": get_args(ExtraTable), "recommend": ("rejected",)}.get(run.manifest.command, ())
    for table in set(optional) - set(queries):
        spark.sql(f"DROP VIEW IF EXISTS {name_of(table)}")
