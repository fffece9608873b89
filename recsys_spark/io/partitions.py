"""Columns that are held in folder names, as in `item_id=0042/`."""

import re
from collections.abc import Sequence
from urllib.parse import unquote

from pyspark.sql import DataFrame
from pyspark.sql import types as st

from recsys_spark.config.settings import Settings
from recsys_spark.io import names

_PLAIN_INTEGER_OR_NULL = r"0|-?[1-9]\d*|__HIVE_DEFAULT_PARTITION__"


def schema_keeping_ids(frame: DataFrame, files: Sequence[str], table: str, settings: Settings) -> st.StructType | None:
    """A schema with text for the ids that Spark's guess at a type would change, such as 0042, if there are any."""
    id_columns = [
        name
        for role in names.id_roles(table)
        for name in names.candidates(frame.columns, role, table, settings)
        if not isinstance(frame.schema[name].dataType, st.StringType)
    ]
    folders = _folder_names(files)
    changed = {name for name in id_columns if _would_change(name, folders)}
    if not changed:
        return None
    return st.StructType(
        [st.StructField(field.name, st.StringType()) if field.name in changed else field for field in frame.schema]
    )


def _folder_names(files: Sequence[str]) -> set[str]:
    # Escaped twice: by the writer of the folder, and in the URI.
    return {unquote(unquote(folder)) for file in files for folder in file.split("/")[:-1]}


def _would_change(column: str, folders: set[str]) -> bool:
    values = [folder.partition("=")[2] for folder in folders if folder.lower().startswith(f"{column.lower()}=")]
    return not all(re.fullmatch(_PLAIN_INTEGER_OR_NULL, value) for value in values)
