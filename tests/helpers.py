"""Most tests run the product's own stages on Arrow tables, in the driver, and so need no Spark."""

import json
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import TypeAdapter

from recsys_spark.blocks.local import LocalRuntime
from recsys_spark.components import fold_in as folding
from recsys_spark.components.model import Training
from recsys_spark.components.warm_start import warm_start
from recsys_spark.config import loading
from recsys_spark.demo.movies import MovieWorld
from recsys_spark.io.names import matched
from recsys_spark.lists import neighbors, predictions, recommendations
from recsys_spark.lists.extras import extra_named
from recsys_spark.lists.rules import Rules
from recsys_spark.pipeline import training
from recsys_spark.progress import Stages
from recsys_spark.ranking.reusing import with_earlier_choices
from recsys_spark.store.description import Description
from recsys_spark.store.exporting import export
from recsys_spark.store.restoring import restore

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
    items = None if items is None else arrow(items)
    return training.prepare(LocalRuntime(blocks), arrow(ratings), items, loading.resolve(settings or {}), Stages())


def trained(model, needs=training.needs, start=None):
    """`start` is an earlier model to start warm from."""
    start = start and warm_start(model, start.data.catalog.ids, start.components, start.settings)
    now = Training(warm_start=start)
    return with_earlier_choices(model, now).trained(needs, now)


def fit(ratings, settings=None, items=None, blocks=1):
    return trained(prepared(ratings, settings, items, blocks))


def fold_in(model, ratings):
    return trained(folding.fold_in(model, arrow(ratings)))


def reloaded(model, blocks=1):
    description, tables = export(model)
    description = TypeAdapter(Description).validate_json(json.dumps(asdict(description)))
    settings = loading.resolve(description.settings)
    return restore(description, lambda name: tables[name].collect(), LocalRuntime(blocks), settings)


def ordered(table):
    table = table if isinstance(table, pd.DataFrame) else table.collect().to_pandas()
    return table.sort_values([c for c in table.columns[:2] if c == "rank" or c.endswith("_id")], ignore_index=True)


def changed(model, settings):
    return trained(replace(model, settings=training.changed(model.settings, model.components, settings)))


def with_items(model, items):
    return trained(training.with_items(model, arrow(items), Training()))


def lists(model, users=None, **rule_tables):
    """`users` has their ids, or is a frame with the columns of `rules.match` too."""
    if isinstance(users, pd.DataFrame):
        users = users.rename(columns={name: matched(place) for place, name in enumerate(model.settings.rules.match)})
    elif users is not None:
        users = {"user_id": users}
    tables = {name: arrow(table) for name, table in (rule_tables | {"users": users}).items() if table is not None}
    return ordered(recommendations.recommend(model, Rules.of(model, tables), tables.get("users")).recommendations)


def predict(model, pairs):
    return ordered(predictions.predict(model, arrow(pd.DataFrame(pairs)[["user_id", "item_id"]])))


def similar(model):
    return ordered(neighbors.neighbors(model, Rules.of(model).items)[0])


def extra(model, name):
    table = extra_named(name)
    return ordered(table.make(trained(model, table.needs), Rules.of(model)))


def stored(model, name):
    return ordered(export(model)[1][name])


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
