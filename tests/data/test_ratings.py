import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recsys_spark import InputError
from recsys_spark.data import cleaning
from tests.helpers import SMALL_TEXTBOOK, arrow, fit, lists, movies, predict, prepared, rated, stored

RATINGS, ITEMS = movies()


def used(model):
    """The ratings as the model has them."""
    data = model.data
    return {
        (user, data.catalog.ids[item].as_py()): float(value)
        for block in model.users.collect()
        for user, row in zip(block.history.user_ids.to_pylist(), block.history.ratings, strict=True)
        for item, value in zip(row.indices, row.data, strict=True)
    }


@pytest.mark.parametrize(
    "ids",
    [
        [-1, 0, 42, 2**53, 2**53 + 1, 2**63 - 1, -(2**63)],
        ["Aa", "BB", "007", "7", "é", "e", "日本", "42", "0b9c7d3e-6f1a-4b7e-9d2c-5a8e1f4c3b21"],
    ],
)
def test_ids_stay_distinct_and_come_back_unchanged(ids):
    ratings = rated(
        *[(user, item, 1.0 + (a + b) % 5) for a, user in enumerate(ids) for b, item in enumerate(ids) if a != b]
    )
    table = lists(fit(ratings, blocks=3))
    assert sorted(zip(table.user_id, table.item_id, strict=True)) == sorted(zip(ids, ids, strict=True))


@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)])
def test_the_latest_rating_wins_and_without_times_repeats_are_averaged(order):
    rows = [(1, 1, 1.0, 10), (1, 1, 5.0, 20), (1, 1, 2.0, None), (2, 1, 2.0, 5), (2, 1, 3.0, 5)][order]
    model = prepared(rated(*rows))
    assert used(model) == {("1", "1"): 5, ("2", "1"): 2.5}
    assert model.data.account.counts() == {"read": 5, "used": 2, "duplicates": 3, "rejected": 0}
    assert used(prepared(rated(*rows).drop(columns="timestamp")))["1", "1"] == pytest.approx(8 / 3)


def test_unusable_rows_are_set_aside_and_change_nothing_else():
    first = RATINGS.iloc[0]
    late = RATINGS.timestamp.max() + 1
    bad = {"user_id": [None, 1, 999, 999, int(first.user_id)], "item_id": [1, None, 1, 999, int(first.item_id)]}
    bad |= {"rating": [3, 3, np.nan, np.inf, 99], "timestamp": [late] * 5}
    model = fit(pa.concat_tables([arrow(RATINGS), pa.table(bad)]), blocks=2)
    assert model.data.account.reasons == dict.fromkeys(
        ["missing user_id", "missing item_id", "missing rating", "infinite rating", "rating outside 0.5 to 5"], 1
    )
    assert len(model.data.account.rejected.collect()) == 5
    pd.testing.assert_frame_equal(lists(model), lists(fit(RATINGS, blocks=2)))


@pytest.mark.parametrize(("value", "message"), [(np.nan, "missing rating"), (99, "outside 0.5 to 5")])
def test_many_unusable_rows_stop_the_run(value, message):
    with pytest.raises(InputError, match=message):
        prepared(RATINGS.assign(rating=RATINGS.rating.mask(RATINGS.index % 20 == 0, value)))


@pytest.mark.parametrize(
    ("values", "scale"),
    [
        ([0] + [6, 7, 7, 8, 8, 9, 10] * 50, (0, 10)),
        ([1, 2, 3, 4, 5] * 4 + [99], (1, 5)),
        ([1] + [4, 5, 5] * 99, (1, 5)),
        ([1, 3] + [5] * 99, (1, 5)),
        ([0] * 99 + [1], (0, 1)),
        ([1, 2, 2, 1, 2, 5], (1, 5)),
        ([-1] + [0, 1] * 99, (-1, 1)),
        (list(np.linspace(-10, 10, 5000)), (-10, 10)),
        ([0] + list(range(55, 101)) * 5, (0, 100)),
        ([-999] + [1, 2, 3, 4, 5] * 40, (1, 5)),
    ],
)
def test_the_scale_keeps_rare_ratings_and_drops_strays(values, scale):
    stats = prepared(rated(*[(n, n % 3, float(value)) for n, value in enumerate(values)])).data.stats
    assert (stats.low, stats.high, stats.implicit) == (*scale, False)


