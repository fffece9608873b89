"""Item arrays and item tables that are larger than Spark's heaps."""

import mmap
from functools import partial

import numpy as np
import pytest

from recsys_spark import InputError
from recsys_spark.blocks import shipping
from recsys_spark.blocks.spark import SparkRuntime
from recsys_spark.data import items
from recsys_spark.io import collecting


def test_tasks_share_one_mapped_copy_of_large_arrays(spark, monkeypatch):
    def look(array, block):
        owner = array
        while isinstance(owner, np.ndarray):
            owner = owner.base
        array[0] += block  # which the other task must not see
        return array.sum(), isinstance(owner.obj, mmap.mmap), array.ctypes.data % 64

    monkeypatch.setattr(shipping, "_BROADCAST_BYTES", 300_000)
    array = np.arange(100_000)
    found = SparkRuntime(spark, 3).numbers().map(partial(look, array)).collect()
    assert found == [(array.sum() + block, True, 0) for block in range(3)]


def test_large_results_come_in_parts(spark, monkeypatch):
    monkeypatch.setattr(collecting, "BYTES_AT_ONCE", 1 << 20)
    found = SparkRuntime(spark, 2).numbers().map(lambda block: np.random.default_rng(block).random(400_000))
    np.testing.assert_array_equal(found.collect(bytes_each=3_200_000), found.collect())


def test_a_wide_item_table_comes_in_parts_and_a_long_one_is_refused(spark, monkeypatch):
    monkeypatch.setattr(collecting, "_FEW_ROWS", 10)
    monkeypatch.setattr(collecting, "BYTES_AT_ONCE", 500)
    monkeypatch.setattr(collecting, "_BYTES_IN_A_PARTITION", 1000)
    frame = spark.range(100).selectExpr("nullif(id, 0) as item_id", "array(id, id) as vector")
    assert sorted(row[0] for row in items.gather_rows(frame, "items")["vector"].to_pylist()) == list(range(100))
    monkeypatch.setattr(items, "MOST_ITEMS", 99)
    with pytest.raises(InputError, match="more than 99 rows"):
        items.gather_rows(frame, "items")
