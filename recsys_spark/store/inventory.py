"""What storage really holds of a table, by its files' own footers."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from recsys_spark.errors import StorageError
from recsys_spark.io.storage import Folder

_FOOTERS_AT_ONCE = 16


@dataclass(frozen=True)
class TableFiles:
    rows: int
    sizes: dict[str, int]  # in bytes, by name


class _Unreadable(Exception):
    pass


def _list_files(table: Folder) -> TableFiles:
    sizes = {name: size for name, size in table.file_sizes().items() if name[0] not in "._"}
    if not sizes:
        raise _Unreadable(f"{table.uri} has no files.")

    def rows_of(name: str) -> int:
        if (rows := (table / name).parquet_rows()) is None:
            raise _Unreadable(f"{(table / name).uri} is not a whole Parquet file.")
        return rows

    with ThreadPoolExecutor(_FOOTERS_AT_ONCE) as pool:
        return TableFiles(sum(pool.map(rows_of, sizes)), sizes)


def _compared(table: Folder, rows: int | None, sizes: dict[str, int] | None) -> TableFiles:
    found = _list_files(table)
    for name in sorted(found.sizes.keys() | sizes.keys()) if sizes else ():
        if sizes and found.sizes.get(name) != sizes.get(name):
            fault = "is missing" if name not in found.sizes else "has changed" if name in sizes else "does not belong"
            raise _Unreadable(f"{(table / name).uri} {fault}.")
    if rows is not None and found.rows != rows:
        raise _Unreadable(f"{table.uri} has {found.rows:,} rows, not {rows:,}.")
    return found


def rows_in(table: Folder) -> int | None:
    try:
        return _list_files(table).rows
    except _Unreadable:
        return None


def mismatch(table: Folder, rows: int | None, sizes: dict[str, int] | None = None) -> str | None:
    """How the table differs from what is expected of it, if it does."""
    try:
        _compared(table, rows, sizes)
    except _Unreadable as fault:
        return str(fault)
    return None


def confirm_written(table: Folder, rows: int | None) -> TableFiles:
    try:
        return _compared(table, rows, None)
    except _Unreadable as fault:
        raise StorageError(
            f"What was written did not reach storage: {fault} The driver and all executors must share that folder."
        ) from None
