"""The default gates stop damaged nights and pass ordinary ones."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

from recsys_spark.config import loading
from recsys_spark.config.settings import Gates
from recsys_spark.lists.figures import ListFigures, PairFigures
from recsys_spark.publish import gates
from recsys_spark.publish.gates import Baseline
from recsys_spark.publish.manifest import DataSummary, HeldOutFigures
from recsys_spark.publish.profile import Profile, profile_ratings
from tests.helpers import movies, prepared
from tests.publish.conftest import bare_manifest

RATINGS, ITEMS = movies(600, 300, 20_000)
RATINGS = RATINGS.sort_values("timestamp", ignore_index=True)
LISTS = ListFigures(users=1000, unknown_users=0, users_without_list=0, coverage=0.5, rows_by_source={"auto": 10_000})


def night(ratings, items=ITEMS):
    model = prepared(ratings, items=items, blocks=2)
    data = model.data
    rated = int(np.count_nonzero(data.catalog.counts))
    feedback = "implicit" if data.stats.implicit else "explicit"
    summary = DataSummary(feedback, None, data.stats.ratings, data.stats.users, rated, len(data.catalog))
    return Profile.of(bare_manifest(loading.resolve({}), command="run", data=summary), profile_ratings(model))


def published(profiles):
    recent = []
    for profile in profiles:
        recent.append(Baseline("", "", profile, gates.agreement(profile, recent)))
    return recent


def failed(now, recent, **limits):
    return {reason.split("gates.")[1].split()[0] for reason in gates.failures(Gates(**limits), now, recent)}


@cache
def last_nights():
    return published(night(RATINGS[:rows]) for rows in (19_400, 19_600, 19_800))


def shuffled(column):
    return RATINGS.assign(**{column: np.random.default_rng(0).permutation(RATINGS[column])})


def renumbered(column):
    return RATINGS.assign(
        **{column: np.random.default_rng(0).permutation(RATINGS[column].max())[RATINGS[column] - 1] + 1}
    )


FLOOD = pd.DataFrame({"user_id": 10**6 + np.arange(5000), "item_id": 7, "rating": 5.0, "timestamp": 1_700_000_000})
DAMAGED = {
    "no rating column": ("same_kind", RATINGS.drop(columns="rating")),
    "every rating is 3": ("same_kind", RATINGS.assign(rating=3.0)),
    "user ids became text": ("same_kind", RATINGS.astype({"user_id": str})),
    "item ids became text": ("same_kind", RATINGS.astype({"item_id": str})),
    "no times": ("same_kind", RATINGS.drop(columns="timestamp")),
    "every time is the load's": ("same_kind", RATINGS.assign(timestamp=1_800_000_000)),
    "a scale of 100": ("max_scale_shift", RATINGS.assign(rating=RATINGS.rating * 20)),
    "ratings one higher": ("max_scale_shift", RATINGS.assign(rating=RATINGS.rating + 1)),
    "ratings clipped": ("max_scale_shift", RATINGS.assign(rating=RATINGS.rating.clip(3, 4))),
    "ratings inverted": ("max_agreement_drop", RATINGS.assign(rating=2 * RATINGS.rating.mean() - RATINGS.rating)),
    "ratings shuffled": ("max_agreement_drop", shuffled("rating")),
    "users shuffled": ("max_agreement_drop", shuffled("user_id")),
    "items shuffled": ("max_agreement_drop", shuffled("item_id")),
    "users renumbered": ("max_agreement_drop", renumbered("user_id")),
    "items renumbered": ("max_agreement_drop", renumbered("item_id")),
    "other users": ("max_agreement_drop", RATINGS.assign(user_id=RATINGS.user_id + 10**6)),
    "id columns swapped": ("max_agreement_drop", RATINGS.assign(user_id=RATINGS.item_id, item_id=RATINGS.user_id)),
    "half of the users": ("max_row_drop", RATINGS[RATINGS.user_id % 2 == 0]),
    "half of the items": ("max_row_drop", RATINGS[RATINGS.item_id % 2 == 0]),
    "only the last days": ("max_row_drop", RATINGS[-2000:]),
    "users merged": ("max_row_drop", RATINGS.assign(user_id=RATINGS.user_id // 3)),
    "an old export": ("fresh", RATINGS[:16_000]),
    "bots on one item": ("max_top_item_rise", pd.concat([RATINGS, FLOOD])),
}
ORDINARY = {
    "a day more": RATINGS,
    "the same rows": RATINGS[:19_800],
    "a window that moved on": RATINGS[3000:],
    "a tenth was deleted": RATINGS.sample(frac=0.9, random_state=0),
    "twice the users": pd.concat([RATINGS, RATINGS.assign(user_id=RATINGS.user_id + 1000)]),
    "loaded twice": pd.concat([RATINGS, RATINGS]),
    "narrower integers": RATINGS.astype({"user_id": "int32"}),
    "milliseconds": RATINGS.assign(timestamp=RATINGS.timestamp * 1000),
}


@pytest.mark.parametrize(("gate", "ratings"), DAMAGED.values(), ids=DAMAGED)
@pytest.mark.parametrize("nights", [1, 3])
def test_a_damaged_night_is_stopped(gate, ratings, nights):
    assert gate in failed(night(ratings), last_nights()[:nights])


@pytest.mark.parametrize("items", [None, ITEMS[:50]], ids=["gone", "cut short"])
def test_a_damaged_item_table_is_stopped(items):
    assert failed(night(RATINGS, items), last_nights()) == {"max_row_drop"}


@pytest.mark.parametrize("ratings", ORDINARY.values(), ids=ORDINARY)
def test_an_ordinary_night_passes(ratings):
    assert not failed(night(ratings), last_nights())


def test_one_large_night_does_not_lock_out_the_next():
    assert not failed(night(RATINGS), published(map(night, (RATINGS, ORDINARY["twice the users"]))))


def test_a_slow_leak_is_stopped():
    *before, now = (night(RATINGS.sample(frac=0.75**days, random_state=0)) for days in range(4))
    assert failed(now, published(before)) == {"max_row_drop"}


def test_windows_that_share_no_rows_pass_once_that_is_usual():
    *before, now = (night(RATINGS[first : first + 6000]) for first in (0, 6000, 12_000))
    assert not failed(now, published(before))


def answers(rmse=1.0, ndcg=0.3, list_settings="", pairs=(100, 0), **lists):
    held_out = HeldOutFigures("time", rmse, ndcg)
    return Profile("explicit", {}, list_settings, True, replace(LISTS, **lists), PairFigures(*pairs), held_out, None)


@pytest.mark.parametrize(
    ("now", "limits", "gate"),
    [
        (answers(), {}, None),
        (answers(users_without_list=600), {}, "max_users_without_list"),
        (answers(rows_by_source={}, list_settings="other"), {}, "max_users_without_list"),
        (answers(users=1, rows_by_source={"auto": 10}), {}, "max_request_drop"),
        (answers(rows_by_source={"auto": 2000}), {}, "max_request_drop"),
        (answers(pairs=(0, 0)), {}, "max_request_drop"),
        (answers(pairs=(100, 100)), {}, "max_unknown_rise"),
        (answers(unknown_users=900), {}, "max_unknown_rise"),
        (answers(coverage=0.05), {}, "max_coverage_drop"),
        (answers(coverage=0.05, list_settings="other"), {}, None),
        (answers(), {"min_coverage": 0.6}, "min_coverage"),
        (answers(unknown_users=200), {"max_unknown_users": 0.1}, "max_unknown_users"),
        (answers(), {"min_ndcg": 0.4}, "min_ndcg"),
        (answers(rmse=1.1), {"max_rmse_rise": 0.05}, "max_rmse_rise"),
        (answers(rmse=0.5, ndcg=0.2), {"max_rmse_rise": 0.05, "max_ndcg_drop": 0.2}, "max_ndcg_drop"),
    ],
)
def test_each_gate_on_lists_and_predictions(now, limits, gate):
    assert failed(now, published([answers()]), **limits) == ({gate} if gate else set())


def test_predictions_for_unknown_pairs_are_stopped(cli, nightly, output, tmp_path):
    nightly("monday")
    for shift, status in ((0, 0), (10**6, 3)):
        (movies()[0][:200][["user_id", "item_id"]] + shift).to_parquet(pairs := tmp_path / "pairs.parquet")
        cli("predict", "--model", output, "--pairs", pairs, "--output", tmp_path / "scores", status=status)


def test_lists_for_nobody_are_not_published_even_on_the_first_night(nightly):
    grid = pd.DataFrame([(user, item, float((user + item) % 2)) for user in range(9) for item in range(9)])
    assert "nobody got a list" in nightly("1", ratings=grid.set_axis(RATINGS.columns[:3], axis=1), status=3)
