import datetime

import numpy as np
import pyarrow as pa
import pytest

from recsys_spark import InputError
from recsys_spark.config.settings import Content
from recsys_spark.data.content import features

WORDS = ["red", "green", "blue", "grey"]
COLUMNS = {
    "number": [None if n == 3 else 1990 + n for n in range(24)],
    "category": [WORDS[n % 3] for n in range(24)],
    "list": [f"{WORDS[n % 3]}|{WORDS[n % 4]}" for n in range(24)],
    "text": [f"A {WORDS[n % 4]} tale, number {n}" for n in range(24)],
    "vector": [None if n == 5 else [n / 2, 1.0, -n * 1.0] for n in range(24)],
}


def matrix(column, **settings):
    return features(pa.table({"c": column}), len(column), Content(**settings)).matrix.toarray()


@pytest.mark.parametrize(
    ("kind", "column"),
    [
        *COLUMNS.items(),
        ("list", [[WORDS[n % 3], None] for n in range(24)]),
        ("number", [datetime.date(2000 + n, 1, 1) for n in range(24)]),
        ("category", [n % 2 == 0 for n in range(24)]),
    ],
)
def test_each_kind_of_column_is_recognised(kind, column):
    found = features(pa.table({"c": column}), 24, Content())
    assert found.kinds == {"c": kind}
    assert found.matrix.shape[1] > 1
    assert np.isfinite(found.matrix.data).all()


def test_a_list_gives_one_indicator_for_each_shared_value():
    expected = [[1, 1], [0, 1], [1, 0], [0, 0], [0, 0]]
    assert matrix(["Drama|Comedy", " drama ", "Comedy | Western", "", None]).tolist() == expected


def test_numbers_read_alike_as_text_and_in_any_unit():
    years = COLUMNS["number"]
    np.testing.assert_array_equal(matrix(years), matrix([year and str(year) for year in years]))
    np.testing.assert_array_equal(matrix(years), matrix([year and year * 1e9 for year in years]))
    assert not matrix(years)[3].any()


@pytest.mark.parametrize(
    "column", [[f"https://shop.example/p/{n}" for n in range(24)], [None] * 24, [{"a": 1}] * 24, [7] * 24]
)
def test_a_column_that_says_nothing_gives_no_features(column):
    assert matrix(column).shape == (24, 0)


def test_settings_override_and_bound_the_features():
    assert matrix([0.9, 0.0, None], columns={"c": "raw"}).tolist() == [[np.float32(0.9)], [0], [0]]
    assert matrix(COLUMNS["category"], columns={"c": "ignore"}).shape[1] == 0
    assert matrix(COLUMNS["list"], max_features=2).shape[1] == 2
    with pytest.raises(InputError, match="names 'd'"):
        matrix([1, 2], columns={"d": "raw"})
    with pytest.raises(InputError, match="differ in length"):
        matrix([[1.0], [1.0, 2.0]])
