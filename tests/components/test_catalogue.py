"""Item columns, new items and audiences."""

import numpy as np
import pandas as pd
import pytest

from recsys_spark import InputError
from recsys_spark.components.content_weights import ContentWeights
from tests.helpers import changed, extra, fit, fold_in, lists, movies, predict, reloaded, similar, with_items

RATINGS, ITEMS = movies(600, 200, 12_000)
NEW = ITEMS[ITEMS.item_id % 10 == 0]
LATER, KEPT = (RATINGS[(RATINGS.item_id % 10 == 0) == is_new] for is_new in (True, False))
NOISE = {
    "stock": np.random.default_rng(7).integers(500, size=200),
    "shelf": [f"s{n}" for n in np.random.default_rng(1).integers(9, size=200)],
}
SMALL = {"model.rank": 8}


def test_columns_of_noise_get_no_weight_and_change_no_neighbour():
    clicks = RATINGS.drop(columns="rating")
    plain, noisy = fit(clicks, SMALL, ITEMS), fit(clicks, SMALL, ITEMS.assign(**NOISE))
    weights = noisy[ContentWeights].weights
    assert (weights["stock"], weights["shelf"], weights["year"]) == (0, 0, 0)
    assert weights["genres"] > 0.3
    pd.testing.assert_frame_equal(similar(plain), similar(noisy))
    only_noise, without = similar(fit(clicks, SMALL, ITEMS[["item_id"]].assign(**NOISE))), similar(fit(clicks, SMALL))
    assert len(only_noise.merge(without, on=["item_id", "neighbor_id"])) > 0.97 * len(without)


def test_an_item_table_that_misses_most_ratings_is_refused():
    model = fit(RATINGS, SMALL, ITEMS[:20])
    with pytest.raises(InputError, match=r"lacks the items of \d+% of the ratings.*rules\.unlisted_items"):
        lists(model)
    assert lists(changed(model, {"rules.unlisted_items": "allow"})).item_id.max() > 20


@pytest.fixture(scope="module", params=["trained with them", "added later", "clicks, added later"])
def model(request):
    ratings = KEPT.drop(columns=["rating"] * request.param.startswith("clicks"))
    if request.param == "trained with them":
        return fit(ratings, SMALL, ITEMS, blocks=3)
    return with_items(reloaded(fit(ratings, SMALL, ITEMS.drop(NEW.index)), blocks=3), ITEMS)


def share_of_own_genre(pairs):
    """Of pairs whose item's first genre is one of the two that its user has picked most."""
    genre = ITEMS.set_index("item_id").genres.str.split("|").str[0]
    favourites = (
        KEPT.assign(genre=KEPT.item_id.map(genre)).value_counts(["user_id", "genre"]).groupby("user_id").head(2)
    )
    return pd.MultiIndex.from_arrays([pairs.user_id, pairs.item_id.map(genre)]).isin(favourites.index).mean()


def test_new_items_are_scored_personally(model):
    every = pd.DataFrame({"user_id": KEPT.user_id.unique()}).merge(NEW[["item_id"]], how="cross")
    by_chance, predicted = share_of_own_genre(every), predict(model, every)
    predicted["prediction"] -= predicted.groupby("item_id").prediction.transform("mean")
    assert share_of_own_genre(predicted.sort_values("prediction").groupby("user_id").tail(1)) > 2 * by_chance
    placed = lists(changed(model, {"recommend.new_item_share": 0.1})).query("source == 'new_item'")
    assert set(placed["rank"]) == {10}
    assert share_of_own_genre(placed) > 3 * by_chance


def test_a_share_below_one_place_holds_on_average(model):
    table = lists(changed(model, {"recommend.new_item_share": 0.04}))
    assert (table.source == "new_item").mean() == pytest.approx(0.04, abs=0.006)


def test_a_new_items_audience_beats_the_most_active_users(model):
    table = extra(changed(model, {"audiences": {"items": "new", "n": 30}}), "audiences")
    assert table.item_id.value_counts().to_dict() == dict.fromkeys(NEW.item_id, 30)
    most_active = KEPT.user_id.value_counts().index[:30]
    assert len(table.merge(LATER)) > 1.1 * LATER.user_id.isin(most_active).sum()


def test_audiences_are_the_same_in_any_blocks_and_refuse_unknown_items():
    model = fit(KEPT, SMALL | {"audiences": {"items": [10, "11"], "n": 50}}, ITEMS)
    pd.testing.assert_frame_equal(extra(model, "audiences"), extra(reloaded(model, blocks=5), "audiences"))
    with pytest.raises(InputError, match=r"audiences\.items has '999'"):
        extra(changed(model, {"audiences.items": [10, 999]}), "audiences")


def test_a_model_with_todays_items_can_be_saved(model):
    pd.testing.assert_frame_equal(lists(reloaded(model)), lists(model), atol=1e-5)


def test_events_of_todays_new_items_can_be_folded_in(model):
    first = LATER[:1].drop(columns=["rating"] * model.data.stats.implicit)
    table = lists(changed(fold_in(model, first), {"recommend.n": 200}), list(first.user_id))
    assert set(NEW.item_id) - set(table.item_id) == set(first.item_id)
