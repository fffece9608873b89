from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recsys_spark import InputError
from recsys_spark.blocks import memory
from recsys_spark.blocks.planning import ROWS_PER_BLOCK, blocks_for, runtime_for
from recsys_spark.blocks.spark import SparkRuntime
from recsys_spark.config import loading
from recsys_spark.io.size import Size, size_of


@given(st.integers(1, 10**10), st.floats(1, 1000), st.integers(1, 512))
def test_no_task_gets_too_many_ratings_or_vectors(rows, per_user, rank):
    users = int(rows / per_user)
    blocks = blocks_for(Size(rows, users), rank)
    assert rows / blocks <= ROWS_PER_BLOCK
    assert users / blocks * 4 * rank <= 32 << 20
    assert blocks == 1 or blocks % 2 == 0


def test_few_ratings_stay_out_of_the_driver_if_their_users_vectors_are_large(spark):
    size = Size(1_500_000, 1_200_000)
    assert runtime_for(spark, size, loading.resolve({})).name == "memory"
    assert runtime_for(spark, size, loading.resolve({"model.rank": 256})).name == "shuffle"


@pytest.mark.parametrize("size", [Size(1000, 100), Size(3_000_000, 50_000), Size(10**9, 10**7)])
def test_blocks_do_not_depend_on_cores(size, monkeypatch):
    def planned(cores):
        monkeypatch.setattr("os.cpu_count", lambda: cores)
        monkeypatch.setattr("os.sched_getaffinity", lambda _: range(cores), raising=False)
        spark = SimpleNamespace(sparkContext=SimpleNamespace(defaultParallelism=cores, master=f"local[{cores}]"))
        runtime = runtime_for(spark, size, loading.resolve({}))
        return runtime.name, runtime.blocks

    assert planned(1) == planned(7) == planned(500)


def test_the_plan_counts_the_bytes_of_ids(spark):
    size = size_of(
        spark.range(100).selectExpr("lpad(id, 1000, 'u') user_id", "lpad(id % 2, 10, 'i') item_id"), ratings=True
    )
    assert (size.items, size.id_bytes, size.item_id_bytes) == (2, 101_000, 20)
    assert runtime_for(spark, Size(318_000, 10_000, 5000, 318_000_000), loading.resolve({})).name == "shuffle"


@pytest.mark.parametrize(
    ("size", "message"),
    [(Size(10**7, 10, 6_000_000), "limit is 5,000,000"), (Size(10**6, 10, 10**6, 10**9, 10**9), "shorter ids")],
)
def test_a_catalogue_past_the_limit_is_refused_before_it_is_read(size, message):
    with pytest.raises(InputError, match=message):
        runtime_for(None, size, loading.resolve({}))


def test_a_job_that_cannot_fit_is_refused_with_the_settings_that_it_needs(monkeypatch):
    def require_room(size, **given):
        conf = {"spark.master": "yarn"} | {f"spark.executor.{key}": value for key, value in given.items()}
        spark = SimpleNamespace(version="4.0.0", sparkContext=SimpleNamespace(getConf=lambda: conf))
        need = memory.MemoryNeed.of(size, loading.resolve({}), SparkRuntime(spark, 2), has_ratings=True)
        need.require_room(spark)

    monkeypatch.setattr(memory, "_memory_here", lambda: 8 << 30)
    require_room(Size(9_000_000, 70_000, 10_000))
    require_room(Size(9_000_000, 70_000, 1_500_000), memoryOverhead="8G")
    with pytest.raises(InputError, match=r"on an executor.*spark\.executor\.memoryOverhead=\d+m"):
        require_room(Size(9_000_000, 70_000, 1_500_000))
    with pytest.raises(InputError, match=r"on this machine, which has 8\.0.*spark\.driver\.memoryOverhead=\d+m"):
        require_room(Size(9_000_000, 70_000, 5_000_000), memoryOverhead="64g")
