"""A model from its description and its tables, in the blocks of any runtime."""

import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys_spark.blocks.base import Addressed, Blocks, Runtime, Source
from recsys_spark.blocks.local import LocalRuntime
from recsys_spark.blocks.table import from_column
from recsys_spark.components.model import Component, FittedModel, Stored
from recsys_spark.config.settings import Settings
from recsys_spark.data import ids
from recsys_spark.data.dataset import Catalog, Dataset, Statistics
from recsys_spark.data.history import UserBlock
from recsys_spark.errors import InputError
from recsys_spark.io.collecting import BYTES_AT_ONCE, collect_by_item
from recsys_spark.kernels.arrays import split_by
from recsys_spark.methods.registry import METHOD_NAMES, method_named
from recsys_spark.store import histories
from recsys_spark.store.description import Description, is_by_item, user_table_of

_TABLES_AT_ONCE = 3
Tables = Callable[[str], Source]  # by name


def restore_items(description: Description, tables: Tables) -> tuple[Catalog, dict[str, Component]]:
    """The catalogue, and each component without its users."""

    def fetched(name: str) -> pa.Table:
        return _in_text_order(collect_by_item(tables(name), sys.maxsize), "item_id")

    names = list(filter(is_by_item, description.tables))
    stored_bytes = sum(sum(files.sizes.values()) for name, files in description.files.items() if name in names)
    with ThreadPoolExecutor(_TABLES_AT_ONCE if stored_bytes <= BYTES_AT_ONCE else 1) as pool:
        held = dict(zip(names, pool.map(fetched, names), strict=True))
    stats = held["catalog"]
    for name, table in held.items():
        _require_same_ids(name, table["item_id"], stats["item_id"])
    given = held["item_table"].drop_columns("item_id") if "item_table" in held else None
    listed = np.asarray(stats["listed"]) if "listed" in stats.column_names else None
    catalog = Catalog(ids.as_text(stats["item_id"]), stats["count"].to_numpy(), stats["mean"].to_numpy(), given, listed)

    kinds, components = {kind.name: kind for kind in _component_kinds()}, {}
    for name, layout in description.parts.items():
        if name not in kinds:
            raise InputError(f"The model has a component {name!r} that this release lacks. Upgrade recsys-spark.")
        items = {
            column: from_column(held[description.item_table_of(name, column)][column].combine_chunks(), width)
            for column, width in layout.item.items()
        }
        facts = {key: value for key, value in layout.facts.items() if key != "settings"}
        components[name] = kinds[name].from_stored(Stored(items, facts))
    return catalog, components


def without_users(description: Description, tables: Tables, settings: Settings) -> FittedModel:
    catalog, components = restore_items(description, tables)
    trained_with = {name: part.facts.get("settings", {}) for name, part in description.parts.items()}
    nobody = LocalRuntime().holding(_history(len(catalog), description.facts, None))
    return FittedModel(Dataset(catalog, description.facts), nobody, settings, components, trained_with)


def restore(description: Description, tables: Tables, runtime: Runtime, settings: Settings) -> FittedModel:
    model = without_users(description, tables, settings)

    def dealt(table: str) -> Blocks[pa.Table | None]:
        return runtime.deal(tables(table), partial(_by_block, runtime.blocks))[0].map(_joined)

    users = dealt("history").map(partial(_history, len(model.data.catalog), description.facts))
    for table, add in _user_arrays(description, model):
        users = users.zip(dealt(table)).map(add)
    return replace(model, users=users.keep(_size)[0])


def user_tables(description: Description, model: FittedModel) -> list[str]:
    return ["history", *(table for table, _ in _user_arrays(description, model))]


def user_block(description: Description, model: FittedModel, rows_of: Callable[[str], pa.Table | None]) -> UserBlock:
    """Of the users whose rows are given for each of `user_tables`."""
    block = _history(len(model.data.catalog), description.facts, rows_of("history"))
    for table, add in _user_arrays(description, model):
        block = add((block, rows_of(table)))
    return block


def _user_arrays(description: Description, model: FittedModel) -> Iterator[tuple[str, Callable[..., UserBlock]]]:
    """Each component's table of users, and the task that adds its rows to a block."""
    for name, component in model.components.items():
        if (no_users := component.no_users(model)) is not None:
            add = partial(_with_arrays, name, no_users, description.parts[name].user)
            yield user_table_of(name, description.facts.implicit), add


def _component_kinds() -> Iterator[type[Component]]:
    for name in METHOD_NAMES:
        method_named(name)  # importing a method defines the components that it needs
    return iter(Component.kinds)


def _in_text_order(table: pa.Table, column: str) -> pa.Table:
    text = ids.as_text(table[column])
    return table if np.asarray(pc.less(text[:-1], text[1:])).all() else table.take(ids.text_order(text))


def _require_same_ids(table: str, found: pa.Array, expected: pa.Array) -> None:
    if not ids.as_text(found).equals(ids.as_text(expected)):
        raise InputError(f"The model is damaged: the ids of {table} are not its own. Restore it, or train again.")


def _by_block(blocks: int, table: pa.Table) -> tuple[Addressed[pa.Table], None]:
    by_block = split_by(ids.block_of(ids.as_text(table["user_id"]), blocks), blocks)
    return ((block, table.take(rows)) for block, rows in enumerate(by_block) if len(rows)), None


def _joined(pieces: list[pa.Table]) -> pa.Table | None:
    return _in_text_order(pa.concat_tables(pieces), "user_id") if pieces else None


def _history(items: int, stats: Statistics, table: pa.Table | None) -> UserBlock:
    return UserBlock(histories.from_table(table, items, stats))


def _with_arrays(
    component: str, no_users: Any, widths: dict[str, int | None], both: tuple[UserBlock, pa.Table | None]
) -> UserBlock:
    block, table = both
    _require_same_ids(
        f"{component}'s users", pa.array([]) if table is None else table["user_id"], block.history.user_ids
    )
    if table is None:
        return block.with_arrays(component, no_users)
    columns = {name: from_column(table[name].combine_chunks(), width) for name, width in widths.items()}
    return block.with_arrays(component, replace(no_users, **columns))


def _size(block: UserBlock) -> int:
    return len(block.history)
