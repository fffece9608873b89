"""Tables that can be worked out on paper.

Each item gets one rating from all who rate it, so the textbook model has nothing left to learn, and predicts the
item's mean. The items' vectors are given. Less their mean, they are (0.7, −0.6), (0.5, 0), (−0.3, 0.4) and
(−0.9, 0.2), whose lengths are √0.85, 0.5, 0.5 and √0.85.
"""

import pytest
from chispa import assert_approx_df_equality, assert_df_equality

from recsys_spark import Recommender
from tests.helpers import SMALL_TEXTBOOK

RATERS = {("a", 5.0): [1, 2, 3], ("b", 4.0): [1, 4], ("c", 2.0): [2, 4], ("d", 1.0): [3]}
VECTORS = [("a", [1.0, 0.0]), ("b", [0.8, 0.6]), ("c", [0.0, 1.0]), ("d", [-0.6, 0.8])]
SETTINGS = SMALL_TEXTBOOK | {"model.sweeps": 3, "neighbors.vectors": "content", "neighbors.metric": "cosine"}


@pytest.fixture(scope="module", params=[{}, {"engine.blocks": 3}], ids=["in process", "3 blocks"])
def model(spark, request):
    rows = [(user, item, rating) for (item, rating), users in RATERS.items() for user in users]
    ratings = spark.createDataFrame(rows, "user_id int, item_id string, rating double")
    items = spark.createDataFrame(VECTORS, "item_id string, place array<double>")
    with Recommender(SETTINGS | request.param).fit(ratings, items) as model:
        yield model


def assert_table(found, schema, rows):
    expected = found.sparkSession.createDataFrame(rows, schema)
    assert_approx_df_equality(found.orderBy(found.columns[:2]), expected, 1e-4, ignore_nullable=True)


def test_item_stats(spark, model):
    rows = [("a", 3, 5.0), ("b", 2, 4.0), ("c", 2, 2.0), ("d", 1, 1.0)]
    expected = spark.createDataFrame(rows, "item_id string, count long, mean_rating double")
    assert_df_equality(model.item_stats, expected, ignore_row_order=True, ignore_nullable=True)


def test_recommendations(spark, model):
    assert_table(
        model.recommend(spark.createDataFrame([(1,), (2,), (3,), (4,), (9,)], "user_id int"), n=2),
        "user_id int, rank int, item_id string, score double, predicted_rating double, source string",
        [
            (1, 1, "c", 2.0, 2.0, "collaborative"),
            (1, 2, "d", 1.0, 1.0, "collaborative"),
            (2, 1, "b", 4.0, 4.0, "collaborative"),
            (2, 2, "d", 1.0, 1.0, "collaborative"),
            (3, 1, "b", 4.0, 4.0, "collaborative"),
            (3, 2, "c", 2.0, 2.0, "collaborative"),
            (4, 1, "a", 5.0, 5.0, "collaborative"),
            (4, 2, "d", 1.0, 1.0, "collaborative"),
            (9, 1, "a", 5.0, 5.0, "item_mean"),
            (9, 2, "b", 4.0, 4.0, "item_mean"),
        ],
    )


def test_predictions(spark, model):
    pairs = [(1, "c"), (1, "c"), (1, "z"), (4, "a"), (9, "b"), (9, "z")]
    assert_table(
        model.predict(spark.createDataFrame(pairs, "user_id int, item_id string")),
        "user_id int, item_id string, prediction double, source string",
        [
            (1, "c", 2.0, "collaborative"),
            (1, "z", 28 / 8, "user_mean"),
            (4, "a", 5.0, "collaborative"),
            (9, "b", 4.0, "item_mean"),
            (9, "z", 28 / 8, "global_mean"),
        ],
    )


def test_item_neighbors(model):
    assert_table(
        model.neighbors(n=2),
        "item_id string, rank int, neighbor_id string, distance double",
        [
            ("a", 1, "b", 1 - 0.7 / 0.85**0.5),
            ("a", 2, "d", 1 + 0.75 / 0.85),
            ("b", 1, "a", 1 - 0.7 / 0.85**0.5),
            ("b", 2, "c", 1 + 0.6),
            ("c", 1, "d", 1 - 0.7 / 0.85**0.5),
            ("c", 2, "b", 1 + 0.6),
            ("d", 1, "c", 1 - 0.7 / 0.85**0.5),
            ("d", 2, "a", 1 + 0.75 / 0.85),
        ],
    )
