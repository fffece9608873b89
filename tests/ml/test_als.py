import inspect
import runpy
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pyspark
import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml import recommendation as mllib
from pyspark.ml.evaluation import RegressionEvaluator
from pyspark.ml.feature import SQLTransformer
from pyspark.ml.tuning import CrossValidator, ParamGridBuilder

from recsys_spark import InputError
from recsys_spark.ml import ALS, ALSModel
from recsys_spark.ml import model as model_module
from tests.helpers import movies

RATINGS = movies()[0].rename(columns={"user_id": "user", "item_id": "item"}).astype({"user": "int32", "item": "int32"})


@pytest.fixture(scope="module")
def ratings(spark):
    return spark.createDataFrame(RATINGS).selectExpr("int(user)", "int(item)", "rating")


@pytest.fixture(scope="module")
def model(ratings):
    return ALS(rank=6).fit(ratings)


def vectors(frame):
    table = frame.toPandas().sort_values("id")
    return table.id.to_numpy(), np.stack(table.features)


def test_every_parameter_and_method_of_mllib_is_there(spark):
    for ours, theirs in ((ALS, mllib.ALS), (ALSModel, mllib.ALSModel)):
        public = {name for name, _ in inspect.getmembers(theirs) if name[0] != "_"}
        assert public - set(dir(ours)) == set()
    defaults = [{p.name: value for p, value in als.extractParamMap().items()} for als in (ALS(), mllib.ALS())]
    assert defaults[0] | {"seed": 0} == defaults[1] | {"seed": 0}


def test_transform_keeps_rows_columns_and_order(spark, model, monkeypatch):
    rows = [("a", 2, 5), ("b", 999, 5), ("c", 1, 3), ("d", 1, 3), ("e", None, 3), ("f", 1, 999)]
    frame = spark.createDataFrame(rows, "`a.note` string, user long, item int")
    (_, users), (_, items) = vectors(model.userFactors), vectors(model.itemFactors)
    expected = [users[1] @ items[4], np.nan, users[0] @ items[2], users[0] @ items[2], np.nan, np.nan]
    for broadcast_bytes in (1 << 20, 0):
        monkeypatch.setattr(model_module, "_BROADCAST_BYTES", broadcast_bytes)
        found = model.transform(frame)
        assert found.dtypes == [*frame.dtypes, ("prediction", "float")]
        found = found.collect()
        assert [tuple(row)[:3] for row in found] == rows
        np.testing.assert_allclose([row.prediction for row in found], expected, rtol=1e-5)
    assert model.transform(frame, {model.coldStartStrategy: "drop"}).count() == 3


def test_lists_are_the_highest_products_in_mllibs_schemas(spark, ratings):
    model = ALS(rank=4, maxIter=1, regParam=0.1, numUserBlocks=2, finalStorageLevel="MEMORY_ONLY").fit(ratings)
    (user_ids, users), (item_ids, items) = vectors(model.userFactors), vectors(model.itemFactors)
    assert (
        model.userFactors.dtypes == [("id", "int"), ("features", "array<float>")] and users.shape[1] == model.rank == 4
    )
    some = spark.createDataFrame([(3, 3), (3, 3), (999, 999)], "user int, item int")
    for frame, owner, listed, owners, scores in [
        (model.recommendForAllUsers(3), "user", "item", user_ids, users @ items.T),
        (model.recommendForAllItems(3), "item", "user", item_ids, items @ users.T),
        (model.recommendForUserSubset(some, 3), "user", "item", [3], users[2:3] @ items.T),
        (model.recommendForItemSubset(some, 3), "item", "user", [3], items[2:3] @ users.T),
    ]:
        assert frame.dtypes == [(owner, "int"), ("recommendations", f"array<struct<{listed}:int,rating:float>>")]
        rows = sorted(frame.collect())
        assert [row[0] for row in rows] == list(owners)
        found = [[entry.rating for entry in row[1]] for row in rows]
        np.testing.assert_allclose(found, -np.sort(-scores)[:, :3], rtol=1e-4)
        assert rows[0][1][0][0] == (item_ids if listed == "item" else user_ids)[scores[0].argmax()]


