"""Which items may be shown, and to whom. Rules apply before a list is cut, so that lists stay full."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from recsys_spark.blocks.base import Blocks, Source
from recsys_spark.components.model import FittedModel
from recsys_spark.data import ids, requests
from recsys_spark.data.content import Categories
from recsys_spark.data.dataset import EARLIEST_DATE, Catalog, Dataset
from recsys_spark.data.ids import UNKNOWN, IdKind
from recsys_spark.data.interactions import Interactions
from recsys_spark.data.items import gather_rows, usable_rows
from recsys_spark.errors import InputError
from recsys_spark.lists.capping import CategoryCap
from recsys_spark.lists.matching import route_segments

_MOST_UNLISTED = 0.5  # of the ratings
_DAY = 86_400  # seconds

ItemFilter = Callable[[Dataset, str], np.ndarray]  # which items meet a SQL condition


@dataclass(frozen=True)
class ItemRules:
    """Those that are the same for every user."""

    allowed: np.ndarray
    offered: np.ndarray  # all but those that have left the item table
    allow_seen: bool = False
    hidden_since: float | None = None  # seen items are hidden only from this time on
    cap: CategoryCap | None = None
    matched: list[Categories] = field(default_factory=list)  # the item columns of `rules.match`


@dataclass(frozen=True)
class Rules:
    items: ItemRules
    exclusions: Blocks[Interactions] | None = None
    candidates: Blocks[Interactions] | None = None  # each user's own allowed items
    segments: Blocks[Interactions] | None = None  # as `matching.route_segments` gives them
    user_type: pa.DataType | None = None  # of the ids in the table of candidates
    named_items: Mapping[str, np.ndarray] = field(default_factory=dict)  # by each rule that is SQL or a table

    @classmethod
    def none(cls, model: FittedModel) -> "Rules":
        everything = np.ones(len(model.data.catalog), bool)
        return cls(ItemRules(everything, everything, model.settings.rules.brings_back))

    @classmethod
    def of(
        cls, model: FittedModel, tables: Mapping[str, Source] | None = None, item_filter: ItemFilter | None = None
    ) -> "Rules":
        """`tables` has the rules that are given as tables, and any `users`, with the standard column names."""
        data, settings, tables = model.data, model.settings.rules, dict(tables or {})

        def pairs(name: str) -> requests.Request[Interactions]:
            return requests.route_pairs(data, model.users.runtime, tables[name], name, needs_known_item=True)

        by_user = "allowed_items" in tables and "user_id" in tables["allowed_items"].schema.names
        offered = _offered(data.catalog, settings.unlisted_items)
        allowed = offered & (data.catalog.counts >= settings.min_ratings)
        named = {}
        for name, keeps in (("allowed_items", True), ("blocked_items", False)):
            if (given := tables.get(name, getattr(settings, name))) is not None and not (keeps and by_user):
                named[name] = listed_items(data, f"rules.{name}", given)
                allowed &= named[name] == keeps
        if settings.item_filter:
            assert item_filter is not None, "SQL needs Spark"
            named["item_filter"] = item_filter(data, settings.item_filter)
            allowed &= named["item_filter"]
        if not allowed.any():
            raise InputError("The rules leave no item to recommend. Loosen those under `rules`.")
        if group_by := model.settings.recommend.group_by:
            categories_of(data, "recommend.group_by", group_by)  # a wrong name is refused before training
        matched = [categories_of(data, "rules.match", column) for column in settings.match.values()]
        items = ItemRules(
            allowed=allowed,
            offered=offered,
            allow_seen=settings.allow_seen,
            hidden_since=_hidden_since(data, settings.hide_seen_days),
            cap=_cap(data, settings.category_column, settings.max_per_category),
            matched=matched,
        )
        own = pairs("allowed_items") if by_user else None
        return cls(
            items,
            exclusions=pairs("exclusions").blocks if "exclusions" in tables else None,
            candidates=own.blocks if own else None,
            user_type=own.types["user_id"] if own else None,
            segments=route_segments(model, tables["users"], matched) if matched and "users" in tables else None,
            named_items={rule: named[rule] for rule in settings.looked_up if rule in named},
        )

    def require_segments(self) -> None:
        if self.items.matched and self.segments is None:
            raise InputError(
                "rules.match compares columns of the users with the items'. Give --users with those columns."
            )


def _offered(catalog: Catalog, unlisted_items: str) -> np.ndarray:
    if unlisted_items == "allow":
        return np.ones(len(catalog), bool)
    if (share := catalog.counts[catalog.unlisted].sum() / catalog.counts.sum()) > _MOST_UNLISTED:
        example = catalog.ids[int(np.argmax(catalog.counts * catalog.unlisted))].as_py()
        raise InputError(
            f"The item table lacks the items of {share:.0%} of the ratings, such as {example[:60]!r}, and only its "
            "items can be offered. Give the whole table. If it only describes some items, set rules.unlisted_items = "
            "'allow'; if you do mean to offer so few, set that and also rules.allowed_items to the table's path."
        )
    return ~catalog.unlisted


def _hidden_since(data: Dataset, days: float | None) -> float | None:
    if days is None:
        return None
    if data.stats.latest_time is None or data.stats.latest_time < EARLIEST_DATE:
        raise InputError("rules.hide_seen_days needs the times of the ratings. Train with a timestamp column of dates.")
    return data.stats.latest_time - days * _DAY


def listed_items(
    data: Dataset, name: str, given: "Source | tuple[int | str, ...]", *, all_must_be_known: bool = False
) -> np.ndarray:
    """Which items a setting, or a table, names."""
    if isinstance(given, tuple):
        text = pa.array(list(map(str, given)), pa.string())
        kind = pa.int64() if any(isinstance(item, int) for item in given) else pa.string()
    else:
        column = usable_rows(gather_rows(given, name), name)["item_id"]
        text, kind = ids.as_text(column), column.type
    data.stats.item_kind.joined(IdKind.of(kind, [ids.first_odd(text)]), "item_id", ("the ratings", name))
    if all_must_be_known and len(unknown := text.filter(pa.array(ids.numbers_in(text, data.catalog.ids) == UNKNOWN))):
        raise InputError(
            f"{name} has {unknown[0].as_py()[:60]!r}, which is in neither the ratings nor --items. Add it there."
        )
    listed = ids.numbers_in(data.catalog.ids, text) != UNKNOWN
    if len(text) and not listed.any():
        raise requests.no_shared_id(name, "item_id", text[0].as_py(), data.catalog.ids[0].as_py())
    return listed


def categories_of(data: Dataset, setting: str, column: str) -> Categories:
    table = data.catalog.table
    names = {} if table is None else {name.lower(): name for name in table.column_names}
    if table is None or column.lower() not in names:
        raise InputError(
            f"{setting} names {column!r}, but the items have: {', '.join(names.values()) or 'no columns'}. "
            "Name one of their columns, or give --items that have it."
        )
    return Categories.of(table[names[column.lower()]].combine_chunks())


def _cap(data: Dataset, column: str | None, most: int | None) -> CategoryCap | None:
    if not column or not most:
        return None
    members = categories_of(data, "rules.category_column", column).members
    return CategoryCap(members[:, members.getnnz(axis=0) > most], most)  # smaller categories cannot pass the cap
