"""On Spark, every method keeps the contract and gives what it gives in one process."""

import pandas as pd
import pyarrow as pa
import pytest

from recsys_spark.blocks.frames import as_frame
from recsys_spark.blocks.local import LocalRuntime
from recsys_spark.blocks.spark import SparkRuntime
from recsys_spark.blocks.table import Table
from recsys_spark.config import loading
from recsys_spark.methods.registry import METHOD_NAMES, method_named
from recsys_spark.pipeline import training
from tests.data.test_ratings import used
from tests.helpers import arrow, assert_same_lists, changed, fold_in, lists, predict, similar, trained
from tests.lists import test_contract as contract
from tests.lists.test_contract import ASKED, ITEMS, ODD_PAIRS, RATINGS, RULED, SEEN

TINY = {"model": {"rank": 8, "sweeps": 2}, "interest.sweeps": 1}


class SparkRuntimeForArrow(SparkRuntime):
    """Takes the Arrow tables that the helpers make."""

    def deal(self, source, task):
        if isinstance(source, pa.Table):
            source = as_frame(
                self.spark,
                Table.held({n: source[n].combine_chunks() for n in source.column_names}, _plain(source.schema)),
            )
        return super().deal(source, task)


def _plain(schema):
    return pa.schema(
        [(field.name, pa.string() if pa.types.is_large_string(field.type) else field.type) for field in schema]
    )


def needs_of_all(model):
    for name in METHOD_NAMES:
        yield from method_named(name).needs(model)


@pytest.fixture(scope="module", params=[False, True], ids=["ratings", "clicks"])
def models(spark, request):
    """The same fit on Spark and in one process."""
    ratings, on_spark = arrow(RATINGS.drop(columns=["rating"] * request.param)), SparkRuntimeForArrow(spark, 3)
    yield [
        trained(training.read(runtime, ratings, arrow(ITEMS), loading.resolve(TINY)), needs_of_all)
        for runtime in (on_spark, LocalRuntime(3))
    ]
    on_spark.close()


@pytest.mark.parametrize("method", METHOD_NAMES)
def test_lists_are_full_unseen_and_explained(models, method):
    settings = {"recommend.method": method, "recommend.because": True}
    table, expected = (lists(changed(model, settings), ASKED) for model in models)
    contract.assert_one_full_list_each(table)
    contract.assert_reasons_are_own_items(table)
    pd.testing.assert_frame_equal(table, expected, atol=1e-5)


@pytest.mark.parametrize("method", METHOD_NAMES)
def test_rules_hold(models, method):
    on_spark, local = (changed(model, RULED | {"recommend.method": method}) for model in models)
    exclusions = lists(local, [1, 2, 999])[["user_id", "item_id"]]
    table, expected = (lists(model, [*SEEN, 999], exclusions=exclusions) for model in (on_spark, local))
    contract.assert_rules_hold(table, similar(local), exclusions)
    assert_same_lists(table, expected, atol=1e-5)


@pytest.mark.parametrize("method", [name for name in METHOD_NAMES if name == "auto" or method_named(name).predicts])
def test_everything_is_predicted(models, method):
    """The other methods leave predictions to the main model, as `auto` does."""
    table, expected = (predict(changed(model, {"recommend.method": method}), ODD_PAIRS) for model in models)
    contract.assert_all_odd_pairs_are_predicted(table)
    pd.testing.assert_frame_equal(table, expected, atol=1e-5)


def test_neighbours_are_the_same(models):
    pd.testing.assert_frame_equal(*(similar(changed(model, RULED)) for model in models), atol=1e-5)


def test_a_fold_in_gives_the_same(models):
    later = RATINGS[::50].assign(rating=1.0, timestamp=RATINGS.timestamp.max() + 1)
    new = pd.concat([later, RATINGS[RATINGS.user_id == 5].assign(user_id=999)])
    on_spark, local = (fold_in(model, new.drop(columns=["rating"] * model.data.stats.implicit)) for model in models)
    assert used(on_spark) == used(local) != used(models[1])
    assert on_spark.data.stats == local.data.stats
    assert_same_lists(lists(on_spark), lists(local), atol=1e-5)
