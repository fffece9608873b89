"""Which items may be shown, and to whom. Rules apply before a list is cut, so that lists stay full."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from recsys_spark.blocks.base import Blocks, Source
from recsys_spark.components.model import FittedModel
from recsys_spark.data import content, ids, requests
from recsys_spark.data.dataset import Dataset
from recsys_spark.data.ids import UNKNOWN, IdKind
from recsys_spark.data.interactions import Interactions
from recsys_spark.data.items import gather_rows, usable_rows
from recsys_spark.errors import InputError

ItemFilter = Callable[[Dataset, str], np.ndarray]  # which items meet a SQL condition


@dataclass(frozen=True)
class ItemRules:
    """Those that are the same for every user."""

    allowed: np.ndarray
    allow_seen: bool = False
    categories: np.ndarray | None = None  # (items, most categories of one), padded with −1
    max_per_category: int = 0


@dataclass(frozen=True)
class Rules:
    items: ItemRules
    exclusions: Blocks[Interactions] | None = None

    @classmethod
    def of(
        cls, model: FittedModel, tables: Mapping[str, Source] | None = None, item_filter: ItemFilter | None = None
    ) -> "Rules":
        """`tables` has the rules that are given as tables, with the standard column names."""
        data, settings, tables = model.data, model.settings.rules, tables or {}
        allowed = data.catalog.counts >= settings.min_ratings
        for name, keeps in (("allowed_items", True), ("blocked_items", False)):
            if (given := tables.get(name, getattr(settings, name))) is not None:
                allowed &= _listed(data, name, given) == keeps
        if settings.item_filter:
            assert item_filter is not None, "SQL needs Spark"
            allowed &= item_filter(data, settings.item_filter)
        if not allowed.any():
            raise InputError("The rules leave no item to recommend. Loosen those under `rules`.")
        exclusions = None
        if "exclusions" in tables:
            source, runtime = tables["exclusions"], model.users.runtime
            exclusions = requests.route_pairs(data, runtime, source, "exclusions", needs_known_item=True).blocks
        categories = _categories(data, settings.category_column) if settings.category_column else None
        return cls(ItemRules(allowed, settings.allow_seen, categories, settings.max_per_category or 0), exclusions)


def _listed(data: Dataset, name: str, given: "Source | tuple[int | str, ...]") -> np.ndarray:
    if isinstance(given, tuple):
        text = pa.array(list(map(str, given)), pa.string())
        kind = pa.int64() if any(isinstance(item, int) for item in given) else pa.string()
    else:
        column = usable_rows(gather_rows(given, name), name)["item_id"]
        text, kind = ids.as_text(column), column.type
    data.stats.item_kind.joined(IdKind.of(kind, [ids.first_odd(text)]), "item_id", ("the ratings", f"rules.{name}"))
    listed = ids.numbers_in(data.catalog.ids, text) != UNKNOWN
    if len(text) and not listed.any():
        raise requests.no_shared_id(f"rules.{name}", "item_id", text[0].as_py(), data.catalog.ids[0].as_py())
    return listed


def _categories(data: Dataset, column: str) -> np.ndarray:
    table = data.catalog.table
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
