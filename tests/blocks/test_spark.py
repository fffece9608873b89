"""Blocks on Spark give what blocks in the driver give."""

import sys
from contextlib import contextmanager
from dataclasses import astuple
from types import SimpleNamespace
from uuid import uuid4

import numpy as np
import pyarrow as pa
import pytest
from pyspark import TaskContext, cloudpickle
from pyspark.errors import PySparkException
from scipy import sparse
from threadpoolctl import threadpool_info

from recsys_spark import InputError, Recommender
from recsys_spark.blocks import base, wire
from recsys_spark.blocks.frames import as_frame
from recsys_spark.blocks.local import LocalRuntime
from recsys_spark.blocks.spark import SparkRuntime
from recsys_spark.blocks.table import Table
from recsys_spark.components.implicit_als import ImplicitSums
from recsys_spark.io.storage import Folder, is_connect
from tests.helpers import SMALL_TEXTBOOK, assert_same_lists, fit, lists, movies, ordered, published, sets

RATINGS, _ = movies()
QUICK = SMALL_TEXTBOOK | {"model.sweeps": 2}
SIZE = wire.PIECE_BYTES // 3  # as float64, several pieces

cloudpickle.register_pickle_by_value(sys.modules[__name__])  # the workers need not find the tests


def noise(block):
    """Block 1 is empty."""
    return np.random.default_rng(block).random(0 if block == 1 else SIZE)


def filled(runtime):
    return runtime.numbers().map(noise)


def to_the_last_block(values):
    return [(2, values), (2, values[:5])] if len(values) else []


def kept(runtime):
    blocks, lengths = filled(runtime).keep(len)
    return lengths, blocks.collect(), blocks.map(np.sum).collect()


def zipped_twice(runtime):
    left = filled(runtime).persist().zip(runtime.numbers()).map(lambda both: both[0] + both[1])
    return left.zip(runtime.numbers().map(str).zip(filled(runtime).exchange(to_the_last_block))).collect()


def dealt(runtime, source):
    blocks, counts = runtime.deal(source, lambda rows: ([(2, rows["id"].to_pylist())], len(rows)))
    return sum(counts), blocks.map(lambda pieces: sorted(id for piece in pieces for id in piece)).collect()


PROGRAMS = {
    "map": lambda runtime: filled(runtime).map(np.negative).collect(),
    "zip": lambda runtime: filled(runtime).zip(runtime.numbers()).collect(),
    "nested zip": zipped_twice,
    "exchange": lambda runtime: filled(runtime).exchange(to_the_last_block).collect(),
    "keep": kept,
    "persist": lambda runtime: filled(runtime).persist().map(np.negative).persist().collect(),
    "first": lambda runtime: filled(runtime).first(),
    "first after an exchange": lambda runtime: filled(runtime).exchange(lambda values: [(0, values)]).first(),
    "first of an empty block": lambda runtime: filled(runtime).exchange(to_the_last_block).first(),
    "sum": lambda runtime: runtime.numbers().map(lambda block: noise(2 * block)).sum(),
}


@pytest.fixture
def runtime(spark):
    yield (runtime := SparkRuntime(spark, 3))
    runtime.close()


@contextmanager
def configured(spark, key, value):
    before = spark.conf.get(key)
    spark.conf.set(key, value)
    try:
        yield
    finally:
        spark.conf.set(key, before)


def lists_on(spark, engine):
    with Recommender(QUICK | {"engine": engine}).fit(spark.createDataFrame(RATINGS).repartition(17)) as model:
        return ordered(model.recommend().toPandas())


@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
def test_the_same_values_as_in_the_driver(runtime, program):
    np.testing.assert_equal(program(runtime), program(LocalRuntime(3)))


def test_a_table_is_dealt_as_in_the_driver(spark, runtime):
    source = spark.range(5, numPartitions=7)
    assert dealt(runtime, source) == dealt(LocalRuntime(3), source) == (5, [[], [], [0, 1, 2, 3, 4]])


@pytest.mark.parametrize("rows", [2, 1001], ids=["fewer rows than ranges", "uneven ranges"])
def test_a_sum_by_ranges_is_the_plain_sum(runtime, monkeypatch, rows):
    def numbers_and_arrays(block):
        return ImplicitSums(block + 1, 0, 7, noise(2 * block)[: 4 * rows].reshape(rows, 4), np.arange(5) * block)

    def added(runtime):
        return astuple(runtime.numbers().map(numbers_and_arrays).sum(bytes_each=32 * rows))

    expected = added(LocalRuntime(3))
    monkeypatch.setattr(base, "_COLLECTED_BYTES", 0)
    monkeypatch.setattr(base, "_RANGE_BYTES", 1)
    np.testing.assert_equal(added(runtime), expected)
    np.testing.assert_equal(added(LocalRuntime(3)), expected)


def test_values_arrive_whole_and_in_order_with_one_blas_thread(runtime):
    def write(block):
        yield 2, {"big": np.arange(SIZE) + block + 0.1, "matrix": sparse.identity(block + 1, format="csr")}

    def read(mail):
        threads = max(pool["num_threads"] for pool in threadpool_info())
        return threads, [(value["big"] - 0.1).round().sum() + value["matrix"].sum() for value in mail]

    sums = [SIZE * (SIZE - 1) / 2 + b * SIZE + b + 1 for b in range(3)]
    for each in (runtime, LocalRuntime(3)):
        assert each.numbers().exchange(write).map(read).collect() == [(1, []), (1, []), (1, sums)]


