"""A model as tables and a description."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from recsys_spark.blocks.table import Columns, Table, as_column, as_packed_column
from recsys_spark.components.model import FittedModel
from recsys_spark.config.stored import for_model
from recsys_spark.data.dataset import Dataset, Statistics
from recsys_spark.data.history import UserBlock
from recsys_spark.kernels.arrays import slices
from recsys_spark.lists.rules import Rules
from recsys_spark.store import histories
from recsys_spark.store.description import FORMAT_VERSION, ComponentLayout, Description, item_table_of, user_table_of
from recsys_spark.store.stored_rules import export_rules

_USERS_AT_ONCE = 50_000


def item_table(data: Dataset, columns: Columns) -> Table[Any]:
    """`item_id` and these columns, which have a row for each item number."""
    arrays = {name: as_column(values) for name, values in columns.items()}
    schema = pa.schema({"item_id": data.stats.item_kind.arrow} | {name: array.type for name, array in arrays.items()})
    return Table.held({"item_id": data.catalog.ids} | arrays, schema)


def item_stats(data: Dataset) -> Table[Any]:
    means = np.full(len(data.catalog), np.nan) if data.stats.implicit else data.catalog.means
    return item_table(data, {"count": data.catalog.counts, "mean_rating": means})


def given_items(data: Dataset) -> Columns:
    """The columns of the user's item table."""
    table = data.catalog.table
    return {} if table is None else {name: table[name].combine_chunks() for name in table.column_names}


def export(model: FittedModel, rules: Rules | None = None) -> tuple[Description, dict[str, Table[Any]]]:
    """Starts no work."""
    data, implicit = model.data, model.data.stats.implicit
    by_item: dict[str, dict[str, Any]] = {"catalog": {"count": data.catalog.counts, "mean": data.catalog.means}}
    if data.catalog.listed is not None:
        by_item["catalog"]["listed"] = data.catalog.listed
    if data.catalog.table is not None:
        by_item["item_table"] = dict(given_items(data))
    tables, layouts = (
        {"history": _user_table(model, partial(_history_rows, data.stats), histories.types(data.stats))},
        {},
    )

    for name, component in model.components.items():
        if not component.is_stored:
            continue
        stored, no_users = component.stored(), component.no_users(model)
        user_columns = {} if no_users is None else vars(no_users)
        for column, values in stored.items.items():
            table = item_table_of(name, column, implicit)
            by_item.setdefault(table, {})[column] = _encoding_of(table)(values)
        if user_columns:
            encode = _encoding_of(table := user_table_of(name, implicit))
            types = {column: encode(values).type for column, values in user_columns.items()}
            tables[table] = _user_table(model, partial(_array_rows, name, encode), types)
        trained_with = {"settings": model.trained_with[name]} if model.trained_with.get(name) else {}
        layouts[name] = ComponentLayout(stored.facts | trained_with, _widths(stored.items), _widths(user_columns))

    tables |= {name: item_table(data, columns) for name, columns in by_item.items()}
    tables |= export_rules(data.catalog, rules) if rules else {}
    settings, blocks = for_model(model.settings), model.users.runtime.blocks
    return Description(FORMAT_VERSION, settings, data.stats, layouts, sorted(tables), blocks=blocks), tables


def _encoding_of(table: str) -> Callable[[Any], pa.Array]:
    return as_column if table in ("user_factors", "item_factors") else as_packed_column


def _widths(columns: Columns) -> dict[str, int | None]:
    return {name: int(values.shape[1]) if getattr(values, "ndim", 1) == 2 else None for name, values in columns.items()}


def _user_table(model: FittedModel, rows_of: Any, types: Mapping[str, pa.DataType]) -> Table[Any]:
    stats = model.data.stats
    return Table(model.users, rows_of, pa.schema({"user_id": stats.user_kind.arrow, **types}), stats.users)


def _batches(block: UserBlock) -> list[slice]:
    return slices(len(block.history), _USERS_AT_ONCE)


def _history_rows(stats: Statistics, block: UserBlock) -> Iterator[Columns]:
    return (histories.as_columns(block.history.take(rows), stats) for rows in _batches(block))


def _array_rows(component: str, encode: Callable[[Any], pa.Array], block: UserBlock) -> Iterator[Columns]:
    columns = {"user_id": block.history.user_ids} | vars(block.arrays[component])
    return ({name: encode(values[rows]) for name, values in columns.items()} for rows in _batches(block))
