"""Each method against a slow, obvious computation."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from recsys_spark import InputError
from recsys_spark.components import similar_users
from recsys_spark.components.features import Features
from recsys_spark.components.interest import Interest
from recsys_spark.components.item_weights import ItemWeights
from recsys_spark.components.links import Links
from recsys_spark.components.rating import Rating
from recsys_spark.components.similar_users import SimilarUsers
from recsys_spark.components.validation import WeightChoices
from recsys_spark.config import loading
from recsys_spark.data.history import UserBlock, UserFactors, Users
from recsys_spark.kernels import topn
from recsys_spark.kernels.topn import Limits
from recsys_spark.methods import mixed, scorers, weighted
from recsys_spark.methods.hybrid_weights import HybridWeights
from recsys_spark.methods.registry import method_named
from recsys_spark.methods.scoring import source_code
from tests.helpers import (
    ROOT,
    SMALL_TEXTBOOK,
    assert_same_lists,
    by_user,
    changed,
    extra,
    fit,
    lists,
    movies,
    predict,
    rated,
    trained,
)

RATINGS, ITEMS = movies()
# Rows and columns in the product's own order, that of the ids' text.
TABLE = RATINGS.pivot(index="user_id", columns="item_id", values="rating")
TABLE = TABLE.loc[sorted(TABLE.index, key=str), sorted(TABLE.columns, key=str)]
SEEN, LIKED = TABLE.notna().to_numpy(), (RATINGS.rating.mean() <= TABLE).to_numpy() * 1.0


@pytest.fixture(scope="module")
def model():
    return fit(RATINGS, {"model.rank": 8}, ITEMS)


def everyone(model):
    return Users(model.users.first(), np.arange(len(TABLE)))


def scorer_of(model):
    return method_named(model.settings.recommend.method).scorer(model)


def dense_scores(model, method):
    model = trained(model, method_named(method).needs)
    return method_named(method).scorer(model).scores(everyone(model)).astype(float)


def assert_ranked_by(model, expected, positive=False):
    """The lists hold the highest unseen scores, whichever way ties fall."""
    table = lists(model).query("source not in ('popular', 'item_mean')")
    assert table.user_id.nunique() > 0.9 * len(TABLE)
    unseen = pd.DataFrame(np.where(SEEN | (positive & (expected <= 0)), np.nan, expected), TABLE.index, TABLE.columns)
    for user, rows in table.groupby("user_id"):
        np.testing.assert_allclose(rows.score, unseen.loc[user].dropna().nlargest(10), atol=2e-3)
        np.testing.assert_allclose(rows.score, unseen.loc[user, rows.item_id], atol=2e-3)


def ridge_predictions(model, targets, rows, penalty=10):
    x = np.column_stack([np.ones(len(ITEMS)), model[Features].dense])
    ridge = np.diag([0] + [penalty] * (x.shape[1] - 1))
    return np.array(
        [x @ np.linalg.solve(x[r].T @ x[r] + ridge, x[r].T @ y[r]) for y, r in zip(targets, rows, strict=True)]
    )


@pytest.mark.parametrize("solver", ["als", "gradient"])
def test_content_is_a_ridge_regression_with_a_free_intercept(solver):
    model = fit(
        RATINGS, SMALL_TEXTBOOK | {"recommend.method": "content", "model.solver": solver, "model.sweeps": 2}, ITEMS, 3
    )
    expected = ridge_predictions(model, TABLE.to_numpy(), SEEN)
    assert_ranked_by(model, expected)
    table = predict(model, {"user_id": TABLE.index[0], "item_id": TABLE.columns}).set_index("item_id")
    np.testing.assert_allclose(table.prediction[TABLE.columns], expected[0].clip(0.5, 5), atol=1e-3)


def test_content_on_clicks_regresses_on_every_item():
    model = fit(RATINGS.drop(columns="rating"), {"recommend.method": "content"}, ITEMS)
    assert_ranked_by(model, ridge_predictions(model, SEEN * 1.0, np.ones_like(SEEN)))


def test_content_needs_content_but_not_for_every_item():
    with pytest.raises(InputError, match="need item content"):
        fit(RATINGS, {"recommend.method": "content"})
    patchy = ITEMS[5:].assign(
        genres=lambda rows: rows.genres.mask(rows.index < 20, "").mask(rows.index > 80), year=None
    )
    for method in ("content", "weighted", "auto"):
        assert np.isfinite(lists(fit(RATINGS, {"recommend": {"method": method, "n": 90}}, patchy)).score).all()


@pytest.mark.parametrize("method", ["weighted", "mixed", "sequential"])
def test_hybrids_work_without_content(method):
    assert len(lists(fit(RATINGS, {"recommend.method": method, "model.rank": 4}))) == 1500


def test_interest_and_popular(model):
    assert_ranked_by(
        changed(model, {"recommend.method": "interest"}),
        everyone(model).factors(Interest.name) @ model[Interest].factors.T,
    )
    mean, deviation = RATINGS.rating.mean(), RATINGS.rating.std(ddof=0)
    damped = (TABLE.sum() + 5 * mean) / (TABLE.count() + 5)
    expected = TABLE.count() / len(TABLE) / (1 + np.exp(-(damped - mean - 0.1 * deviation) / (0.47 * deviation)))
    for method, ratings in (("popular", RATINGS), ("trending", RATINGS.drop(columns="timestamp"))):
        table = lists(fit(ratings, SMALL_TEXTBOOK | {"recommend": {"method": method, "fallback": "popular"}}), [999])
        assert list(table.item_id) == list(expected.nlargest(10).index)


def test_trending_halves_a_pick_with_each_share_of_the_log_that_follows_it():
    clicks = RATINGS.drop(columns="rating")
    age = 1 - (clicks.timestamp.rank() - 1) / (len(clicks) - 1)
    faded = sum(weight * 2 ** (-age / half_life) for half_life, weight in ((0.005, 1), (0.03, 0.1), (0.15, 0.001)))
    table = lists(fit(clicks, {"recommend.method": "trending"}), [999])
    np.testing.assert_allclose(table.score, faded.groupby(clicks.item_id).sum().nlargest(10) / len(TABLE), rtol=0.05)


@pytest.mark.parametrize("dense_up_to", [0, 1000])
def test_item_based_by_shrunk_cosine(dense_up_to, monkeypatch):
    monkeypatch.setattr(scorers, "_DENSE_UP_TO", dense_up_to + 50)
    model = fit(
        RATINGS,
        SMALL_TEXTBOOK | {"recommend.method": "item_based", "item_based": {"similarity": "cosine", "neighbors": 90}},
        blocks=3,
    )
    weights = LIKED.T @ LIKED / (np.sqrt(np.outer(LIKED.sum(axis=0), LIKED.sum(axis=0))) + 5)
    np.fill_diagonal(weights, 0)
    assert_ranked_by(model, LIKED @ weights, positive=True)


def test_item_based_by_distance_and_by_learned_weights(model):
    near = changed(
        model,
        {
            "recommend.method": "item_based",
            "item_based": {"similarity": "distance", "neighbors": 90},
            "neighbors": {"vectors": "rating", "min_ratings": 0},
        },
    )
    x = model[Rating].factors
    assert_ranked_by(near, LIKED @ (1 / (1 + np.square(x[:, None] - x).sum(axis=2)) - np.eye(len(x))), positive=True)

    model = changed(model, {"recommend.method": "item_based"})
    inverse = np.linalg.inv(SEEN.T @ (SEEN * 1.0) + model[ItemWeights].regularization * np.eye(len(x)))
    weights = np.eye(len(x)) - inverse / inverse.diagonal()
    weights[np.abs(weights) < np.sort(np.abs(weights))[:, -80, None]] = 0
    weights += model[WeightChoices].link_share * model[Links].weights.toarray()
    assert_ranked_by(model, LIKED @ weights, positive=True)


def test_user_based_sums_what_the_most_similar_users_liked(model):
    model = changed(model, {"recommend.method": "user_based", "user_based.neighbors": 7})
    tastes = similar_users.taste_vectors(model.users.first())
    similarity = tastes @ tastes.T * (1 - np.eye(len(tastes)))
    similarity[similarity < np.sort(similarity)[:, -7, None]] = 0
    assert_ranked_by(model, similarity @ LIKED, positive=True)
    table = extra(model, "user_neighbors").query("rank == 1").set_index("user_id")
    np.testing.assert_allclose(table.similarity[TABLE.index], similarity.max(axis=1), atol=1e-5)
    assert (table.neighbor_id != table.index).all()


def test_fifty_shared_ratings_count_for_more_than_one():
    rows = [(1001, 1, 5.0), (1002, 1, 5.0)] + [
        (user, item, 1.0 + item % 5) for user in (1003, 1004) for item in range(1, 51)
    ]
    rows += [(1005, item, 3.0) for item in range(1, 20)]
    model = fit(
        pd.concat([RATINGS.drop(columns="timestamp"), rated(*rows)]),
        {"recommend.method": "user_based", "user_based.neighbors": 200, "neighbors.n": 200},
    )
    table = extra(model, "user_neighbors").set_index(["user_id", "neighbor_id"]).similarity
    assert table[1003, 1004] > 2 * table[1001, 1002]
    assert len(lists(model, [1005])) == 10


def test_the_approximate_search_publishes_its_true_recall(monkeypatch):
    monkeypatch.setattr(similar_users, "_REGION_USERS", 10)
    monkeypatch.setattr(similar_users, "_PROBES", 3)
    exact = fit(RATINGS, {"recommend.method": "user_based", "user_based.neighbors": 10, "model.rank": 8}, blocks=3)
    truth = extra(exact, "user_neighbors")
    rough = changed(exact, {"user_based.exact_up_to": 100})
    found = extra(rough, "user_neighbors")
    recall = len(truth.merge(found, on=["user_id", "neighbor_id"])) / len(truth)
    assert 0.5 < recall < 1
    assert rough[SimilarUsers].recall == pytest.approx(recall, abs=0.005)


@pytest.mark.parametrize("rate", [None, 0.01])
def test_gradient_descent_reaches_the_cost_of_als(rate):
    settings = SMALL_TEXTBOOK | {"model.regularization": 5.0, "model.tolerance": 1e-4}
    best = fit(RATINGS, settings | {"model.sweeps": 300, "model.tolerance": 0})[Rating].costs[-1]
    costs = fit(RATINGS, settings | {"model.solver": "gradient", "model.learning_rate": rate}, blocks=2)[Rating].costs
    assert costs[-1] == pytest.approx(best, rel=0.01)
    assert len(costs) < 1000
    assert (np.diff(costs) < 1e-3).all()


@pytest.mark.parametrize("method", ["collaborative", "content"])
def test_too_large_a_step_is_named(method):
    with pytest.raises(InputError, match=r"Lower model\.learning_rate"):
        fit(RATINGS, {"model": {"solver": "gradient", "learning_rate": 5}, "recommend.method": method}, ITEMS)


def test_the_textbook_hybrid_ranks_by_the_blended_ratings():
    model = fit(RATINGS, loading.from_file(ROOT / "conf" / "textbook-hybrid.toml"), ITEMS, blocks=1)
    collaborative = model[Rating].mean + everyone(model).factors(Rating.name) @ model[Rating].factors.T
    assert_ranked_by(model, (collaborative + ridge_predictions(model, TABLE.to_numpy(), SEEN)) / 2)
    np.testing.assert_allclose(lists(model).predicted_rating, lists(model).score.clip(0.5, 5), atol=1e-5)
    assert set(model.components) == {"rating", "features", "content"}


def fixed(source, means, known=True):
    regression = scorers.Regression(np.zeros((len(means), 1), np.float32), np.eye(1))
    return scorers.FactorScorer(source, "p", np.array(means, float), regression, True, known)


ONE_USER = Users(UserBlock(None, {"p": UserFactors.zeros(1, 1)}), np.zeros(1, int))


def test_weighted_ratings_and_a_missing_one():
    members = [fixed("collaborative", [4, 4]), fixed("content", [2, 2], known=np.array([True, False]))]
    hybrid = weighted.Weighted(members, np.array([3.0, 1.0]), 2)
    assert hybrid.scores(ONE_USER).tolist() == [[3.5, 4.0]]
    assert hybrid.predict(ONE_USER[np.zeros(2, int)], np.arange(2))[0].tolist() == [3.5, 4.0]


def test_weighted_makes_other_scores_comparable_first(model):
    model = changed(
        model, {"recommend.method": "weighted", "hybrid": {"methods": ["interest", "collaborative"], "weights": [3, 1]}}
    )
    centred = [
        scores - scores.mean(axis=1, keepdims=True)
        for scores in (dense_scores(model, m) for m in ("interest", "collaborative"))
    ]
    assert_ranked_by(
        model, sum(w * s / s.max(axis=1, keepdims=True) for w, s in zip((0.75, 0.25), centred, strict=True))
    )


@pytest.mark.parametrize("clicks", [False, True])
@pytest.mark.parametrize(
    "methods", [[], ["collaborative", "content"], ["user_based", "item_based"], ["interest"], ["auto", "item_based"]]
)
def test_the_joined_search_gives_the_weighted_scores(monkeypatch, clicks, methods):
    unrated = ITEMS[:9].assign(item_id=ITEMS.item_id[:9] + 10**6)
    settings = {"model.rank": 4, "recommend.method": "weighted", "hybrid.methods": methods}
    model = fit(RATINGS.drop(columns=["rating"] * clicks), settings, pd.concat([ITEMS[9:], unrated]))
    hybrid = scorer_of(model)
    users, allowed = everyone(model), np.arange(hybrid.items) % 7 > 0
    expected = np.where(allowed & (users.ratings.toarray() == 0), hybrid.scores(users), -np.inf)
    monkeypatch.setattr(weighted, "_USERS_AT_ONCE", 50)
    monkeypatch.setattr(topn, "_SLAB", 16)
    found = hybrid.shortlist(users, 5, Limits(allowed, users.ratings))
    np.testing.assert_allclose(found.scores, -np.sort(-expected)[:, :5], atol=1e-4)
    np.testing.assert_allclose(found.scores, np.take_along_axis(expected, found.items, 1), atol=1e-4)
    assert not len(hybrid.shortlist(users[:0], 5, Limits(allowed, users[:0].ratings)).items)


@pytest.mark.parametrize("method", ["interest", "item_based", "user_based", "weighted"])
@pytest.mark.parametrize("own", [1, 40])
def test_a_user_who_shares_no_item_gets_the_fallback(method, own):
    loner = pd.DataFrame({"user_id": 10**6, "item_id": 10**6 + np.arange(own)})
    clicks = pd.concat([movies(600, 300, 20_000)[0][["user_id", "item_id"]], loner])
    model = fit(clicks, {"model.rank": 4, "recommend.method": method})
    popular = lists(changed(model, {"recommend.method": "popular"}), [10**6])
    assert lists(model, [10**6])[["item_id", "source"]].equals(popular[["item_id", "source"]])


def test_learned_weights_favour_the_better_predictor():
    ratings, items = movies(600, 300, 20_000)
    noise = items.assign(genres=items.genres.sample(frac=1, random_state=0).to_numpy()).drop(columns="title")
    model = fit(
        ratings,
        {"recommend.method": "weighted", "hybrid": {"methods": ["content", "collaborative"], "weights": "learned"}},
        noise,
    )
    assert model[HybridWeights].weights["collaborative"] > 0.8


def test_mixing_two_lists():
    members = [fixed("collaborative", [9, 8, 7, 0, 0]), fixed("content", [9, 0, 0, 8, 7])]
    limits = Limits(np.ones(5, bool), scorers.csr_matrix((1, 5)))
    picks = mixed.Mixed(members, np.ones(2)).best(ONE_USER, 4, limits)
    assert picks.items.tolist() == [[0, 1, 3, 2]]
    assert [source_code(name) for name in ("collaborative", "collaborative", "content", "collaborative")] == list(
        picks.sources[0]
    )


def test_sequential_switches_at_the_rating_count(model):
    table = lists(
        changed(
            model,
            {"recommend.method": "sequential", "hybrid": {"methods": ["content", "collaborative"], "switch_at": 10}},
        )
    )
    counts = RATINGS.user_id.value_counts()
    for method, users in (("content", counts.index[counts < 10]), ("collaborative", counts.index[counts >= 10])):
        own = table[table.user_id.isin(users)].reset_index(drop=True)
        pd.testing.assert_frame_equal(own, lists(changed(model, {"recommend.method": method}), list(users)), atol=1e-5)


@pytest.mark.parametrize("method", ["collaborative", "content", "interest", "item_based", "user_based"])
def test_credits_add_up_to_the_personal_part_of_the_score(method):
    # Long and exact training, so that each θ is the solution for the final x.
    settings = {
        "model": {"rank": 3, "regularization": 3, "sweeps": 150, "tolerance": 0, "steps": 4},
        "interest": {"sweeps": 150, "regularization": 5},
    }
    model = fit(RATINGS, settings | {"recommend.method": method, "recommend.because": True}, ITEMS)
    scorer = scorer_of(model)
    for row in range(5):
        user = everyone(model)[row : row + 1]
        common = scorer.means + user.bias(scorer.component) if isinstance(scorer, scorers.FactorScorer) else 0
        credits = scorer.credits(user, np.arange(len(ITEMS)), np.zeros(len(ITEMS)))
        np.testing.assert_allclose(credits.sum(axis=1), scorer.scores(user)[0] - common, atol=0.02, rtol=0.01)


def test_also_liked_equals_counting(model):
    model = changed(model, {"also_liked": {"min_count": 3, "n": 4, "rank_by": "lift"}, "rules.blocked_items": [7]})
    liked = {item: set(TABLE.index[column > 0]) for item, column in zip(TABLE.columns, LIKED.T, strict=True)}
    table = extra(model, "also_liked")
    for item, fans in liked.items():
        both = {
            other: len(fans & theirs)
            for other, theirs in liked.items()
            if other not in (item, 7) and len(fans & theirs) >= 3
        }
        best = sorted(both, key=lambda other: (-both[other] / len(liked[other]), str(other)))[:4]
        expected = [
            (o, both[o], both[o] / 150, both[o] / len(fans), both[o] * 150 / len(fans) / len(liked[o])) for o in best
        ]
        np.testing.assert_allclose(
            table[table.item_id == item].iloc[:, 2:].to_numpy(float), np.reshape(expected, (-1, 5))
        )
    assert len(table) > 100


def test_all_unrated_pairs_on_request_up_to_a_size(model):
    table = extra(model, "all_predictions")
    assert len(table) == (~SEEN).sum()
    assert table.merge(RATINGS).empty
    pd.testing.assert_frame_equal(table, predict(model, table), atol=1e-5)
    with pytest.raises(InputError, match=r"output\.max_pairs"):
        extra(changed(model, {"output.max_pairs": 1000}), "all_predictions")


def test_lists_rank_on_unclipped_scores(model):
    means = np.select([TABLE.columns == 90, TABLE.columns == 10], [5.8, 5.2], 3.0)
    high = model.with_component(replace(model[Rating], mean=means))
    table = lists(changed(high, {"recommend.fallback": "item_mean"}), [999])[:2]
    assert (list(table.item_id), list(table.predicted_rating)) == ([90, 10], [5, 5])


def test_diversity_spreads_a_list_and_keeps_its_first(model):
    plain, varied = lists(model), lists(changed(model, {"recommend.diversity": 0.7}))
    genres = [
        table.merge(ITEMS).groupby("user_id").genres.agg(lambda g: g.str.split("|").str[0].nunique()).mean()
        for table in (plain, varied)
    ]
    assert genres[1] > genres[0] + 1
    assert by_user(plain.query("rank == 1")) == by_user(varied.query("rank == 1"))
    assert_same_lists(plain, lists(changed(model, {"recommend.diversity": 1e-9})))