@pytest.mark.parametrize("implicit", [False, True])
def test_reg_param_and_alpha_mean_what_they_do_in_mllib(ratings, implicit):
    """Each user's vector solves MLlib's normal equations, and so, once training has settled, does each item's."""
    model = ALS(rank=3, regParam=0.2, alpha=3.0, implicitPrefs=implicit, maxIter=150).fit(ratings)
    (_, users), (_, items) = vectors(model.userFactors), vectors(model.itemFactors)
    table = RATINGS.pivot(index="user", columns="item", values="rating").fillna(0).to_numpy()
    for rows, own, others in ((table, users, items), (table.T, items, users)):
        for row, vector in zip(rows[:20], own, strict=False):
            weights, target = (1 + 3.0 * row, row > 0) if implicit else (row > 0, row)
            system = others.T * weights @ others + 0.2 * np.count_nonzero(row) * np.eye(3)
            np.testing.assert_allclose(vector, np.linalg.solve(system, others.T * weights @ target), atol=0.02)


def test_ids_of_any_type_come_back_as_they_were(spark, tmp_path):
    rows = [
        (bytes([255, u]), date(2020, 1, 1) + timedelta(i), r)
        for u, i, r in RATINGS[["user", "item", "rating"]][:300].itertuples(index=False)
    ]
    frame = spark.createDataFrame(rows, "user binary, item date, rating double")
    ALS(regParam=0.1, maxIter=2).fit(frame).save(str(tmp_path / "model"))
    model = ALSModel.load(str(tmp_path / "model"))
    assert not model.transform(frame).where("isnan(prediction)").count()
    (row,) = model.recommendForUserSubset(frame.limit(1), 1).collect()
    assert row.user == rows[0][0] and row.recommendations[0].item in {item for _, item, _ in rows}


def test_pipelines_are_cross_validated_saved_and_loaded(ratings, tmp_path):
    als = ALS(rank=3, maxIter=3, coldStartStrategy="drop")
    pipeline = Pipeline(stages=[SQLTransformer(statement="SELECT * FROM __THIS__"), als])
    grid = ParamGridBuilder().addGrid(als.regParam, [5.0, 0.1]).build()
    evaluator = RegressionEvaluator(labelCol="rating")
    chosen = CrossValidator(estimator=pipeline, estimatorParamMaps=grid, evaluator=evaluator, numFolds=2).fit(ratings)
    assert chosen.avgMetrics[1] < 1.5 < chosen.avgMetrics[0]
    chosen.bestModel.write().overwrite().save(str(tmp_path / "model"))
    loaded = PipelineModel.load(str(tmp_path / "model"))
    assert loaded.transform(ratings).collect() == chosen.transform(ratings).collect()
    assert loaded.stages[1].getColdStartStrategy() == "drop"
    als.save(str(tmp_path / "als"))
    again = ALS.load(str(tmp_path / "als"))
    assert (again.uid, again.getRank(), again.isSet("regParam")) == (als.uid, 3, False)


@pytest.mark.parametrize(
    "parameters",
    [{"nonnegative": True}, {"regParam": 0.0}, {"maxIter": 0}, {"coldStartStrategy": "zero"}, {"userCol": "who"}],
    ids=str,
)
def test_what_cannot_be_honoured_is_refused_by_its_name(ratings, parameters):
    with pytest.raises(InputError, match=next(iter(parameters))):
        ALS(**parameters).fit(ratings)


def test_what_is_no_spark_frame_or_no_estimator_is_named(spark, tmp_path):
    with pytest.raises(InputError, match="takes a Spark DataFrame"):
        ALS().fit([(1, 2, 3.0)])
    ALS(maxIter=1).fit(spark.createDataFrame([(1, 2, 3.0), (2, 2, 1.0)], "user int, item int, rating double")).save(
        path := str(tmp_path / "model")
    )
    with pytest.raises(InputError, match=r"ALSModel\.load"):
        ALS.load(path)


@pytest.mark.slow
def test_sparks_own_example_runs_with_only_its_import_changed(spark, tmp_path, monkeypatch, capsys):
    home = Path(pyspark.__file__).parent
    example = (home / "examples/src/main/python/ml/als_example.py").read_text(encoding="utf-8")
    (script := tmp_path / "example.py").write_text(example.replace("pyspark.ml.recommendation", "recsys_spark.ml"))
    # The session is shared, so it has to outlive the example, and cannot be started in the example's folder.
    read_text = type(spark.read).text
    monkeypatch.setattr(type(spark.read), "text", lambda reader, path: read_text(reader, str(home / path)))
    monkeypatch.setattr(type(spark), "stop", lambda session: None)
    assert isinstance(runpy.run_path(str(script), run_name="__main__")["model"], ALSModel)
    printed = capsys.readouterr().out
    assert "Root-mean-square error" in printed and printed.count("recommendations") == 4
