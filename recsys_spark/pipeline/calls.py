"""What the calls of the Python API share: their tables and their runtime."""

import atexit
from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress
from functools import cache, partial
from os import PathLike
from typing import Any, TypeAlias
from uuid import uuid4

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from recsys_spark.blocks import planning
from recsys_spark.blocks.base import Runtime
from recsys_spark.blocks.frames import as_frame
from recsys_spark.blocks.local import LocalBlocks, LocalRuntime
from recsys_spark.blocks.table import Table
from recsys_spark.config import loading
from recsys_spark.config.settings import RULE_TABLES, Settings
from recsys_spark.config.stored import private_values, require_credentials
from recsys_spark.errors import WORKING_FOLDER_PREFIX, InputError
from recsys_spark.io import columns, local_tables, names, sources
from recsys_spark.io.executors import require_packages, require_shared
from recsys_spark.io.session import local_session
from recsys_spark.io.size import Size
from recsys_spark.io.storage import Folder
from recsys_spark.redaction import hiding

AnyTable: TypeAlias = "DataFrame | pd.DataFrame | pa.Table"
TableOrIds: TypeAlias = "AnyTable | Iterable[Any]"

_ROWS_IN_A_PARTITION = 1_000_000
_TAKE_LISTS = ("users", "pairs", *RULE_TABLES)


def session_of(*tables: Any) -> SparkSession:
    """That of the Spark DataFrames among them, or else the active one, or else a new local one."""
    own = next((table.sparkSession for table in tables if _is_on_spark(table)), None)
    return own or SparkSession.getActiveSession() or local_session()


def _is_on_spark(table: Any) -> bool:
    return hasattr(type(table), "sparkSession")


def on_spark(spark: SparkSession, given: TableOrIds, name: str) -> DataFrame:
    if _is_on_spark(given):
        return given  # type: ignore[return-value]
    if isinstance(given, pd.DataFrame | pa.Table):
        table = local_tables.as_arrow(given)
    elif name in _TAKE_LISTS and isinstance(given, Iterable) and not isinstance(given, str | dict):
        table = local_tables.from_lists(given, tuple(names.STANDARD[role] for role in names.id_roles(name)), name)
    else:
        or_ids = ", or a list of ids" * (name in _TAKE_LISTS)
        raise InputError(
            f"The {names.label(name)} must be a Spark, pandas or Arrow table{or_ids}, "
            f"not {type(given).__name__}." + " Read a path with spark.read first." * isinstance(given, str | PathLike)
        )
    # Copies, since a slice would be pickled with all that it was cut from.
    parts = map(table.take, np.array_split(np.arange(len(table)), 1 + len(table) // _ROWS_IN_A_PARTITION))
    pieces = [[dict(zip(part.column_names, part.columns, strict=True))] for part in parts]
    return as_frame(spark, Table(LocalBlocks(LocalRuntime(len(pieces)), pieces), iter, table.schema))


def standard(spark: SparkSession, given: TableOrIds, name: str, settings: Settings) -> DataFrame:
    return columns.standard(on_spark(spark, given, name), name, settings)


def with_ratings(ratings: AnyTable, settings: Settings, **others: "AnyTable | None") -> dict[str, DataFrame]:
    """With the standard column names. The other tables may use the ratings' names for the ids."""
    spark = session_of(ratings, *others.values())
    given = {"ratings": on_spark(spark, ratings, "ratings")} | {k: v for k, v in others.items() if v is not None}
    roles = columns.understood(given["ratings"], "ratings", settings)
    return {name: standard(spark, table, name, names.following(settings, roles, name)) for name, table in given.items()}


def rule_tables(spark: SparkSession, settings: Settings, given: dict[str, TableOrIds]) -> dict[str, TableOrIds]:
    """Those that are given, and those whose paths are in the settings."""
    tables = dict(given)
    for name in set(RULE_TABLES) - set(given):
        if isinstance(location := getattr(settings.rules, name), str):
            require_credentials(location, name)
            with hiding_secrets(settings):
                tables[name] = sources.read_table(spark, location, name, settings)
    return tables


def hiding_secrets(settings: Settings) -> AbstractContextManager[None]:
    return hiding(private_values(loading.flatten(settings.as_dict())))


def runtime(spark: SparkSession, size: Size, settings: Settings) -> Runtime:
    require_packages(spark)
    scratch = settings.engine.scratch
    return planning.runtime_for(
        spark, size, settings, cache(partial(_working_folder, spark, scratch)) if scratch else None
    )


def _working_folder(spark: SparkSession, scratch: str) -> Folder:
    """It goes when the process ends."""
    require_shared(spark, scratch, "engine.scratch")
    folder = Folder.at(scratch, spark) / f"{WORKING_FOLDER_PREFIX}{uuid4().hex}"
    atexit.register(_delete_if_possible, folder)
    return folder


def _delete_if_possible(folder: Folder) -> None:
    with suppress(Exception):  # a remote folder may be out of reach once the session has stopped
        folder.delete()
