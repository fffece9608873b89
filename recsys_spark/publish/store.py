"""The stored model: Parquet tables and `model.json`. docs/output.md describes the format."""

import json
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_matrix

from recsys_spark.config.settings import Settings
from recsys_spark.config.stored import for_model
from recsys_spark.engine import cells
from recsys_spark.engine.base import Engine, Letter, Source, keep, report, send
from recsys_spark.engine.cells import Cell
from recsys_spark.engine.memory import collect_table
from recsys_spark.engine.rows import Rows, as_column, from_column
from recsys_spark.errors import InputError
from recsys_spark.ingest import ids
from recsys_spark.ingest.dataset import Catalog, Dataset, Facts
from recsys_spark.ingest.ids import IdKind
from recsys_spark.kernels.arrays import split_by
from recsys_spark.models.model import Model, main_part
from recsys_spark.models.part import Part
from recsys_spark.models.registry import untrained
from recsys_spark.progress import Stages
from recsys_spark.publish import inventory
from recsys_spark.storage import Folder

FORMAT_VERSION = 2
_UNFINISHED = "_saving"
_PUBLIC = {"user": ("bias", "factors"), "item": ("mean", "factors")}
_USERS_PER_CELL = 50_000


def _table_of(side: str, part: str, column: str, main: str) -> str:
    return f"{side}_factors" if part == main and column in _PUBLIC[side] else f"{side}_{part}"


def _width(value: Any) -> int | None:
    return int(value.shape[1]) if getattr(value, "ndim", 1) == 2 else None


def item_stats(model: Model) -> Rows:
    catalog = model.data.catalog
    means = np.full(len(catalog), np.nan) if model.data.facts.implicit else catalog.means
    return _item_rows(model, {"count": catalog.counts, "mean_rating": means})


def _item_rows(model: Model, cell: Cell) -> Rows:
    data = model.data
    columns = {name: as_column(value) for name, value in cell.items()}
    schema = pa.schema({"item_id": data.facts.item_kind.arrow} | {name: c.type for name, c in columns.items()})
    return Rows.held(data.engine, {"item_id": data.catalog.ids} | columns, schema)


def export(model: Model) -> tuple[dict[str, Any], dict[str, Rows]]:
    """The description of a model, and its tables by name."""
    data, main = model.data, model.main_part
    catalog, user_parts = data.catalog, {name: part.users for name, part in model.parts.items() if part.users}
    step = data.engine.run(partial(_export_users, main, data.facts.timed), history=data.history, **user_parts)
    samples = next(step.reports())

    item_cells: dict[str, Cell] = {"catalog": {"count": catalog.counts, "mean": catalog.means}}
    if catalog.table is not None:
        item_cells["item_table"] = {name: catalog.table[name].combine_chunks() for name in catalog.table.column_names}
    layout: dict[str, Any] = {name: {"facts": part.facts, "item": {}, "user": {}} for name, part in model.parts.items()}
    for name, part in model.parts.items():
        for column, value in part.items.items():
            item_cells.setdefault(_table_of("item", name, column, main), {})[column] = value
            layout[name]["item"][column] = _width(value)
    tables = {name: _item_rows(model, cell) for name, cell in item_cells.items()}

    user_columns: dict[str, dict[str, pa.DataType]] = {}
    for key, sample in samples.items():
        name, column = key.split(":")
        table = name if name == "history" else _table_of("user", name, column, main)
        user_columns.setdefault(table, {"user_id": data.facts.user_kind.arrow})[column] = as_column(sample).type
        if name != "history":
            layout[name]["user"][column] = _width(sample)
    for table, columns in user_columns.items():
        tables[table] = Rows(data.engine, step.mail(table), pa.schema(columns), data.facts.users)

    settings = for_model(model.settings)
    description = {"format_version": FORMAT_VERSION, "settings": settings, "facts": asdict(data.facts)}
    return description | {"parts": layout, "tables": sorted(tables)}, tables


def _export_users(main: str, timed: bool, block: int, history: Cell, **parts: Cell) -> Iterator[Letter]:
    ratings = history["ratings"]
    by_part: dict[str, Cell] = {
        "history": {name: history[name] for name in ("ratings", "seen") if name in history},
        **parts,
    }
    if timed:
        by_part["history"]["times"] = pa.ListArray.from_arrays(ratings.indptr, history["times"])
    tables: dict[str, Cell] = {}
    for name, cell in by_part.items():
        for column, value in cell.items():
            table = name if name == "history" else _table_of("user", name, column, main)
            tables.setdefault(table, {"user_id": history["user_id"]})[column] = value
    for table, cell in tables.items():
        for first in range(0, ratings.shape[0], _USERS_PER_CELL):
            yield keep(table, cells.take(cell, slice(first, first + _USERS_PER_CELL)))
    yield report(**{f"{name}:{column}": v[:0] for name, cell in by_part.items() for column, v in cell.items()})


