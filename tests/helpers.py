"""Most tests run the product's own stages on Arrow tables, in the driver's engine, and so need no Spark."""

import json
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from recsys_spark.config import loading
from recsys_spark.demo.movies import MovieWorld
from recsys_spark.engine.memory import MemoryEngine
from recsys_spark.ingest.dataset import ingest
from recsys_spark.ingest.items import ItemTable
from recsys_spark.lists import neighbors, predictions, recommendations
from recsys_spark.lists.rules import Rules
from recsys_spark.models.registry import untrained
from recsys_spark.pipeline import training
from recsys_spark.progress import Stages
from recsys_spark.publish import store

ROOT = Path(__file__).parent.parent
TEXTBOOK = loading.from_file(ROOT / "conf" / "textbook.toml")
SMALL_TEXTBOOK = TEXTBOOK | {"model.rank": 4, "model.regularization": 2.0, "model.tolerance": 0}


@cache
def _world(users, items, ratings):
    world = MovieWorld(users, items, ratings)
    return world.ratings(), world.items()


def movies(users=150, items=90, ratings=2500):
    """Ratings and items, as pandas."""
    return tuple(table.to_pandas() for table in _world(users, items, ratings))


def arrow(table):
    if isinstance(table, pd.DataFrame):
        return pa.Table.from_pandas(table, preserve_index=False)
    return table if isinstance(table, pa.Table) else pa.table(table)


def rated(*rows):
    return pd.DataFrame(rows, columns=["user_id", "item_id", "rating", "timestamp"][: len(rows[0])])


def prepared(ratings, settings=None, items=None, blocks=1):
    resolved = loading.resolve(settings or {})
    items = None if items is None else ItemTable.gather(arrow(items), resolved)
    return untrained(ingest(MemoryEngine(blocks=blocks), arrow(ratings), items, resolved), resolved)


def fit(ratings, settings=None, items=None, blocks=1):
    return training.train(prepared(ratings, settings, items, blocks))


def reloaded(model, blocks=1):
    description, tables = store.export(model)
    description = json.loads(json.dumps(description))
    settings = loading.resolve(description["settings"])
    return store.restore(
        description, lambda name: tables[name].collect(), MemoryEngine(blocks=blocks), settings, Stages()
    )


def ordered(table):
    table = table if isinstance(table, pd.DataFrame) else table.collect().to_pandas()
    return table.sort_values([c for c in table.columns[:2] if c == "rank" or c.endswith("_id")], ignore_index=True)


def changed(model, settings):
    return replace(model, settings=training.changed(model.settings, model.parts, settings))


def lists(model, users=None, **rule_tables):
    rules = Rules.of(model, {name: arrow(table) for name, table in rule_tables.items()})
    return ordered(recommendations.recommend(model, rules, users and arrow({"user_id": users})).recommendations)


def predict(model, pairs):
    return ordered(predictions.predict(model, arrow(pd.DataFrame(pairs)[["user_id", "item_id"]])))


def similar(model):
    return ordered(neighbors.neighbors(model, Rules.of(model)))


def stored(model, name):
    return ordered(store.export(model)[1][name])


def factors(model):
    """The user and item tables by id, and θ and x in the same order."""
    users, items = (stored(model, f"{side}_factors").set_index(f"{side}_id") for side in ("user", "item"))
    return users, items, np.stack(users.factors).astype(float), np.stack(items.factors).astype(float)


def by_user(table, column="item_id", key="user_id"):
    return {user: list(rows[column]) for user, rows in table.groupby(key)}


def latest(output):
    return output / json.loads((output / "latest.json").read_text())["path"]


def published(output, name):
    return ordered(pd.read_parquet(latest(output) / name))


def manifest(output):
    return json.loads((latest(output) / "manifest.json").read_text())


def sets(settings):
    return [f"--set={key}={json.dumps(value)}" for key, value in settings.items()]


def assert_same_lists(first, second, atol=1e-4):
    """Equal but for rounding, which may swap items whose scores tie."""
    assert first[["user_id", "rank"]].equals(second[["user_id", "rank"]])
    np.testing.assert_allclose(first.score, second.score, atol=atol)
    both = first.merge(second, on=["user_id", "item_id"])
    np.testing.assert_allclose(both.score_x, both.score_y, atol=atol)
    assert (first.item_id == second.item_id).mean() > 0.99
