import logging

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from recsys_spark import InputError, Recommender
from recsys_spark.io.local_tables import id_texts
from tests.helpers import SMALL_TEXTBOOK, assert_same_lists, fit, lists, movies, ordered

RATINGS, ITEMS = movies()


@pytest.fixture(scope="module")
def model(spark):
    ratings = RATINGS.astype({"user_id": "uint32", "item_id": "category", "rating": "float16"})
    ratings = ratings.assign(
        timestamp=pd.to_datetime(RATINGS.timestamp, unit="s").astype("datetime64[ns]"), nothing=None
    )
    return Recommender(SMALL_TEXTBOOK).fit(ratings.set_index("user_id"), pa.Table.from_pandas(ITEMS))


def test_pandas_arrow_and_lists_serve_as_tables(model):
    found = model.recommend([1, np.int64(2)], blocked_items=[5, 6], exclusions=[(1, 7)])
    rules = {"blocked_items": {"item_id": [5, 6]}, "exclusions": {"user_id": [1], "item_id": [7]}}
    assert_same_lists(ordered(found.toPandas()), lists(fit(RATINGS, SMALL_TEXTBOOK, ITEMS), [1, 2], **rules))
    assert model.predict([(1, 5), (2, 6)]).count() == 2
    assert model.recommend([]).count() == 0


def test_what_is_no_table_is_named(model):
    with pytest.raises(InputError, match="Spark, pandas or Arrow"):
        Recommender().fit("ratings.parquet")
    with pytest.raises(InputError, match="'user_id' mixes types"):
        model.recommend(pd.DataFrame({"user_id": [1, "a"]}))
    with pytest.raises(InputError, match="list of pairs"):
        model.predict([1, 2, 3])
    assert id_texts([7, 7.0, "007", 2**70], "ids").to_pylist() == ["7", "7", "007", str(2**70)]


def test_a_wrong_column_in_a_filter_logs_no_trace(model, monkeypatch):
    logged = []
    monkeypatch.setattr(logging.Logger, "callHandlers", lambda logger, record: logged.append(record))
    with pytest.raises(InputError, match="have: item_id"):
        model.recommend(settings={"rules.item_filter": "yeer > 5"})
    with pytest.raises(InputError, match="no column 'yeer'"):
        Recommender({"input.filter": "yeer > 5"}).fit(RATINGS)
    assert [record for record in logged if record.levelno >= logging.WARNING] == []
