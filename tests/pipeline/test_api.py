import gc

import pytest
from chispa import assert_approx_df_equality, assert_df_equality

from recsys_spark import InputError, Recommender, RecommenderModel
from recsys_spark.blocks import planning
from recsys_spark.blocks.caching import wait_until_freed
from tests.helpers import SMALL_TEXTBOOK, assert_same_lists, movies, ordered

RATINGS, ITEMS = movies()
ON_SPARK = SMALL_TEXTBOOK | {"model.sweeps": 1, "engine.blocks": 2}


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
        answer = model.predict(pairs)
        assert_approx_df_equality(answer.orderBy("user_id"), expected, 1e-6)
        assert model._answers[answer].blocks.runtime.name != "memory"
        assert model.fitted.users.runtime.name == "memory"


def lists_of(model):
    return ordered(model.recommend().toPandas())


def test_settings_for_one_call_leave_the_model_as_it_was(model):
    components, settings, expected = dict(model.fitted.components), model.settings, lists_of(model)
    other = model.recommend(n=2, settings={"recommend.method": "user_based", "user_based.neighbors": 3})
    assert "user_based" in set(other.toPandas().source)
    assert model.fitted.components.keys() == components.keys()
    assert all(model.fitted.components[name] is component for name, component in components.items())
    assert model.settings == settings
    assert lists_of(model).equals(expected)


def test_a_folded_model_and_its_parent_are_closed_apart(spark):
    newcomer = spark.createDataFrame(RATINGS[RATINGS.user_id == 5].assign(user_id=999))
    parent = Recommender(ON_SPARK).fit(spark.createDataFrame(RATINGS))
    of_parent = lists_of(parent)
    with parent.fold_in(newcomer) as folded:
        of_folded = lists_of(folded)
    assert 999 in set(of_folded.user_id) - set(of_parent.user_id)
    assert_same_lists(lists_of(parent), of_parent)

    with parent.fold_in(newcomer) as folded:
        parent.close()
        assert_same_lists(lists_of(folded), of_folded)
    with pytest.raises(InputError, match="has been closed"):
        parent.recommend()


def cached(spark):
    gc.collect()
    wait_until_freed()
    return {int(number) for number in spark.sparkContext._jsc.getPersistentRDDs()}


def test_dropped_answers_and_models_free_what_spark_cached(spark):
    before = cached(spark)
    model = Recommender(ON_SPARK).fit(spark.createDataFrame(RATINGS))
    of_model = cached(spark) - before
    assert of_model

    answer = model.predict(spark.createDataFrame(RATINGS[:20]))
    assert answer.count() == 20
    assert cached(spark) - before > of_model
    del answer
    assert cached(spark) - before == of_model

    for _ in range(3):
        assert model.item_factors.count() == len(ITEMS)
    assert cached(spark) - before == of_model
    assert not model._answers

    del model
    assert not cached(spark) - before


def test_closing_frees_the_cache_although_an_answer_is_still_held(spark):
    before = cached(spark)
    with Recommender(ON_SPARK).fit(spark.createDataFrame(RATINGS)) as model:
        answer = model.predict(spark.createDataFrame(RATINGS[:20]))
        assert answer.count() == 20
    assert not cached(spark) - before


def rows_known_to(model):
    return sum(row["count"] for row in model.item_stats.collect())


@pytest.mark.parametrize("exchange", ["memory", "shuffle"])
def test_a_file_that_was_replaced_between_two_fits_gives_the_new_rows(spark, tmp_path, exchange):
    recommender, file = Recommender(ON_SPARK | {"engine.exchange": exchange}), tmp_path / "ratings.parquet"
    RATINGS.to_parquet(file)
    with recommender.fit(spark.read.parquet(str(file))) as first:
        RATINGS[:1000].to_parquet(file)
        with recommender.fit(spark.read.parquet(str(file))) as second:
            assert (rows_known_to(first), rows_known_to(second)) == (len(RATINGS), 1000)


@pytest.mark.parametrize("exchange", ["memory", "shuffle"])
def test_files_that_sparks_scan_passes_over_are_not_read(spark, tmp_path, exchange):
    (tmp_path / "_temporary").mkdir()
    RATINGS[:1000].to_parquet(tmp_path / "part.parquet")
    for name in ("_draft.parquet", ".draft.parquet", "_temporary/part.parquet", "part.parquet._COPYING_", "_metadata"):
        RATINGS[1000:].to_parquet(tmp_path / name)
    ratings = spark.read.schema(spark.read.parquet(str(tmp_path / "part.parquet")).schema).parquet(str(tmp_path))
    with Recommender(ON_SPARK | {"engine.exchange": exchange}).fit(ratings) as model:
        assert rows_known_to(model) == ratings.count() == 1000
