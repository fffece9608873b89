"""What every method must do."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

from recsys_spark.components.neighbor_likes import NeighborLikes
from recsys_spark.methods.registry import METHOD_NAMES
from tests.helpers import (
    assert_same_lists,
    by_user,
    changed,
    fit,
    lists,
    movies,
    predict,
    rated,
    reloaded,
    similar,
    trained,
)

RATINGS, ITEMS = movies()
SEEN = by_user(RATINGS)
ASKED = [*range(1, 91), *range(1000, 1010), *range(1, 6)]
ODD_PAIRS = {"user_id": [1, 1, 999, 999, 1], "item_id": [1, 999, 1, 999, 1]}
RULES = {"allowed_items": list(range(1, 81)), "blocked_items": ["3", "4"], "min_ratings": 9}
RULED = {"rules": RULES | {"category_column": "genres", "max_per_category": 2}, "recommend.n": 6}
VARIANTS = {name: {"recommend.method": name} for name in METHOD_NAMES} | {
    "item_based by distance": {"recommend.method": "item_based", "item_based.similarity": "distance"},
    "item_based by cosine": {"recommend.method": "item_based", "item_based.similarity": "cosine"},
    "user_based, approximate": {"recommend.method": "user_based", "user_based.exact_up_to": 0},
    "weighted, learned": {"recommend.method": "weighted", "hybrid.weights": "learned"},
}


@cache
def base(clicks, blocks):
    return fit(RATINGS.drop(columns=["rating"] * clicks), {"model.rank": 8}, ITEMS, blocks)


@pytest.fixture(params=VARIANTS)
def method(request):
    return VARIANTS[request.param]


@pytest.fixture(params=[False, True], ids=["ratings", "clicks"])
def model(method, request):
    return changed(base(request.param, 1), method)


def assert_one_full_list_each(table):
    assert by_user(table, "rank") == {user: list(range(1, 11)) for user in ASKED}
    assert not table.duplicated(["user_id", "item_id"]).any()
    assert table.merge(RATINGS, on=["user_id", "item_id"]).empty
    assert set(table.source[table.user_id >= 1000]) == {"popular"}
    assert np.isfinite(table.score).all()
    assert (table.groupby("user_id").score.diff().dropna() <= 0).all()


def test_everyone_asked_for_gets_one_full_list_of_unseen_items(model):
    assert_one_full_list_each(lists(model, ASKED))


def assert_all_odd_pairs_are_predicted(table):
    assert np.isfinite(table.prediction).all()
    assert list(table.source[1:]) == ["user_mean", "item_mean", "global_mean"]


def test_known_and_new_users_and_items_all_get_predictions(model):
    assert_all_odd_pairs_are_predicted(predict(model, ODD_PAIRS))


def test_a_list_longer_than_the_catalogue_holds_all_that_is_unseen(model):
    for user, items in by_user(lists(changed(model, {"recommend.n": 500}))).items():
        assert sorted(items + SEEN[user]) == list(ITEMS.item_id)


def test_users_who_saw_none_most_and_all_of_twenty_items(method):
    rows = [
        (user, item, 1 + (user + item) % 5) for user, saw in ((1, 15), (2, 20), (3, 4)) for item in range(1, saw + 1)
    ]
    table = lists(fit(rated(*rows), method, ITEMS[:20], blocks=2), [0, 1, 2])
    assert table.user_id.value_counts().to_dict() == {0: 10, 1: 5}
    assert set(by_user(table)[1]) == set(range(16, 21))


def assert_rules_hold(table, neighbors, exclusions):
    counts = RATINGS.item_id.value_counts()
    allowed = set(counts.index[counts >= 9]) & set(range(1, 81)) - {3, 4}
    assert set(table.item_id) <= allowed
    assert set(neighbors.neighbor_id) <= allowed
    assert table.merge(exclusions).empty
    assert table.user_id.value_counts().to_dict() == dict.fromkeys([*SEEN, 999], 6)
    genres = table.merge(ITEMS).assign(genre=lambda rows: rows.genres.str.split("|")).explode("genre")
    assert genres.groupby(["user_id", "genre"]).size().max() == 2


def test_rules_hold_and_lists_stay_full(model):
    ruled = changed(model, RULED)
    exclusions = lists(ruled, [1, 2, 999])[["user_id", "item_id"]]
    assert_rules_hold(lists(ruled, [*SEEN, 999], exclusions=exclusions), similar(ruled), exclusions)


def test_blocking_the_top_ten_gives_the_next_ten(model):
    if model.settings.recommend.method == "mixed":
        model = changed(model, {"hybrid": {"methods": ["auto"]}})  # with more, a block shifts whose turn it is
    twenty = list(lists(changed(model, {"recommend.n": 20}), [5]).item_id)
    assert list(lists(changed(model, {"rules.blocked_items": twenty[:10]}), [5]).item_id) == twenty[10:]


def test_seen_items_can_be_allowed(model):
    assert len(lists(changed(model, {"rules.allow_seen": True, "recommend.n": 90}), [5])) == 90


def test_reasons_are_the_users_own_items(model):
    table = lists(changed(model, {"recommend.because": True}), [*range(1, 30), 999])
    pd.testing.assert_frame_equal(table.drop(columns="because"), lists(model, [*range(1, 30), 999]))
    assert_reasons_are_own_items(table)


def assert_reasons_are_own_items(table):
    assert all(
        set(row.because) <= set(SEEN.get(row.user_id, [])) and len(row.because) <= 3 for row in table.itertuples()
    )
    personal = ~table.source.isin(["popular", "trending"])
    assert not table.because[~personal].map(len).any()
    assert (table.because[personal].map(len) > 0).sum() >= 0.9 * personal.sum()


def test_a_saved_model_gives_the_same_without_training(model):
    expected, loaded = lists(model), reloaded(model, blocks=3)
    ready = trained(loaded)
    assert_same_lists(lists(ready), expected, atol=1e-5)
    assert all(ready.components[name] is component for name, component in loaded.components.items())
    # The neighbours' likes are only copied from other blocks' histories, so they are fetched again and never stored.
    assert ready.components.keys() - {NeighborLikes.name} == loaded.components.keys()


def test_another_block_count_gives_the_same(model, method):
    assert_same_lists(lists(model), lists(changed(base(model.data.stats.implicit, 4), method)), atol=1e-3)


def test_empty_blocks_with_times(method):
    table = lists(trained(reloaded(fit(RATINGS[RATINGS.user_id < 4], method, ITEMS, blocks=9), blocks=8)))
    assert by_user(table, "rank") == {user: list(range(1, 11)) for user in (1, 2, 3)}
