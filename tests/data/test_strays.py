"""One stray value or time affects only its own row."""

from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from recsys_spark import InputError
from recsys_spark.io.names import PROBLEM
from tests.data.test_unrated import column, evenly
from tests.helpers import prepared

NOW = 1_700_000_000
SECONDS = NOW + 1000 * np.arange(200)


def read_times(times):
    """In the order of the rows."""
    users = [f"{row:05}" for row in range(len(times))]
    model = prepared(pa.table({"user_id": users, "item_id": [1] * len(times), "timestamp": times}))
    return model.users.first().history.times


@pytest.mark.parametrize("stray", [-1, 0, 0.5, 2.5, 1e9])
def test_one_stray_does_not_turn_quantities_into_ratings(stray):
    with pytest.raises(InputError, match="look like counts"):
        prepared(column({1: 550, 2: 250, 3: 110, 4: 50, 5: 20, 6: 9, stray: 1}))


def test_one_huge_value_does_not_turn_ratings_into_counts():
    stats = prepared(column(evenly(0, 10, 4) | {5000: 1})).data.stats
    assert (stats.implicit, stats.high) == (False, 10)


@pytest.mark.parametrize("stray", [-1, 2])
def test_one_stray_does_not_turn_clicks_into_ratings(stray):
    data = prepared(column({1: 2000, stray: 1})).data
    assert (data.stats.implicit, data.account.rejected.rows) == (True, 1)


@pytest.mark.parametrize("rows", [1, 100, 199])
@pytest.mark.parametrize("ticks", [10**3, 10**6, 10**9])
@pytest.mark.parametrize("kind", [pa.int64(), pa.string()])
def test_mixed_units_are_read_row_by_row(rows, ticks, kind):
    mixed = np.r_[SECONDS[:rows] * ticks, SECONDS[rows:]]
    np.testing.assert_allclose(read_times(pa.array(mixed).cast(kind)), SECONDS, rtol=1e-12)


@pytest.mark.parametrize("kind", [pa.int64(), pa.timestamp("s"), pa.string()])
def test_the_year_9999_is_no_time_and_rescales_nothing(kind):
    times = pa.array([*SECONDS, 253_402_300_799])
    times = times if kind == pa.int64() else times.cast(pa.timestamp("s")).cast(kind)
    np.testing.assert_array_equal(read_times(times), [*SECONDS, np.nan])


def test_dates_among_milliseconds_are_not_rescaled():
    times = [*map(str, SECONDS * 1000), "1970-01-02"]
    np.testing.assert_array_equal(read_times(times), [*SECONDS, 86_400])
    assert read_times([datetime(1970, 1, 2), datetime(2500, 1, 1)])[0] == 86_400


@pytest.mark.parametrize(
    "times",
    [
        np.arange(300),
        np.linspace(-1e10, 3e11, 500),
        np.linspace(0, 8e9, 500),
        np.linspace(0, 1.7e12, 5000),
        np.geomspace(1e6, 1.7e12, 500),
        np.array([1e9, 2e11]),
        np.array([1e9, 2e11, 1e12]),
    ],
)
def test_positions_and_milliseconds_near_1970_keep_their_order(times):
    assert (np.diff(read_times(times)) > 0).all()


def test_the_replacement_character_is_an_error_only_in_text_that_we_decoded():
    clicks = pa.Table.from_pandas(pd.DataFrame({"user_id": ["a", "b\ufffd"], "item_id": [1, 2]}))
    assert prepared(clicks).data.stats.users == 2
    with pytest.raises(InputError, match=r"input\.encoding"):
        prepared(clicks.append_column(PROBLEM, pa.nulls(2, pa.string())))


def test_raising_the_limit_is_advised_only_where_it_helps():
    with pytest.raises(InputError) as refusal:
        prepared(column({np.nan: 5}))
    assert "max_rejected" not in str(refusal.value)
