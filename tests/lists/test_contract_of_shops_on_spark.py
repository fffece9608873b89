"""On Spark, the shop features keep their contract and give what they give in one process."""

import pandas as pd
import pytest

from recsys_spark.blocks.local import LocalRuntime
from recsys_spark.config import loading
from recsys_spark.pipeline import training
from tests.helpers import arrow, trained
from tests.lists.test_contract_of_shops import CHECKS, EVENTS, ITEMS, SHOP, check_tables
from tests.lists.test_contract_on_spark import TINY, SparkRuntimeForArrow


@pytest.fixture(scope="module")
def models(spark):
    on_spark, settings = SparkRuntimeForArrow(spark, 2), loading.resolve(TINY | SHOP)
    yield [
        trained(training.read(runtime, arrow(EVENTS), arrow(ITEMS), settings))
        for runtime in (on_spark, LocalRuntime(2))
    ]
    on_spark.close()


@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.__name__)
def test_lists(models, check):
    pd.testing.assert_frame_equal(*map(check, models), atol=1e-5)


def test_neighbours_rules_and_audiences(models):
    for table, expected in zip(*map(check_tables, models), strict=True):
        pd.testing.assert_frame_equal(table, expected, atol=1e-5)
