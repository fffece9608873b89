"""Delta, Hudi and Iceberg tables. Their data files include deleted and outdated rows, so only their readers will do."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from pyspark.sql import SparkSession

from recsys_spark.errors import InputError
from recsys_spark.io.storage import Folder

_GLOB = r"[*?\[{]"
_PARTITIONS_AND_FILE = r"(/[^/]+=[^/]*)*/[^/]*$"
_MOST_FOLDERS = 100  # each costs a few requests to the store


@dataclass(frozen=True)
class Table:
    format: str
    root: str


def format_at(spark: SparkSession, location: str) -> str | None:
    """The format of the table whose own folder this is."""
    if re.search(_GLOB, location):
        return None
    try:
        folder = Folder.at(location, spark)
        if (folder / "_delta_log").exists():
            return "delta"
        if (folder / ".hoodie").exists():
            return "hudi"
        if any(".metadata.json" in name for name in (folder / "metadata").names()):
            return "iceberg"
    except Exception:  # each store has its own error for a folder that the reader may not see
        pass
    return None


def refuse_glob_in_table(spark: SparkSession, location: str) -> None:
    """Needs no listing, which fails on the mixed folders of such a table."""
    if glob := re.search(_GLOB, location):
        fixed_folder = location[: glob.start()].rpartition("/")[0]
        if fixed_folder and (kind := format_at(spark, fixed_folder)):
            raise _only_a_part(location, Table(kind, fixed_folder))


def refuse_files_of_table(spark: SparkSession, location: str, files: Iterable[str]) -> None:
    """`files` are the URIs of the columnar files at `location`."""
    holders = sorted({re.sub(_PARTITIONS_AND_FILE, "", file) for file in files})[:_MOST_FOLDERS]
    for folder in sorted({above for holder in holders for above in _with_parents(holder)}, reverse=True):
        if kind := format_at(spark, folder):
            raise _only_a_part(location, Table(kind, folder))


def _with_parents(uri: str) -> list[str]:
    store, path = re.sub(r"^file:/(?!/)", "file:///", uri).partition("://")[::2]
    steps = path.split("/")
    return [f"{store}://{'/'.join(steps[:depth])}" for depth in range(1, len(steps) + 1) if steps[depth - 1]]


def _only_a_part(location: str, table: Table) -> InputError:
    return InputError(
        f"{location} names files of a {table.format.title()} table, which include deleted and outdated rows. "
        f"Give the table's own folder, {table.root}, with the format {table.format!r} or none. "
        "To read only some of the ratings, set input.filter."
    )
