from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recsys_spark.blocks.planning import ROWS_PER_BLOCK, blocks_for, runtime_for
from recsys_spark.config import loading
from recsys_spark.io.size import Size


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
