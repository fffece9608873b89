"""Which items may be shown, and to whom. Rules apply before a list is cut, so that lists stay full."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_matrix

from recsys_spark.engine.base import Channel, Source
from recsys_spark.engine.cells import Cell
from recsys_spark.engine.memory import collect_table
from recsys_spark.engine.rows import Rows
from recsys_spark.errors import InputError, explained
from recsys_spark.ingest import content, ids, requests
from recsys_spark.ingest.ids import UNKNOWN, IdKind
from recsys_spark.ingest.items import gather_rows, usable_rows
from recsys_spark.models.model import Model

TABLES = ("allowed_items", "blocked_items", "exclusions")


@dataclass(frozen=True)
class Rules:
    allowed: np.ndarray
    allow_seen: bool = False
    exclusions: Channel | None = None
    categories: np.ndarray | None = None  # (items, most categories of one), padded with −1
    max_per_category: int = 0

    @classmethod
    def of(cls, model: Model, tables: Mapping[str, Source] | None = None) -> "Rules":
        """`tables` has those of TABLES that are given as tables, with the standard column names."""
        data, settings, tables = model.data, model.settings.rules, tables or {}
        allowed = data.catalog.counts >= settings.min_ratings
        for name, keeps in (("allowed_items", True), ("blocked_items", False)):
            if (given := tables.get(name, getattr(settings, name))) is not None:
                allowed &= _listed(model, name, given) == keeps
        if settings.item_filter:
            allowed &= _passing(model, settings.item_filter)
        if not allowed.any():
            raise InputError("The rules leave no item to recommend. Loosen those under `rules`.")
        exclusions = None
        if "exclusions" in tables:
            exclusions = requests.route(data, tables["exclusions"], "exclusions", needs_known_item=True).pieces
        categories = _categories(model, settings.category_column) if settings.category_column else None
        return cls(allowed, settings.allow_seen, exclusions, categories, settings.max_per_category or 0)


def exclusion_matrix(pieces: list[Cell], user_ids: pa.Array, catalog: pa.Array) -> csr_matrix:
    """Users × items, from a block's share of the exclusions."""
    (user_list, user), (item_list, item) = ids.unite_pieces(pieces, "user"), ids.unite_pieces(pieces, "item")
    user, item = ids.numbers_in(user_list, user_ids)[user], ids.numbers_in(item_list, catalog)[item]
    known = (user != UNKNOWN) & (item != UNKNOWN)
    return csr_matrix((np.ones(known.sum()), (user[known], item[known])), shape=(len(user_ids), len(catalog)))


def exclusion_overlap(cells: dict[str, Any], asked_for: pa.Array) -> Cell:
    """How many users a block's share of the exclusions names, and how many of them are known or asked for."""
    named = ids.unite([piece["user_id"] for piece in cells.get("exclusions", [])])[0]
    users = pa.concat_arrays([cells["history"]["user_id"], asked_for])
    matched = np.count_nonzero(ids.numbers_in(named, users) != UNKNOWN) if len(named) else 0
    return {"excluding_users": len(named), "excluding_matched": matched}


def require_exclusion_overlap(sums: Cell) -> None:
    """From the sums of `exclusion_overlap`. It waits for the lists, since a new user may have exclusions too."""
    if sums["excluding_users"] and not sums["excluding_matched"]:
        raise InputError(
            f"None of the {sums['excluding_users']:,} user_id(s) in rules.exclusions is in the ratings or among the "
            "users asked for. Spell the ids alike, or leave rules.exclusions out."
        )


def _listed(model: Model, name: str, given: Source | tuple[int | str, ...]) -> np.ndarray:
    if isinstance(given, tuple):
        text = pa.array(list(map(str, given)), pa.string())
        kind = pa.int64() if any(isinstance(item, int) for item in given) else pa.string()
    else:
        column = usable_rows(gather_rows(given, name), name)["item_id"]
        text, kind = ids.as_text(column), column.type
    model.data.facts.item_kind.joined(
        IdKind.of(kind, [ids.first_odd(text)]), "item_id", ("the ratings", f"rules.{name}")
    )
    listed = ids.numbers_in(model.data.catalog.ids, text) != UNKNOWN
    if len(text) and not listed.any():
        raise requests.no_shared_id(f"rules.{name}", "item_id", text[0].as_py(), model.data.catalog.ids[0].as_py())
    return listed


def _passing(model: Model, condition: str) -> np.ndarray:
    data, table = model.data, model.data.catalog.table
    if table is None:
        raise InputError("rules.item_filter needs an item table with columns to filter on. Give --items.")
    cell = {"item_id": data.catalog.ids} | {name: table[name].combine_chunks() for name in table.column_names}
    schema = table.schema.insert(0, pa.field("item_id", data.facts.item_kind.arrow))
    with explained(f"rules.item_filter does not work on the items, which have: {', '.join(schema.names)}"):
        passing = collect_table(Rows.held(data.engine, cell, schema).frame().where(condition).select("item_id"))
    return ids.numbers_in(data.catalog.ids, ids.as_text(passing["item_id"])) != UNKNOWN


def _categories(model: Model, column: str) -> np.ndarray:
    table = model.data.catalog.table
    names = {} if table is None else {name.lower(): name for name in table.column_names}
    if table is None or column.lower() not in names:
        raise InputError(
            f"rules.category_column is {column!r}, but the items have: {', '.join(names.values()) or 'no columns'}. "
            "Name one of their columns, or give --items that have it."
        )
    members = content.categories(table[names[column.lower()]].combine_chunks())
    counts = np.diff(members.indptr)
    padded = np.full((len(counts), max(1, counts.max())), -1, np.int32)
    padded[np.arange(padded.shape[1]) < counts[:, None]] = members.indices
    return padded
