"""The default lists follow the times, the order of events, and what people liked."""

import numpy as np
import pandas as pd
import pytest

from recsys_spark.data.history import Users
from recsys_spark.kernels.topn import NONE
from recsys_spark.methods import auto
from recsys_spark.methods.scoring import TopN
from recsys_spark.ranking import candidates, relations
from recsys_spark.ranking.evidence import Evidence
from recsys_spark.ranking.relations import Candidates
from tests.helpers import assert_same_lists, by_user, changed, fit, fold_in, lists, movies, rated

RATINGS, ITEMS = movies(700, 200, 14_000)
START, DAY = 1_700_000_000, 86_400


@pytest.fixture(scope="module")
def model():
    return fit(RATINGS, {"model.rank": 8}, ITEMS)


@pytest.mark.parametrize("method", ["auto", "trending", "interest"])
@pytest.mark.parametrize("days", [30, 600])
def test_news_goes_stale_in_days(method, days):
    """Three stories come out each day, and are read for a day or two. Readers keep to one of three desks."""
    rng = np.random.default_rng(0)
    day, user = days * rng.random(15_000) ** 1.3, rng.integers(600, size=15_000)
    story = 3 * (day - rng.exponential(1, len(day))).clip(0).astype(int) + user % 3
    clicks = pd.DataFrame({"user_id": user, "item_id": story, "timestamp": START + day * DAY})
    table = lists(fit(clicks, {"recommend": {"method": method, "n": 3}, "model.rank": 4}), [-1, *range(100)])
    fresh = table.item_id // 3 >= days - 8
    assert fresh[table.user_id == -1].all()
    assert set(table.source[table.user_id == -1]) == {"popular"}
    if method != "interest":
        assert fresh.mean() > 0.9
    if method == "auto":
        assert (table.item_id % 3 == table.user_id % 3)[table["rank"] == 1].mean() > 0.8


def episodes():
    rng, rows = np.random.default_rng(0), []
    for user in range(500):
        watched = [10 * show + part for show in rng.choice(12, 3, replace=False) for part in range(rng.integers(2, 9))]
        rows += [(user, item, place) for place, item in enumerate(watched)]
    return pd.DataFrame(rows, columns=["user_id", "item_id", "position"])


@pytest.mark.parametrize("times", [None, START], ids=["no times", "tied times"])
def test_positions_bring_the_next_episode_first(times):
    log = episodes()
    model = fit(
        (log if times is None else log.assign(timestamp=times)).sample(frac=1, random_state=0), {"model.rank": 8}
    )
    first, last = lists(model).query("rank == 1").set_index("user_id").item_id, log.groupby("user_id").item_id.last()
    assert (first == last + 1)[last % 10 < 7].mean() > 0.9

    # Rows that are folded in come last, whether or not they say so.
    unseen = next(show for show in range(0, 120, 10) if show not in set(log.item_id[log.user_id == 0]))
    for new in ({"position": [100]}, {}, *[{"position": [0]}] * (times is None)):
        folded = fold_in(model, {"user_id": [0], "item_id": [unseen]} | new | ({"timestamp": [times]} if times else {}))
        assert lists(folded, [0]).item_id[0] == unseen + 1


def test_a_dislike_counts_against_and_is_never_a_reason():
    """Whoever rates a film of the popular series 0 to 5 rates most of the others too, however much they hate it."""
    rng = np.random.default_rng(0)
    rows = [(user, item, rng.integers(3, 6)) for user in range(600) for item in rng.choice(np.arange(6, 60), 8, False)]
    rows += [(user, item, 1 if user % 6 == 0 else 5) for user in range(200) for item in rng.choice(6, 5, False)]
    rows += [(user, item, stars) for user, stars in ((1000, 1), (1001, 5)) for item in range(3)]
    ratings = rated(*rows)
    model = fit(ratings, {"recommend.because": True, "model.rank": 8})
    listed = by_user(lists(model, [1000, 1001]))
    assert not set(listed[1000]) & {3, 4, 5}
    assert set(listed[1001][:3]) == {3, 4, 5}
    for method in ("auto", "interest", "collaborative", "mixed"):
        table = lists(changed(model, {"recommend.method": method}))
        reasons = table[["user_id", "because"]].explode("because").dropna().rename(columns={"because": "item_id"})
        assert len(reasons) > 1000
        assert reasons.astype(int).merge(ratings.query("rating <= 2")).empty


def evidence_of(model, users=40):
    scorer = auto.scorer(model)
    return scorer, Evidence(scorer.signals, Users(model.users.first(), np.arange(users)))


@pytest.mark.parametrize("dense_from", [0, np.inf], ids=["dense", "sparse"])
def test_each_signal_is_its_view_times_its_relation(model, dense_from, monkeypatch):
    expected_lists = lists(model)
    monkeypatch.setattr(relations, "_DENSE_FROM", dense_from)
    scorer, evidence = evidence_of(model)
    every, items = np.arange(len(ITEMS)), evidence.usual.items
    assert len(scorer.signals.personal) == 16
    for signal, found in zip(scorer.signals.personal, evidence._scores(evidence.usual), strict=True):
        whole = evidence.views.weights[signal.view] @ scorer.signals.relations[signal.relation].between(every, every)
        np.testing.assert_allclose(found, np.take_along_axis(whole, items, 1) * (items != NONE), atol=1e-5)
    assert_same_lists(lists(model), expected_lists)


def test_credits_are_how_the_score_moves_with_each_ratings_weight(model):
    scorer, evidence = evidence_of(model, users=1)
    chosen, ratings = Candidates(evidence.usual.items[:, :5], len(ITEMS)), evidence.users.ratings
    (credits,) = scorer.credits_of_each(evidence.users, TopN(chosen.items, chosen.items, chosen.items))
    before, step = evidence.describe(chosen), 1e-3
    for place, item in enumerate(ratings.indices):
        _, nudged = evidence_of(model, users=1)
        vars(nudged)["_best"] = evidence._best
        for view in nudged.views.weights.values():
            view.data[view.indices == item] *= 1 + step
        after = nudged.describe(chosen)
        gain = scorer.ranker.scores(after) - after.offsets - scorer.ranker.scores(before) + before.offsets
        np.testing.assert_allclose(gain[0] / step, credits[:, place], atol=0.01, rtol=0.05)
    assert np.abs(credits).max() > 0.1


def test_the_candidates_hold_nearly_all_that_ranking_everything_would_list(model, monkeypatch):
    usual = lists(model)
    monkeypatch.setattr(candidates, "FROM_CHART", len(ITEMS))
    assert len(usual.merge(lists(model), on=["user_id", "item_id"])) > 0.97 * len(usual)


def test_a_rule_changes_no_score(model):
    usual, ruled = lists(model), lists(changed(model, {"rules.blocked_items": list(range(1, 200, 2))}))
    both = usual.merge(ruled, on=["user_id", "item_id"])
    assert len(both) > 0.95 * (usual.item_id % 2 == 0).sum()
    np.testing.assert_allclose(both.score_x, both.score_y, rtol=1e-4)


def test_a_large_catalogue_costs_no_more_candidates():
    ratings, _ = movies(400, 30_000, 8000)
    _, evidence = evidence_of(fit(ratings, {"model.rank": 4}), users=400)
    assert evidence.usual.items.shape[1] <= 300
