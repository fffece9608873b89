import pytest
from chispa import assert_approx_df_equality, assert_df_equality

from recsys_spark import InputError, Recommender, RecommenderModel
from recsys_spark.blocks import planning
from tests.helpers import movies

RATINGS, ITEMS = movies()


@pytest.fixture(scope="module")
def model(spark):
    ratings = spark.createDataFrame(RATINGS).selectExpr("int(user_id) as who", "string(item_id) as item_id", "rating")
    with Recommender({"columns.user": "who", "model": {"rank": 4}}).fit(ratings) as model:
        yield model


def test_ids_come_back_in_their_own_types(model):
    assert model.recommend(n=2).dtypes[:3] == [("user_id", "int"), ("rank", "int"), ("item_id", "string")]
    assert model.recommend(n=2).count() == 300
    assert model.neighbors(n=3).groupBy("item_id").count().select("count").distinct().collect()[0][0] == 3


def test_a_loaded_model_equals_the_saved_one(spark, model, tmp_path):
    model.save(tmp_path / "model")
    with RecommenderModel.load(spark, tmp_path / "model") as loaded:
        assert_df_equality(loaded.recommend(), model.recommend(), ignore_row_order=True)
        assert_df_equality(loaded.user_factors, model.user_factors, ignore_row_order=True)
        assert loaded.costs == model.costs
    with pytest.raises(InputError, match="not empty"):
        model.save(tmp_path)


def test_a_small_model_moves_to_the_cluster_for_a_large_request(spark, monkeypatch):
    pairs = spark.range(300).selectExpr("id as user_id", "id % 100 as item_id")
    with Recommender({"model.rank": 4}).fit(spark.createDataFrame(RATINGS)) as model:
        expected = model.predict(pairs).orderBy("user_id")
        monkeypatch.setattr(planning, "DRIVER_ROWS", 100)
        assert_approx_df_equality(model.predict(pairs).orderBy("user_id"), expected, 1e-6)
        assert model._model.data.engine.name != "memory"