@pytest.mark.parametrize("blocks", [2, 7])
def test_each_block_gets_a_partition_of_its_own(spark, blocks):
    numbers = SparkRuntime(spark, blocks).numbers()
    for each in (numbers, numbers.exchange(lambda _: [])):
        assert each.map(lambda _: TaskContext.get().partitionId()).collect() == list(range(blocks))


@pytest.mark.parametrize(("blocks", "adaptive"), [(3, "true"), (1, "true"), (1, "false"), (3, "false")])
def test_the_same_model_as_in_the_driver(spark, tmp_path, blocks, adaptive):
    with configured(spark, "spark.sql.adaptive.enabled", adaptive):
        table = lists_on(spark, {"blocks": blocks, "exchange": "shuffle", "scratch": str(tmp_path)})
    assert_same_lists(table, lists(fit(RATINGS, QUICK)))
    assert not list(tmp_path.iterdir())


def test_a_sweep_is_at_most_one_job_and_shuffles_nothing(spark):
    context, ratings = spark.sparkContext, spark.createDataFrame(RATINGS)
    tracker, store = context.statusTracker(), context._jsc.sc().statusStore()

    def work_of(sweeps):
        context.setLocalProperty("spark.jobGroup.id", group := uuid4().hex)
        try:
            with Recommender(QUICK | {"model.sweeps": sweeps, "engine.blocks": 3}).fit(ratings) as model:
                assert len(model.costs) == sweeps
        finally:
            context.setLocalProperty("spark.jobGroup.id", None)
        context._jsc.sc().listenerBus().waitUntilEmpty()
        jobs = tracker.getJobIdsForGroup(group)
        stages = [store.lastStageAttempt(n) for n in {n for job in jobs for n in tracker.getJobInfo(job).stageIds}]
        return len(jobs), sum(stage.shuffleWriteRecords() + stage.shuffleReadRecords() for stage in stages)

    (few_jobs, few_shuffled), (more_jobs, more_shuffled) = work_of(3), work_of(6)
    assert 0 < more_jobs - few_jobs <= 3
    assert more_shuffled == few_shuffled > 0


def refuse(*_, **__):
    raise PySparkException("not supported on this platform")


@pytest.fixture
def no_cache(spark, monkeypatch):
    monkeypatch.setattr(type(spark.range(1)), "persist", refuse)


@pytest.mark.usefixtures("no_cache")
def test_a_session_that_refuses_to_cache_needs_a_scratch_folder(spark, tmp_path):
    with pytest.raises(InputError, match=r"refuses to cache\. Set engine\.scratch"):
        lists_on(spark, {"blocks": 2})
    assert_same_lists(lists_on(spark, {"blocks": 2, "scratch": str(tmp_path)}), lists(fit(RATINGS, QUICK)))


@pytest.mark.usefixtures("no_cache")
def test_blocks_pass_through_a_scratch_folder_with_an_odd_name(spark, tmp_path):
    runtime = SparkRuntime(spark, 3, lambda: Folder.at(str(tmp_path / "odd [name] *"), spark))
    np.testing.assert_equal(kept(runtime), kept(LocalRuntime(3)))


@pytest.mark.usefixtures("no_cache")
def test_a_command_runs_on_a_session_that_refuses_caching_and_settings(spark, cli, tmp_path, monkeypatch):
    RATINGS.to_parquet(tmp_path / "ratings.parquet")
    monkeypatch.setattr(type(spark.conf), "set", refuse)
    settings = QUICK | {"engine.blocks": 2, "engine.scratch": str(tmp_path / "scratch"), "output.report": False}
    cli("run", "--ratings", tmp_path / "ratings.parquet", "--output", tmp_path / "out", *sets(settings))
    assert_same_lists(published(tmp_path / "out", "recommendations"), lists(fit(RATINGS, QUICK)))
    assert not list((tmp_path / "scratch").iterdir())


def test_a_subclass_of_the_connect_session_is_recognised(spark, monkeypatch):
    name = "pyspark.sql.connect.session"
    try:
        __import__(name)
    except ImportError:  # this environment has no gRPC
        monkeypatch.setitem(sys.modules, name, SimpleNamespace(SparkSession=type("SparkSession", (), {})))

    class PlatformSession(sys.modules[name].SparkSession):
        def __init__(self):
            """It connects to nothing."""

        def __del__(self):
            pass

    assert is_connect(PlatformSession())
    assert not is_connect(spark)


def test_no_table_travels_in_a_tasks_message_or_query(spark, monkeypatch):
    values, frame_type = np.random.default_rng(0).random(500_000), type(spark.range(1))
    map_in_arrow, broadcast, functions, broadcasts = frame_type.mapInArrow, spark.sparkContext.broadcast, [], []

    def noting_function(frame, function, *arguments):
        functions.append(function)
        return map_in_arrow(frame, function, *arguments)

    def noting_broadcast(value):
        broadcasts.append(len(value))
        return broadcast(value)

    monkeypatch.setattr(frame_type, "mapInArrow", noting_function)
    monkeypatch.setattr(spark.sparkContext, "broadcast", noting_broadcast)
    frame = as_frame(spark, Table.held({"value": values}, pa.schema({"value": pa.float64()})))
    assert sum(broadcasts) >= values.nbytes
    assert 0 < sum(len(cloudpickle.dumps(function)) for function in functions) < 64 << 10
    spark.sparkContext._pickled_broadcast_vars.clear()  # pickling has noted them for the next query

    leaves = frame._jdf.queryExecution().analyzed().collectLeaves()
    assert [leaves.apply(number).nodeName() for number in range(leaves.size())] == ["Range"]
    assert tuple(frame.selectExpr("count(*)", "sum(value)").first()) == (len(values), pytest.approx(values.sum()))
