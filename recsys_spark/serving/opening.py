"""Opening a stored model with PyArrow alone: the items now, and each user when they are asked for."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from recsys_spark.blocks.local import LocalRuntime
from recsys_spark.components.model import FittedModel, Training
from recsys_spark.config import loading
from recsys_spark.config.settings import RULE_TABLES, Settings
from recsys_spark.data import ids
from recsys_spark.data.dataset import Dataset
from recsys_spark.data.history import UserBlock
from recsys_spark.errors import InputError
from recsys_spark.io.storage import ArrowFolder, Folder
from recsys_spark.lists.rules import ItemRules, Rules
from recsys_spark.pipeline import training
from recsys_spark.publish.pointer import find_model
from recsys_spark.store import restoring, stored_rules
from recsys_spark.store.description import Description, read_description
from recsys_spark.store.user_rows import UserRows

_HELD_WHOLE_UP_TO = 2_000_000  # ratings


@dataclass(frozen=True)
class Opened:
    model: FittedModel
    block_of: Callable[[str], UserBlock]  # one that has this user, if the model knows them
    rules: ItemRules
    exclusions: UserRows | None
    candidates: UserRows | None


@dataclass(frozen=True)
class _Tables:
    folder: Folder
    description: Description

    def files(self, table: str) -> list[ArrowFolder]:
        folder = self.folder / table
        assert isinstance(folder, ArrowFolder)
        return [folder / name for name in folder.names() if name[0] not in "._"]

    def whole(self, table: str) -> pa.Table:
        return pa.concat_tables(file.open_parquet().read() for file in self.files(table))

    def by_user(self, table: str) -> UserRows | None:
        return UserRows(self.files(table), self.description.blocks or 1) if table in self.description.tables else None


def open_model(location: str, choices: Mapping[str, Any]) -> Opened:
    folder = find_model(Folder.at(location, None))
    tables = _Tables(folder, description := read_description(folder))
    saved = loading.resolve(description.settings)
    settings = training.changed(saved, description.parts, choices)
    looked_up = _looked_up_rules(description, saved, settings)
    model = restoring.without_users(description, tables.whole, settings)
    if description.blocks and all(model.has(kind) for kind in training.needs(model)):
        block_of = _read_as_needed(model, tables)
    else:
        model = _trained_here(tables, settings)
        block_of = _held(model.users.first())
    exclusions, candidates = (
        tables.by_user(table) if rule in looked_up else None
        for rule, table in (("exclusions", stored_rules.EXCLUSIONS), ("allowed_items", stored_rules.CANDIDATES))
    )
    return Opened(model, block_of, _item_rules(model, tables, looked_up), exclusions, candidates)


def _read_as_needed(model: FittedModel, tables: _Tables) -> Callable[[str], UserBlock]:
    rows = {name: found for name in restoring.user_tables(tables.description, model) if (found := tables.by_user(name))}

    def block_of(user_id: str) -> UserBlock:
        return restoring.user_block(tables.description, model, lambda name: rows[name].row_of(user_id))

    return block_of


def _held(block: UserBlock) -> Callable[[str], UserBlock]:
    return lambda _: block


def _trained_here(tables: _Tables, settings: Settings) -> FittedModel:
    """What a model lacks is trained from all of its history, which only a small one can have in memory."""
    if tables.description.facts.ratings > _HELD_WHOLE_UP_TO:
        raise InputError(
            f"The model at {tables.folder.uri} is of an older format, or lacks something that these settings need, and "
            f"has over {_HELD_WHOLE_UP_TO:,} ratings. Store it again with "
            "RecommenderModel.load(spark, path, settings).save(new_path). `user_based` cannot be served at this size."
        )
    model = restoring.restore(tables.description, tables.whole, LocalRuntime(), settings)
    return model.trained(training.needs, Training())


def _looked_up_rules(description: Description, saved: Settings, settings: Settings) -> list[str]:
    """The rules that are SQL or a table's path. Only Spark can work them out, so the model must have their results."""
    rules = settings.rules.looked_up
    for rule in rules:
        by_user = [stored_rules.CANDIDATES] * (rule == "allowed_items")
        is_stored = any(table in description.tables for table in (stored_rules.table_of(rule), *by_user))
        if not is_stored or getattr(settings.rules, rule) != getattr(saved.rules, rule):
            raise InputError(
                f"rules.{rule} needs Spark, and the model was not stored with its result. Train with that rule, or "
                f"load with settings={{'rules.{rule}': None}} and give `candidates` or `exclude` in each call."
            )
    return rules


def _item_rules(model: FittedModel, tables: _Tables, looked_up: list[str]) -> ItemRules:
    named = {
        rule: tables.whole(table)
        for rule in looked_up
        if rule != "exclusions" and (table := stored_rules.table_of(rule)) in tables.description.tables
    }

    def passing(data: Dataset, _: str) -> np.ndarray:
        return np.asarray(ids.numbers_in(data.catalog.ids, ids.as_text(named["item_filter"]["item_id"])) != ids.UNKNOWN)

    no_paths: dict[str, Any] = {rule: None for rule in looked_up if rule in RULE_TABLES}
    model = replace(model, settings=replace(model.settings, rules=replace(model.settings.rules, **no_paths)))
    return Rules.of(model, named, passing).items