def save(model: Model, folder: Folder) -> None:
    """The folder must be new, empty, or what a failed save left."""
    held = folder.names()
    if held and (_UNFINISHED not in held or "model.json" in held):
        raise InputError(f"{folder.uri} is not empty. Save the model to a new folder.")
    with model.stages("saving the model"):
        description, tables = export(model)
        (folder / _UNFINISHED).write_text("")
        for name in held:
            if name == "history" or name.startswith(("user_", "item_", "catalog")):
                (folder / name).delete()
        description["files"] = {}
        for name, rows in tables.items():
            rows.write(folder / name)
            description["files"][name] = asdict(inventory.confirm_written(folder / name, rows.count))
        (folder / "model.json").write_text(json.dumps(description, indent=1))
        (folder / _UNFINISHED).delete()


def read_description(folder: Folder) -> dict[str, Any]:
    """Refuses a model whose files are not those that were saved."""
    try:
        description: dict[str, Any] = json.loads((folder / "model.json").read_text())
        is_newer = description["format_version"] > FORMAT_VERSION
        damage = None if is_newer else _damage(folder, description)
    except (ValueError, KeyError, TypeError, FileNotFoundError):
        is_newer, damage = False, "model.json is not what recsys-spark wrote."
    if is_newer:
        raise InputError(
            f"The model at {folder.uri} has format {description['format_version']}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade recsys-spark."
        )
    if damage:
        raise InputError(f"The model at {folder.uri} is damaged: {damage} Restore it, or train again.")
    return description


def _damage(folder: Folder, description: dict[str, Any]) -> str | None:
    """Format 1 lists no files, but each of its tables has a row for every user or for every item."""
    items = inventory.rows_in(folder / "catalog")
    for table in description["tables"]:
        expected = {"rows": items if _is_by_item(table) else description["facts"]["users"]}
        if fault := inventory.mismatch(folder / table, **description.get("files", {}).get(table, expected)):
            return fault
    return None


def _by_item_number(source: Source) -> pa.Table:
    rows = collect_table(source)
    return rows.take(ids.text_order(ids.as_text(rows["item_id"])))


def restore_items(description: dict[str, Any], table: Callable[[str], Source]) -> tuple[Catalog, dict[str, Part]]:
    """The catalogue, and each part without its users."""
    held = {name: _by_item_number(table(name)) for name in description["tables"] if _is_by_item(name)}
    stats, main = held["catalog"], main_part(description["facts"]["implicit"])
    item_table = held["item_table"].drop_columns("item_id") if "item_table" in held else None
    catalog = Catalog(ids.as_text(stats["item_id"]), stats["count"].to_numpy(), stats["mean"].to_numpy(), item_table)
    parts = {}
    for name, part in description["parts"].items():
        columns = {
            column: held[_table_of("item", name, column, main)][column].combine_chunks() for column in part["item"]
        }
        parts[name] = Part(
            {c: from_column(values, part["item"][c]) for c, values in columns.items()}, None, part["facts"]
        )
    return catalog, parts


def _is_by_item(table: str) -> bool:
    return table.startswith(("item_", "catalog"))


def restore(
    description: dict[str, Any], table: Callable[[str], Source], engine: Engine, settings: Settings, stages: Stages
) -> Model:
    """A model from its description and its tables, in the blocks of any engine."""
    kinds = {name: IdKind(**description["facts"][name]) for name in ("user_kind", "item_kind")}
    facts = Facts(**description["facts"] | kinds)
    (catalog, parts), layout = restore_items(description, table), description["parts"]
    route = partial(_route_users, engine.blocks)
    mail = {
        name: engine.scatter(table(name), route).mail("rows") for name in description["tables"] if not _is_by_item(name)
    }
    users = engine.run(
        partial(_restore_users, layout, main_part(description["facts"]["implicit"]), len(catalog)), **mail
    )
    engine.release(*mail.values())
    model = untrained(Dataset(engine, users.kept("history"), catalog, facts, settings.engine.row_cap), settings, stages)
    model.parts = {
        name: replace(part, users=users.kept(name) if layout[name]["user"] else None) for name, part in parts.items()
    }
    return model


def _route_users(blocks: int, table: pa.Table) -> Iterator[Letter]:
    cell = {name: table[name].combine_chunks() for name in table.column_names} | {
        "user_id": ids.as_text(table["user_id"])
    }
    for block, rows in enumerate(split_by(ids.block_of(cell["user_id"], blocks), blocks)):
        yield send("rows", block, cells.take(cell, rows))


def _restore_users(layout: dict[str, Any], main: str, items: int, block: int, **tables: list[Cell]) -> Iterator[Letter]:
    ordered = {}
    for name, pieces in tables.items():
        cell = cells.concat(pieces)
        ordered[name] = cells.take(cell, ids.text_order(cell["user_id"]))
    stored = ordered["history"]
    history = {"user_id": stored["user_id"], "ratings": from_column(stored["ratings"], items)}
    # Format 1 has no pairs that were only seen.
    none_seen = csr_matrix(history["ratings"].shape, dtype=np.float32)
    history["seen"] = from_column(stored["seen"], items) if "seen" in stored else none_seen
    if "times" in stored:
        history["times"] = stored["times"].flatten().to_numpy(zero_copy_only=False)
    yield keep("history", history)
    for name, part in layout.items():
        columns = {c: from_column(ordered[_table_of("user", name, c, main)][c], w) for c, w in part["user"].items()}
        if columns:
            yield keep(name, columns)
