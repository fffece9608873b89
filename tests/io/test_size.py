"""Reading Parquet without Spark gives what Spark gives, or is left to Spark."""

from datetime import UTC, datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.sql import functions as sf
from recsys_spark.engine.memory import collect_table
from recsys_spark.engine.parquet import CHECKS_PAGES, PlainParquet

from recsys_spark import InputError
from recsys_spark.errors import explained
from recsys_spark.io.session import SESSION_SETTINGS, with_settings
from recsys_spark.io.size import Size, size_of

direct = pytest.mark.skipif(not CHECKS_PAGES, reason="with this PyArrow, Spark reads everything")
MOMENTS = [datetime(2024, 3, 31, 2, 30, tzinfo=UTC), None, datetime(1969, 1, 1, tzinfo=UTC)]
COLUMNS = {
    "user_id": pa.array([2**62 + 1, None, -3]),
    "small": pa.array([1, 2, None], pa.int8()),
    "a.b": pa.array(["é", "", None], pa.large_string()),
    "coded": pa.array(["x", "y", "x"]).dictionary_encode(),
    "rating": pa.array([0.1, None, 5], pa.float32()),
    "price": pa.array([Decimal("0.10"), None, Decimal("3.33")]),
    "millis": pa.array(MOMENTS, pa.timestamp("ms", "Europe/Berlin")),
    "naive": pa.array(MOMENTS, pa.timestamp("us")),
    "nanos": pa.array(MOMENTS, pa.timestamp("ns")),
    "day": pa.array([0, None, 20_000], pa.date32()),
    "vector": pa.array([[1.0, 2.0], [], None], pa.list_(pa.float32())),
    "row": pa.array([{"columns": [1], "values": [0.5]}, None, {"columns": [], "values": []}]),
}


def write(folder, *tables, **options):
    folder.mkdir(parents=True)
    for number, table in enumerate(tables):
        pq.write_table(pa.table(table), folder / f"{number}.parquet", **options)
    return str(folder)


def assert_read_alike(frame):
    by_arrow, by_spark = collect_table(frame), collect_table(frame.limit(1000))
    assert PlainParquet.behind(frame) and not PlainParquet.behind(frame.limit(1000))
    assert by_arrow.to_pylist() == by_spark.to_pylist()


@direct
def test_every_type_is_read_as_spark_reads_it(spark, tmp_path):
    with with_settings(spark, SESSION_SETTINGS):
        frame = spark.read.parquet(write(tmp_path / "odd é + 100%", COLUMNS, row_group_size=2))
        assert_read_alike(frame)
        as_double = [sf.col(name).cast("double").alias(f"{name}_2") for name in ("user_id", "small", "rating")]
        assert_read_alike(frame.select(sf.col("`a.b`").alias("item_id"), "user_id", *as_double))
        frame.coalesce(1).write.parquet(str(tmp_path / "by-spark"))  # its times are INT96
        assert_read_alike(spark.read.parquet(str(tmp_path / "by-spark")))


def test_anything_more_than_columns_of_like_files_is_left_to_spark(spark, tmp_path):
    table = {"user_id": [1, 2], "price": [Decimal("0.10"), None]}
    plain = spark.read.parquet(write(tmp_path / "plain" / "user_id=7", table))
    cached = spark.read.parquet(write(tmp_path / "cached", table)).cache()
    frames = {
        "filtered": plain.where("user_id > 1"),
        "computed": plain.select((sf.col("user_id") + 1).alias("user_id")),
        "cast to text": plain.select(sf.col("user_id").cast("string")),
        "rounded": plain.select(sf.col("price").cast("double")),
        "cached": cached,
        "from a folder's name": spark.read.parquet(str(tmp_path / "plain")),
        "with an option": spark.read.option("ignoreCorruptFiles", True).parquet(str(tmp_path / "plain" / "user_id=7")),
        "absent from a file": spark.read.option("mergeSchema", True).parquet(
            write(tmp_path / "ragged", table, {"user_id": [3]})
        ),
        "in another case": spark.read.schema("USER_ID long").parquet(str(tmp_path / "plain" / "user_id=7")),
        "unsigned": spark.read.parquet(write(tmp_path / "unsigned", {"user_id": pa.array([1], pa.uint64())})),
        "not from files": spark.range(3),
    }
    assert [name for name, frame in frames.items() if PlainParquet.behind(frame)] == []
    cached.unpersist()


@direct
@pytest.mark.parametrize("shares", [1, 3, 50])
def test_the_shares_hold_every_row_once(spark, tmp_path, shares):
    tables = [{"user_id": np.arange(*ends)} for ends in ((0, 70), (70, 70), (70, 71), (71, 100))]
    files = PlainParquet.behind(spark.read.parquet(write(tmp_path / "ratings", *tables, row_group_size=9)))
    read = [user for n in range(shares) for batch in files.share(n, shares).batches() for user in batch[0].to_pylist()]
    assert read == list(range(100))


@direct
def test_a_damaged_page_is_refused(spark, tmp_path):
    spark.range(5000, numPartitions=1).write.option("compression", "none").parquet(str(tmp_path / "ratings"))
    frame, (file,) = spark.read.parquet(str(tmp_path / "ratings")), tmp_path.glob("ratings/*.parquet")
    data = bytearray(file.read_bytes())
    data[2000] ^= 1
    file.write_bytes(data)
    with pytest.raises(InputError, match="it is damaged"):
        collect_table(frame)


@pytest.mark.parametrize("kind", [pa.int64(), pa.string()])
@pytest.mark.parametrize("users", [7, 40_000])
def test_users_are_counted_to_within_a_tenth(spark, tmp_path, kind, users):
    table = {"user_id": pa.array([*range(users), None]).cast(kind)}
    frame = spark.read.parquet(write(tmp_path / "ratings", table, table, row_group_size=10_000))
    for source in (frame, frame.repartition(2)):
        assert size_of(source, ratings=True) == Size(2 * users + 2, pytest.approx(users, rel=0.1))


def test_a_file_that_has_gone_is_named(spark, tmp_path):
    frame = spark.read.parquet(write(tmp_path / "ratings", {"user_id": [1]}, {"user_id": [2]}))
    (tmp_path / "ratings" / "1.parquet").unlink()
    with pytest.raises(InputError, match=r"1\.parquet has been removed"), explained():
        size_of(frame, ratings=True)
