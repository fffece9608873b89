"""Measuring a table, and bringing it to the driver."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from recsys_spark import InputError
from recsys_spark.errors import explained
from recsys_spark.io.collecting import collect_table
from recsys_spark.io.size import size_of


def write(folder, *tables, **options):
    folder.mkdir(parents=True)
    for number, table in enumerate(tables):
        pq.write_table(pa.table(table), folder / f"{number}.parquet", **options)
    return str(folder)


def test_a_table_reaches_the_driver_whatever_its_column_names(spark):
    assert collect_table(spark.createDataFrame([(1, "a")], ["x.y", "`"])).to_pylist() == [{"x.y": 1, "`": "a"}]


def test_a_damaged_page_is_refused(spark, tmp_path):
    spark.range(5000, numPartitions=1).write.option("compression", "none").parquet(str(tmp_path / "ratings"))
    frame, (file,) = spark.read.parquet(str(tmp_path / "ratings")), tmp_path.glob("ratings/*.parquet")
    data = bytearray(file.read_bytes())
    data[2000] ^= 1
    file.write_bytes(data)
    with pytest.raises(InputError, match="it is damaged"), explained():
        collect_table(frame)


@pytest.mark.parametrize("kind", [pa.int64(), pa.string()])
@pytest.mark.parametrize("users", [7, 40_000])
def test_users_are_counted_to_within_a_tenth(spark, tmp_path, kind, users):
    table = {"user_id": pa.array([*range(users), None]).cast(kind)}
    frame = spark.read.parquet(write(tmp_path / "ratings", table, table, row_group_size=10_000))
    for source in (frame, frame.repartition(2)):
        assert size_of(source, ratings=True)[:2] == (2 * users + 2, pytest.approx(users, rel=0.1))


def test_a_file_that_has_gone_is_named(spark, tmp_path):
    frame = spark.read.parquet(write(tmp_path / "ratings", {"user_id": [1]}, {"user_id": [2]}))
    (tmp_path / "ratings" / "1.parquet").unlink()
    with pytest.raises(InputError, match=r"1\.parquet has been removed"), explained():
        size_of(frame, ratings=True)
