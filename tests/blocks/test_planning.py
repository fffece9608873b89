from hypothesis import given
from hypothesis import strategies as st

from recsys_spark.blocks.planning import ROWS_PER_BLOCK, blocks_for, plan
from recsys_spark.config import loading
from recsys_spark.io.size import Size


@given(st.integers(1, 10**10), st.floats(1, 1000), st.integers(1, 512), st.integers(1, 500))
def test_no_task_gets_too_many_ratings_or_vectors(rows, per_user, rank, cores):
    users = int(rows / per_user)
    blocks = blocks_for(Size(rows, users), rank, cores)
    assert rows / blocks <= ROWS_PER_BLOCK
    assert users / blocks * 4 * rank <= 32 << 20
    assert min(users, rows / blocks) * 4 * rank <= 256 << 20
    assert blocks < cores or blocks % cores == 0


def test_few_ratings_stay_out_of_the_driver_if_their_users_vectors_are_large(spark):
    size = Size(1_500_000, 1_200_000)
    assert plan(spark, size, loading.resolve({}))[0] == "memory"
    assert plan(spark, size, loading.resolve({"model.rank": 256}))[0] == "files"
