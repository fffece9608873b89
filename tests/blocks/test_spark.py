"""The engines that need Spark give what the driver's own engine gives."""

import numpy as np
import pytest
from recsys_spark.engine import shuffle
from recsys_spark.engine.base import keep, report, send
from recsys_spark.engine.files import FileEngine
from recsys_spark.engine.memory import collect_table
from recsys_spark.engine.shuffle import ShuffleEngine
from scipy import sparse
from threadpoolctl import threadpool_info

from recsys_spark import Recommender
from recsys_spark.io.storage import Folder
from tests.helpers import SMALL_TEXTBOOK, assert_same_lists, fit, lists, movies, ordered

RATINGS, _ = movies()


def start(name, spark, folder):
    return (FileEngine if name == "files" else ShuffleEngine)(spark, 3, Folder.at(str(folder), spark))


@pytest.mark.parametrize("exchange", ["files", "shuffle"])
def test_the_same_model_as_in_the_driver(spark, tmp_path, exchange):
    settings = SMALL_TEXTBOOK | {"model.sweeps": 2, "engine.row_cap": 60}
    engine = {"engine": {"blocks": 3, "exchange": exchange, "scratch": str(tmp_path)}}
    with Recommender(settings | engine).fit(spark.createDataFrame(RATINGS).repartition(17)) as model:
        table = ordered(model.recommend().toPandas())
    assert_same_lists(table, lists(fit(RATINGS, settings)))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["files", "shuffle"])
def test_cells_arrive_whole_and_in_order_with_one_blas_thread(spark, tmp_path, name):
    size = shuffle._PIECE_BYTES // 3  # as float64, several pieces

    def write(block):
        yield send(
            "mail", 2, {"big": np.arange(size) + block * 1.0, "matrix": sparse.identity(block + 1, format="csr")}
        )

    def read(block, mail):
        threads = max(pool["num_threads"] for pool in threadpool_info())
        yield report(threads=threads, sums=np.array([cell["big"].sum() + cell["matrix"].sum() for cell in mail]))

    engine = start(name, spark, tmp_path / "odd [name] *")
    reports = list(engine.run(read, mail=engine.run(write).mail("mail")).reports())
    assert [list(cell["sums"]) for cell in reports] == [
        [],
        [],
        [size * (size - 1) / 2 + b * size + b + 1 for b in range(3)],
    ]
    assert {cell["threads"] for cell in reports} == {1}


def test_a_sweep_does_not_shuffle_the_ratings(spark, tmp_path, monkeypatch):
    plans, plan = [], ShuffleEngine.plan

    def recording(engine, task, inputs):
        query = plan(engine, task, inputs)
        if "others" in inputs:
            plans.append(query._jdf.queryExecution().executedPlan().initialPlan())
        return query

    def paths(node, above=()):
        children = [node.children().apply(n) for n in range(node.children().size())]
        here = (*above, node.nodeName())
        return [path for child in children for path in paths(child, here)] or [here]

    monkeypatch.setattr(ShuffleEngine, "plan", recording)
    engine = {"engine": {"blocks": 3, "exchange": "shuffle", "scratch": str(tmp_path)}}
    Recommender(SMALL_TEXTBOOK | {"model.sweeps": 1} | engine).fit(spark.createDataFrame(RATINGS)).close()

    for half_sweep, held in zip(plans, [2, 3], strict=True):  # the ratings and each side's state, once it has one
        cached = [path for path in paths(half_sweep) if "In-memory" in path[-1] or "InMemory" in path[-1]]
        assert len(cached) == held
        assert all(any("Exchange" in node for node in path) != (path in cached) for path in paths(half_sweep))


@pytest.mark.parametrize("name", ["files", "shuffle"])
def test_a_second_engine_passes_over_finished_steps(spark, tmp_path, name):
    def broken(block):
        raise AssertionError("this step was finished")

    start(name, spark, tmp_path).run(lambda block: [keep("number", {"value": block})])
    engine = start(name, spark, tmp_path)
    step = engine.run(lambda _, number: [report(**number)], number=engine.run(broken).kept("number"))
    assert step.sums() == {"value": 3}


def test_a_table_reaches_the_driver_whatever_its_column_names(spark):
    assert collect_table(spark.createDataFrame([(1, "a")], ["x.y", "`"])).to_pylist() == [{"x.y": 1, "`": "a"}]
