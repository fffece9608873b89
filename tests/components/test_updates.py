"""Fold-in and warm starts."""

import numpy as np
import pandas as pd
import pytest

from recsys_spark import InputError
from recsys_spark.components.rating import Rating, main_of
from recsys_spark.methods.registry import METHOD_NAMES
from tests.data.test_ratings import used
from tests.helpers import (
    SMALL_TEXTBOOK,
    by_user,
    changed,
    fit,
    fold_in,
    lists,
    movies,
    predict,
    prepared,
    rated,
    reloaded,
    trained,
)
from tests.methods.test_default import rmse

RATINGS, ITEMS = movies()
BUSY = int(RATINGS.user_id.value_counts().index[20])
COPY = RATINGS[RATINGS.user_id == BUSY].assign(user_id=999)


@pytest.fixture(scope="module", params=["ratings", "clicks", "textbook"])
def model(request):
    settings = SMALL_TEXTBOOK | {"model.sweeps": 60} if request.param == "textbook" else {"model.rank": 8}
    return reloaded(fit(RATINGS.drop(columns=["rating"] * (request.param == "clicks")), settings, ITEMS), blocks=3)


@pytest.mark.parametrize("method", METHOD_NAMES)
def test_a_copied_history_gets_nearly_the_same_without_retraining(model, method):
    model = changed(model, {"recommend.method": method})
    new = COPY.drop(columns=["rating"] * model.data.stats.implicit)
    folded = fold_in(model, new)
    original, copy = (predict(folded, {"user_id": user, "item_id": ITEMS.item_id}).prediction for user in (BUSY, 999))
    assert np.sqrt(np.mean((original - copy) ** 2)) < 0.15 * original.std()
    listed = by_user(lists(folded, [BUSY, 999]))
    assert len(set(listed[BUSY]) & set(listed[999])) >= 8
    assert not set(listed[999]) & set(COPY.item_id)
    assert main_of(folded) is main_of(model)
    pairs = RATINGS[:200]
    pd.testing.assert_frame_equal(predict(folded, pairs), predict(model, pairs), atol=1e-4)


def test_the_newer_rating_wins_and_unknown_items_are_left_out():
    model = fit(rated((1, 1, 1.0, 50), (1, 2, 2.0, 50), (1, 3, 3.0, 50), (2, 4, 5.0, 50)))
    new = rated((1, 1, 4.0, 60), (1, 2, 4.0, 40), (1, 3, 4.0, None), (1, 4, 4.0, 10), (3, 77, 4.0, 60))
    expected = {("1", "1"): 4, ("1", "2"): 2, ("1", "3"): 4, ("1", "4"): 4, ("2", "4"): 5}
    assert used(fold_in(model, new)) == expected
    assert used(fold_in(model, new[:0])) == used(model)


def test_new_clicks_add_up_unless_they_are_already_in():
    clicks = pd.DataFrame({"user_id": 1, "item_id": [1, 2], "timestamp": 50})
    for table in (clicks, clicks.assign(rating=5)):
        assert used(fold_in(fit(table), (table.assign(timestamp=[50, 60])))) == {("1", "1"): 1, ("1", "2"): 2}


def test_an_old_click_is_not_counted_again_beside_a_new_one():
    clicks = pd.DataFrame({"user_id": 1, "item_id": [1, 1, 2], "timestamp": [40, 50, 50]})
    later = pd.concat([clicks, clicks[:1].assign(timestamp=60)])
    once = fold_in(fit(clicks, blocks=2), later)
    assert used(once) == used(fold_in(once, later)) == {("1", "1"): 3, ("1", "2"): 1}


def test_a_fold_in_of_only_unknown_items_is_refused():
    with pytest.raises(InputError, match="knows none of the items"):
        fold_in(fit(RATINGS, SMALL_TEXTBOOK), (COPY.assign(item_id=COPY.item_id + 1000)))


@pytest.mark.parametrize(
    "settings",
    [{}, *({"model.regularization": penalty, "model.tolerance": 0} for penalty in (8, 15))],
    ids=["default", "classic 8", "classic 15"],
)
def test_a_warm_start_reaches_the_cold_error_in_a_third_of_the_sweeps(settings):
    ratings, items = movies(1500, 400, 60_000)
    settings = settings | {"recommend.method": "collaborative"}  # predictions need no ranker
    test, today = (
        ratings[ratings.index % 10 == 0],
        ratings[(ratings.index % 10 > 0) & (ratings.user_id > 3) & (ratings.item_id > 1)],
    )
    yesterday = ratings[
        (ratings.index % 10 > 0) & (ratings.index % 100 != 1) & (ratings.user_id < 1498) & (ratings.item_id < 400)
    ]
    earlier, cold = reloaded(fit(yesterday, settings, items[:-1])), fit(today, settings, items[1:])
    warm = trained(prepared(today, settings, items[1:], blocks=2), start=earlier)
    assert 3 * len(warm[Rating].costs) <= len(cold[Rating].costs)
    assert warm[Rating].costs[-1] <= cold[Rating].costs[-1]
    # Fits of about equal cost differ a little on held-out rows. The warm one measured 0.0005 worse at λ = 8 (cost
    # 14,793 against 14,799) and 0.0006 worse at λ = 15 (19,219 against 19,220). The bound is a seventh of the
    # standard error of an RMSE on these 6,000 rows.
    assert rmse(warm, test) <= rmse(cold, test) + 0.001


def test_a_model_of_another_rank_starts_cold(caplog):
    earlier, model = fit(RATINGS, SMALL_TEXTBOOK), prepared(RATINGS, SMALL_TEXTBOOK | {"model.rank": 5})
    model = trained(model, start=earlier)
    assert "starts cold" in caplog.text
    assert len(model[Rating].costs) == 10


@pytest.mark.parametrize(("user", "kind"), [("999", "int64"), ("guest", "string")])
def test_new_ids_as_text_change_the_type_only_if_they_must(user, kind):
    assert fold_in(fit(RATINGS, SMALL_TEXTBOOK), (COPY.assign(user_id=user))).data.stats.user_kind.name == kind
