"""Writing tables and models. Spark writes them, and storage is then asked what it holds."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

from pyspark.sql import SparkSession

from recsys_spark.blocks.frames import as_frame
from recsys_spark.blocks.table import Table
from recsys_spark.components.model import FittedModel
from recsys_spark.errors import InputError
from recsys_spark.io import jsonfile
from recsys_spark.io.storage import Folder
from recsys_spark.lists.rules import Rules
from recsys_spark.progress import Stages
from recsys_spark.store import inventory
from recsys_spark.store.description import FILE
from recsys_spark.store.exporting import export
from recsys_spark.store.inventory import TableFiles

_UNFINISHED = "_saving"
_TABLES_AT_ONCE = 4  # most are small, and would each leave the other cores idle
# Small row groups, so that `serving` can read one user's row quickly. A dictionary for each would double the time.
_FOR_SINGLE_ROWS = {
    "parquet.block.size": str(96 << 10),
    "parquet.page.size.row.check.min": "10",
    "parquet.enable.dictionary": "false",
}


def write_tables(
    spark: SparkSession, tables: Mapping[str, Table[Any]], folder: Folder, stages: Stages, *, of_a_model: bool = False
) -> dict[str, TableFiles]:
    def write(name: str) -> TableFiles:
        with stages.naming_jobs():
            by_user = of_a_model and "user_id" in tables[name].schema.names
            write_table(spark, tables[name], folder / name, _FOR_SINGLE_ROWS if by_user else {})
        return inventory.confirm_written(folder / name, tables[name].rows)

    with ThreadPoolExecutor(_TABLES_AT_ONCE) as pool:
        return dict(zip(tables, pool.map(write, tables), strict=True))


def write_table(spark: SparkSession, table: Table[Any], folder: Folder, options: Mapping[str, str]) -> None:
    as_frame(spark, table).write.options(**options).parquet(folder.uri)


def save(spark: SparkSession, model: FittedModel, folder: Folder, stages: Stages, rules: Rules | None = None) -> None:
    """The folder must be new, empty, or what a failed save left."""
    held = folder.names()
    if held and (_UNFINISHED not in held or FILE in held):
        raise InputError(f"{folder.uri} is not empty. Save the model to a new folder.")
    with stages("saving the model"):
        description, tables = export(model, rules)
        (folder / _UNFINISHED).write_text("")
        for name in held:
            if name == "history" or name.startswith(("user_", "item_", "rules_", "catalog")):
                (folder / name).delete()
        files = write_tables(spark, tables, folder, stages, of_a_model=True)
        jsonfile.write(folder / FILE, replace(description, files=files), indent=1)
        (folder / _UNFINISHED).delete()
