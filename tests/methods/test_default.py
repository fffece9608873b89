import numpy as np
import pandas as pd
import pytest

from recsys_spark.components.interest import Interest
from tests.helpers import assert_same_lists, factors, fit, lists, movies, predict, rated, similar

RATINGS, ITEMS = movies()


def rmse(model, test):
    both = test.merge(predict(model, test))
    return np.sqrt(np.mean((both.prediction - both.rating) ** 2))


@pytest.fixture(scope="module")
def model():
    return fit(RATINGS, items=ITEMS)


def two_tastes():
    rng = np.random.default_rng(0)
    rows = [
        (user, user % 2 * 40 + item, rng.integers(4, 6)) for user in range(120) for item in rng.choice(40, 12, False)
    ]
    rows += [
        (user, 40 - user % 2 * 40 + item, rng.integers(1, 3))
        for user in range(120)
        for item in rng.choice(40, 3, False)
    ]
    return rated(*rows)


@pytest.mark.parametrize("clicks", [False, True])
def test_lists_and_neighbours_stay_within_a_taste_group(clicks):
    model = fit(two_tastes().drop(columns=["rating"] * clicks))
    table, near = lists(model), similar(model)
    assert (table.item_id // 40 == table.user_id % 2).groupby(table.user_id).sum().min() >= 8
    assert (near.item_id // 40 == near.neighbor_id // 40).mean() > 0.9


@pytest.mark.parametrize("settings", [{}, {"recommend.method": "collaborative", "recommend.fallback": "item_mean"}])
def test_items_with_one_five_star_rating_do_not_outrank_a_well_loved_one(settings):
    rng = np.random.default_rng(0)
    rows = [(user, "loved", 5 if user % 5 < 3 else 4) for user in range(500)] + [
        (user, f"once{user}", 5) for user in range(50)
    ]
    rows += [(user, f"usual{item}", rng.integers(1, 6)) for user in range(500) for item in rng.choice(30, 5, False)]
    assert lists(fit(rated(*rows), settings), [-1]).item_id[0] == "loved"


@pytest.mark.parametrize(("scale", "shift"), [(20, 0), (4, -10), (0.2, -0.1)])
def test_rescaled_ratings_give_rescaled_predictions_and_the_same_lists(model, scale, shift):
    original, rescaled = lists(model), lists(fit(RATINGS.assign(rating=RATINGS.rating * scale + shift), items=ITEMS))
    assert_same_lists(original, rescaled, atol=1e-3)
    same = original.item_id == rescaled.item_id
    np.testing.assert_allclose(
        (rescaled.predicted_rating[same] - shift) / scale, original.predicted_rating[same], atol=2e-3
    )


def test_all_ones_are_implicit_feedback(caplog):
    with caplog.at_level("INFO", "recsys_spark"):
        ones = fit(RATINGS.assign(rating=1))
    assert "implicit feedback" in caplog.text
    pd.testing.assert_frame_equal(lists(ones), lists(fit(RATINGS.drop(columns="rating"))))
    assert lists(ones).predicted_rating.isna().all()
    users, items, theta, x = factors(ones)
    assert predict(ones, {"user_id": users.index[:1], "item_id": items.index[:1]}).prediction[0] == pytest.approx(
        theta[0] @ x[0], abs=1e-6
    )


def test_repeated_events_add_up():
    counts = RATINGS[["user_id", "item_id"]].assign(rating=np.arange(len(RATINGS)) % 4 + 1)
    events = counts.loc[counts.index.repeat(counts.rating), ["user_id", "item_id"]]
    pd.testing.assert_frame_equal(lists(fit(events)), lists(fit(counts, {"feedback": "implicit"})))
    assert not lists(fit(events)).equals(lists(fit(events.drop_duplicates())))


def test_the_interest_model_solves_its_weighted_least_squares():
    counts = RATINGS[["user_id", "item_id"]].assign(rating=np.arange(len(RATINGS)) % 4 * 1.0)
    model = fit(counts, {"feedback": "implicit", "interest.regularization": 5, "model.steps": 30, "model.rank": 4})
    users, items, theta, x = factors(model)
    table = counts.pivot(index="user_id", columns="item_id", values="rating").loc[users.index, items.index].fillna(0)
    confidence, error = 1 + 2 * np.log2(1 + table.to_numpy() / 2), theta @ x.T - (table.to_numpy() > 0)
    assert np.abs((confidence * error) @ x + 5 * theta).max() < 1e-3  # users are solved last
    cost = ((confidence * error**2).sum() + 5 * ((theta**2).sum() + (x**2).sum())) / 2
    assert model[Interest].costs[-1] == pytest.approx(cost, rel=1e-4)


def test_items_with_content_but_no_ratings_are_predicted_from_it():
    rng = np.random.default_rng(0)
    genre, taste = rng.integers(6, size=200), rng.normal(0, 0.7, (400, 6)) + np.linspace(-0.6, 0.6, 6)
    rows = [(u, i, 3 + taste[u, genre[i]] + rng.normal(0, 0.3)) for u in range(400) for i in rng.choice(200, 40, False)]
    ratings, items = rated(*rows), pd.DataFrame({"item_id": range(200), "genre": [f"g{g}" for g in genre]})
    train, cold = ratings[ratings.item_id >= 20], ratings[ratings.item_id < 20]
    model = fit(train, items=items)
    assert rmse(model, cold) < 0.6 * np.sqrt(np.mean((cold.rating - train.rating.mean()) ** 2))
    near = similar(model).query("item_id < 20")
    assert len(near) == 200
    assert (genre[near.item_id] == genre[near.neighbor_id]).mean() > 0.9


def test_a_prediction_is_mean_plus_bias_plus_product(model):
    users, items, theta, x = factors(model)
    table = predict(model, {"user_id": np.repeat(users.index[:9], len(items)), "item_id": np.tile(items.index, 9)})
    expected = items["mean"].to_numpy() + users.bias.to_numpy()[:9, None] + theta[:9] @ x.T
    np.testing.assert_allclose(table.prediction, expected.clip(0.5, 5).ravel(), atol=1e-5)
    assert users.bias.std() > 0.1


def test_the_default_beats_the_classic_model_without_tuning():
    ratings, items = movies(600, 300, 20_000)
    train, test = ratings[ratings.index % 5 > 0], ratings[ratings.index % 5 == 0]
    best_classic = min(rmse(fit(train, {"model.regularization": penalty}), test) for penalty in (3, 10, 30))
    assert rmse(fit(train, items=items), test) < best_classic


def test_a_column_unique_to_each_item_changes_nothing(model):
    with_urls = fit(RATINGS, items=ITEMS.assign(url=ITEMS.item_id.map("https://shop.example/{}".format)))
    pd.testing.assert_frame_equal(lists(with_urls), lists(model))


def test_barely_rated_items_get_neighbours_but_are_not_offered_as_one():
    ratings, _ = movies(300, 400, 4000)
    near, counts = similar(fit(ratings)), ratings.item_id.value_counts()
    assert set(near.item_id) == set(counts.index)
    assert counts.min() == 1
    assert counts[near.neighbor_id].min() >= 5


def test_cosine_neighbours_equal_brute_force():
    model = fit(RATINGS, {"neighbors": {"metric": "cosine", "vectors": "rating", "min_ratings": 0, "n": 1}})
    x = factors(model)[3]
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    np.testing.assert_allclose(similar(model).distance, np.sort(1 - x @ x.T)[:, 1], atol=1e-5)


@pytest.mark.parametrize(
    "ratings",
    [
        rated((1, 1, 4.0), (1, 2, 2.0)),
        rated((1, 1, 4.0), (2, 1, 2.0)),
        rated((1, 1)),
        RATINGS.groupby("user_id").head(1),
    ],
)
def test_the_smallest_inputs_give_finite_factors(ratings):
    model = fit(ratings, {"model.rank": 50}, blocks=7)
    assert all(np.isfinite(side).all() for side in factors(model)[2:])
    assert np.isfinite(lists(model, [1, 99]).score).all()
    assert np.isfinite(similar(model).distance).all()
