from dataclasses import replace

import numpy as np
import pytest

from recsys_spark.components.rating import Rating
from recsys_spark.config import loading
from tests.helpers import SMALL_TEXTBOOK, by_user, factors, fit, lists, movies, predict, rated, similar

RATINGS, _ = movies()
PENALTY = SMALL_TEXTBOOK["model.regularization"]


@pytest.fixture(scope="module")
def model():
    return fit(RATINGS, SMALL_TEXTBOOK | {"model.sweeps": 300}, blocks=3)


def errors(model):
    users, items, theta, x = factors(model)
    table = RATINGS.pivot(index="user_id", columns="item_id", values="rating").loc[users.index, items.index]
    return np.nan_to_num(theta @ x.T + items["mean"].to_numpy() - table.to_numpy()), theta, x


def test_means_are_the_plain_means_and_there_is_no_other_bias(model):
    users, items, _, _ = factors(model)
    np.testing.assert_allclose(items["mean"], RATINGS.groupby("item_id").rating.mean(), rtol=1e-12)
    assert not users.bias.any()
    assert list(model.components) == ["rating"]


def test_the_reported_cost_is_j_and_never_rises(model):
    error, theta, x = errors(model)
    costs = np.array(model[Rating].costs)
    assert costs[-1] == pytest.approx(((error**2).sum() + PENALTY * ((theta**2).sum() + (x**2).sum())) / 2, rel=1e-5)
    assert len(costs) == 300
    assert (np.diff(costs) <= 1e-6 * costs[1:]).all()


def test_the_gradient_vanishes(model):
    error, theta, x = errors(model)
    assert np.abs(theta).max() > 0.5
    assert np.abs(error @ x + PENALTY * theta).max() < 2e-3
    assert np.abs(error.T @ theta + PENALTY * x).max() < 2e-3


def test_training_stops_once_the_cost_settles(model):
    costs = fit(RATINGS, SMALL_TEXTBOOK | {"model.sweeps": 300, "model.tolerance": 1e-4})[Rating].costs
    assert len(costs) < 100
    assert costs[-1] == pytest.approx(model[Rating].costs[-1], rel=0.01)


def test_an_unknown_user_gets_the_means(model):
    means = RATINGS.groupby("item_id").rating.mean()
    np.testing.assert_allclose(predict(model, {"user_id": -1, "item_id": means.index}).prediction, means)
    assert list(lists(model, [-1]).item_id) == sorted(means.index, key=lambda item: (-means[item], str(item)))[:10]


def test_lists_equal_brute_force(model):
    users, items, theta, x = factors(model)
    seen, table = by_user(RATINGS), lists(model)
    for user, row in zip(users.index, theta @ x.T + items["mean"].to_numpy(), strict=True):
        scores = {item: score for item, score in zip(items.index, row, strict=True) if item not in seen[user]}
        best, own = sorted(scores, key=lambda item: (-scores[item], str(item)))[:10], table[table.user_id == user]
        assert list(own.item_id) == best
        assert list(own["rank"]) == list(range(1, 11))
        np.testing.assert_allclose(own.score, [scores[item] for item in best], atol=1e-5)
        np.testing.assert_allclose(own.predicted_rating, own.score.clip(0.5, 5), atol=1e-5)


def test_neighbours_equal_brute_force(model):
    _, items, _, x = factors(model)
    table = similar(replace(model, settings=loading.resolve(SMALL_TEXTBOOK, {"neighbors.n": 5})))
    for item, vector in zip(items.index, x, strict=True):
        distances = dict(zip(items.index, np.linalg.norm(x - vector, axis=1), strict=True))
        best = sorted(set(distances) - {item}, key=lambda other: (round(distances[other], 9), str(other)))[:5]
        own = table[table.item_id == item]
        assert list(own.neighbor_id) == best
        np.testing.assert_allclose(own.distance, [distances[other] for other in best], atol=1e-5)


@pytest.mark.parametrize(
    "ratings", [rated((1, 1, 4.0)), rated((1, 1, 4.0), (1, 2, 2.0)), rated((1, 1, 4.0), (2, 1, 2.0))]
)
def test_more_blocks_and_dimensions_than_ratings(ratings):
    model = fit(ratings, SMALL_TEXTBOOK | {"model.rank": 50}, blocks=7)
    assert all(np.isfinite(side).all() for side in factors(model)[2:])
    assert lists(model).empty