@pytest.mark.parametrize(
    "draw", [lambda r: r.geometric(0.6, len(RATINGS)), lambda r: r.lognormal(5, 1.5, len(RATINGS)).round()]
)
def test_counts_are_not_taken_for_ratings(draw):
    with pytest.raises(InputError, match="feedback = 'implicit'"):
        prepared(RATINGS.assign(rating=draw(np.random.default_rng(0))))


def test_an_id_may_be_text_in_one_table_and_an_integer_in_another():
    model = fit(RATINGS, SMALL_TEXTBOOK, ITEMS.astype({"item_id": str}))
    assert stored(model, "item_factors").item_id.dtype == np.int64
    as_text, as_number = (predict(model, {"user_id": [kind(3)], "item_id": [kind(7)]}) for kind in (str, int))
    assert list(as_text.iloc[0]) == ["3", "7", as_number.prediction[0], "collaborative"]
    with pytest.raises(InputError, match=r"text in the pairs but an integer in the ratings.*'007'"):
        predict(model, {"user_id": [3], "item_id": ["007"]})
    with pytest.raises(InputError, match="text in the ratings but an integer in the items"):
        prepared(RATINGS.assign(item_id=RATINGS.item_id.map("{:03}".format)), items=ITEMS)


def test_tables_that_share_no_id_are_refused():
    with pytest.raises(InputError, match="share no item_id"):
        prepared(RATINGS, items=ITEMS.assign(item_id=ITEMS.item_id + 1000))


def test_an_item_listed_twice_must_be_listed_alike():
    assert len(prepared(RATINGS, items=pd.concat([ITEMS, ITEMS[:3]])).data.catalog) == len(ITEMS)
    with pytest.raises(InputError, match="different rows for item_id 1"):
        prepared(RATINGS, items=pd.concat([ITEMS, ITEMS[:1].assign(year=1900)]))


@given(st.data(), st.sampled_from([st.integers(-(2**63), 2**63 - 1), st.text(min_size=1)]), st.integers(1, 5))
def test_every_row_is_used_or_merged_or_rejected(data, any_id, blocks):
    pool = st.sampled_from([*data.draw(st.lists(any_id, min_size=1, max_size=6, unique=True)), None])
    rows = data.draw(st.lists(st.tuples(pool, pool, st.sampled_from([0.0, 1.0, 5.0, 99.0, None]), st.integers(0, 2))))
    first = data.draw(any_id)
    rows = data.draw(st.permutations([*rows, (first, first, 3.0, 0)]))
    table = pa.table(list(map(list, zip(*rows, strict=True))), names=["user_id", "item_id", "rating", "timestamp"])
    table = pa.Table.from_batches(table.to_batches(data.draw(st.integers(1, 9))))

    model = prepared(table, {"input.max_rejected": 1, "rating_scale": [0, 5], "feedback": "explicit"}, blocks=blocks)

    good = [row for row in rows if None not in row and row[2] <= 5]
    expected = {}
    for pair in {row[:2] for row in good}:
        latest = max(row[3] for row in good if row[:2] == pair)
        expected[tuple(map(str, pair))] = np.mean([row[2] for row in good if row[:2] == pair and row[3] == latest])
    assert used(model) == pytest.approx(expected)
    counts = {"read": len(rows), "used": len(expected), "duplicates": len(good) - len(expected)}
    assert model.data.account.counts() == counts | {"rejected": len(rows) - len(good)}
    assert set(stored(model, "history").user_id) == {row[0] for row in good}


def test_item_totals_that_go_through_a_shuffle_are_the_same(monkeypatch):
    reported = prepared(movies()[0], blocks=3).data.catalog
    monkeypatch.setattr(cleaning, "_REPORTED_BYTES", 0)
    shuffled = prepared(movies()[0], blocks=3).data.catalog
    assert shuffled.ids.equals(reported.ids)
    assert (shuffled.counts.tolist(), shuffled.means.tolist()) == (reported.counts.tolist(), reported.means.tolist())
