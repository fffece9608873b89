from dataclasses import replace

import numpy as np
import pytest

from recsys_spark.components import holdout
from recsys_spark.components.features import Features
from recsys_spark.kernels.threads import one_blas_thread
from recsys_spark.ranking import ranker, rehearsal
from recsys_spark.ranking.cuts import cuts
from recsys_spark.ranking.ranker import FIXED_WEIGHTS, Ranker
from tests.helpers import assert_same_lists, fit, lists, movies, prepared, reloaded, trained

RATINGS, ITEMS = movies(700, 200, 14_000)
CLICKS = RATINGS.drop(columns="rating")
IN_ORDER = RATINGS.assign(position=RATINGS.groupby("user_id").timestamp.rank(method="first")).drop(columns="timestamp")


def first_cut(ratings):
    model = trained(prepared(ratings, {"model.rank": 8}, ITEMS), lambda _: [Features])
    return model, cuts(holdout.sample_of(model), model.data.stats, 1, 0)[0]


def evidence_of_everyone(ratings):
    model, cut = first_cut(ratings)
    everyone = replace(cut, wanted=cut.past.ratings + cut.wanted)
    return cut, [lesson.described for lesson in rehearsal.lessons_of(model, 10_000, everyone)]


@pytest.mark.parametrize("ratings", [RATINGS, CLICKS, IN_ORDER], ids=["ratings", "clicks", "positions"])
def test_no_row_after_the_cut_reaches_the_signals(ratings):
    if "timestamp" in ratings:
        later = ratings.timestamp > np.nanmax(first_cut(ratings)[1].past.times)
    else:
        later = (ratings.position == ratings.groupby("user_id").position.transform("max")) & (ratings.position > 1)
    assert 0.03 < later.mean() < 0.06
    items = ITEMS.item_id.to_numpy()
    own = ratings.groupby("user_id").item_id.agg(set)
    other = ratings.copy()
    # Other items. Among clicks, also repeats of the users' own, which add to counts from before the cut.
    if "rating" in ratings:
        for user, rows in ratings[later].groupby("user_id"):
            other.loc[rows.index, "item_id"] = [item for item in items if item not in own[user]][: len(rows)]
        other.loc[later, "rating"] = np.maximum(ratings.rating[later] - 0.5, 0.5)
    else:
        other.loc[later, "item_id"] = [min(own[user]) for user in ratings.user_id[later]]

    (cut, described), (other_cut, other_described) = evidence_of_everyone(ratings), evidence_of_everyone(other)
    assert (cut.wanted != other_cut.wanted).nnz > 100
    assert cut.past.events().values.nnz == (~later).sum()
    known = cut.past.counts > 0
    assert known.sum() > 650
    for ours, theirs in zip(described[:1], other_described[:1], strict=True):
        np.testing.assert_array_equal(ours.items, theirs.items)
        np.testing.assert_array_equal(ours.inputs, theirs.inputs)
        np.testing.assert_array_equal(ours.offsets, theirs.offsets)


@pytest.mark.parametrize(
    ("ratings", "kind"),
    [
        (RATINGS, "time"),
        (IN_ORDER, "last"),
        (IN_ORDER.assign(timestamp=1_700_000_000), "last"),
        (RATINGS.assign(timestamp=1_700_000_000), "random"),
        (RATINGS.drop(columns="timestamp"), "random"),
    ],
)
def test_the_cut_suits_what_orders_the_rows(ratings, kind):
    assert first_cut(ratings)[1].kind == kind


@pytest.fixture(scope="module")
def model():
    return fit(RATINGS, {"model.rank": 8}, ITEMS)


def test_the_learned_ranker_beats_the_chart_on_users_it_was_not_fitted_to(model):
    figures = model[Ranker].figures
    assert figures.fitted_users > figures.judged_users > 50
    assert figures.ndcg > 1.2 * figures.chart_ndcg


def test_the_judged_users_teach_nothing(model, monkeypatch):
    made = rehearsal.rehearse(model)
    lessons = [replace(one, hits=np.where(one.judges[:, None], ~one.hits, one.hits)) for one in made.lessons]
    monkeypatch.setattr(ranker, "rehearse", lambda _: replace(made, lessons=lessons))
    with one_blas_thread():
        other = Ranker._learned(model)
    np.testing.assert_array_equal(other.network.hidden, model[Ranker].network.hidden)
    assert other.figures.ndcg != model[Ranker].figures.ndcg


def test_a_learned_ranker_gives_the_same_lists_when_saved_or_in_other_blocks(model):
    assert_same_lists(lists(reloaded(model, blocks=2)), lists(model), atol=1e-6)
    assert_same_lists(lists(fit(RATINGS[::-1], {"model.rank": 8}, ITEMS, blocks=4)), lists(model), atol=1e-3)


def test_ratings_on_another_scale_teach_the_very_same_ranker(model):
    rescaled = fit(RATINGS.assign(rating=RATINGS.rating * 0.37 - 11), {"model.rank": 8}, ITEMS)
    np.testing.assert_array_equal(rescaled[Ranker].network.hidden, model[Ranker].network.hidden)


def test_a_sample_of_the_users_teaches_nearly_as_well(monkeypatch):
    ratings, items = movies(2000, 200, 40_000)
    last = ratings.timestamp > ratings.timestamp.quantile(0.95)

    def hits():
        model = fit(ratings[~last], {"model.rank": 8}, items)
        return model[Ranker].rehearsed_share, len(lists(model).merge(ratings[last], on=["user_id", "item_id"]))

    _, on_all = hits()
    monkeypatch.setattr(holdout, "_WHOLE_UP_TO", 0)
    monkeypatch.setattr(holdout, "_SAMPLE", 12_000)
    share, on_sample = hits()
    assert share < 0.4
    assert on_sample > 0.9 * on_all


def test_with_little_data_the_weights_are_fixed_and_still_follow_the_times():
    rows = [
        (user, item, 1_700_000_000 + 1000 * user)
        for user in range(40)
        for item in (user % 3, "old" if user < 32 else "new")
    ]
    model = fit(
        {
            "user_id": [*(str(row[0]) for row in rows), "x"],
            "item_id": [*(str(row[1]) for row in rows), "0"],
            "timestamp": [*(row[2] for row in rows), 1_700_000_000],
        }
    )
    assert (model[Ranker].figures.fitted_users, model[Ranker].inputs) == (0, list(FIXED_WEIGHTS))
    listed = list(lists(model, ["x"]).item_id)
    assert listed.index("new") < listed.index("old")
