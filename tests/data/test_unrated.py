"""Rows that say "seen, not rated": how they are recognised, and that they hide an item and teach nothing."""

import re

import numpy as np
import pandas as pd
import pytest

from recsys_spark import InputError
from recsys_spark.blocks.local import LocalRuntime
from recsys_spark.components.model import Training
from recsys_spark.config import loading
from recsys_spark.evaluation import comparison, splits
from recsys_spark.lists.extras import extra_named
from recsys_spark.lists.rules import Rules
from recsys_spark.methods.registry import METHOD_NAMES
from tests.data.test_ratings import used
from tests.helpers import (
    SMALL_TEXTBOOK,
    arrow,
    assert_same_lists,
    by_user,
    changed,
    extra,
    fit,
    fold_in,
    lists,
    movies,
    ordered,
    predict,
    prepared,
    rated,
    reloaded,
)

RATINGS, ITEMS = movies()
PAIR = ["user_id", "item_id"]
USERS = sorted(set(RATINGS.user_id))
LURKER = 9000


def sightings(value, users, rows=1500):
    rng = np.random.default_rng(0)
    pairs = {"user_id": rng.choice(users, rows), "item_id": rng.choice(RATINGS.item_id.unique(), rows)}
    return pd.DataFrame(pairs).assign(rating=float(value), timestamp=RATINGS.timestamp.max() + 1)


def column(counts):
    values = np.repeat(list(counts), list(counts.values())).astype(float)
    return pd.DataFrame({"user_id": np.arange(len(values)), "item_id": np.arange(len(values)) % 3, "rating": values})


def evenly(low, high, each):
    return dict.fromkeys(range(low, high + 1), each)


@pytest.fixture(scope="module", params=[("explicit", -1), ("implicit", 0)], ids=["marker", "zero count"])
def models(request):
    """With and without the rows that were only seen, and those rows."""
    feedback, value = request.param
    settings = {"model.rank": 8, "feedback": feedback} | ({"input.unrated": value} if value else {})
    seen = sightings(value, [*USERS, *range(LURKER, LURKER + 40)])
    marked = reloaded(fit(pd.concat([RATINGS, seen]), settings, ITEMS, blocks=2), blocks=3)
    return marked, fit(RATINGS, settings, ITEMS, blocks=2), seen


@pytest.mark.parametrize("method", METHOD_NAMES)
def test_seen_items_are_hidden_and_change_nothing_else(models, method):
    marked, plain = (changed(model, {"recommend.method": method, "recommend.because": True}) for model in models[:2])
    users = [*USERS, LURKER]
    assert_same_lists(lists(marked, users), lists(plain, users, exclusions=models[2][PAIR]), atol=2e-3)


def test_seen_rows_change_no_prediction_and_no_extra_table(models):
    marked, plain, seen = models
    pd.testing.assert_frame_equal(predict(marked, seen), predict(plain, seen), atol=1e-3)
    tables = [extra(model, "also_liked") for model in (marked, plain)]
    pd.testing.assert_frame_equal(*tables)
    neighbors = extra(marked, "user_neighbors")
    assert max(neighbors.user_id.max(), neighbors.neighbor_id.max()) < LURKER
    everything = extra_named("all_predictions").make(marked, Rules.of(marked).items)
    assert len(table := ordered(everything)) == everything.rows
    assert table.merge(seen[PAIR]).empty


def test_a_rating_beats_the_marker_and_every_row_is_accounted_for():
    rows = rated((1, 1, 4.0, 1), (1, 1, -1.0, 2), (1, 2, 2.0, 1), (2, 3, -1.0, 1), (2, 3, -1.0, 2))
    model = fit(rows, {"input.unrated": -1})
    assert used(model) == {("1", "1"): 4, ("1", "2"): 2}
    assert model.data.account.counts() == {"read": 5, "used": 3, "duplicates": 2, "rejected": 0}
    assert model.data.catalog.counts.tolist() == [1, 1, 0]
    assert by_user(lists(model))[2] == [1, 2]
    assert by_user(lists(changed(model, {"rules.allow_seen": True})))[2] == [1, 2, 3]


@pytest.mark.parametrize(("value", "settings"), [(0, {}), (0, {"feedback": "implicit"}), (9, {"input.unrated": 9})])
def test_a_table_of_nothing_but_seen_rows_is_refused(value, settings):
    with pytest.raises(InputError, match="nothing to learn from"):
        prepared(column({value: 20}), settings)


def test_a_saved_model_remembers_its_marker_for_fold_in(models):
    marked, _, seen = models
    first = by_user(lists(marked, [USERS[0], -5]))
    new = rated(*[(user, items[0], seen.rating[0]) for user, items in first.items()])
    folded = fold_in(marked, new)
    assert used(folded) == used(marked)
    after = by_user(lists(folded, list(first)))
    assert all(after[user][:9] == items[1:] for user, items in first.items())
    assert folded.data.stats.raters == marked.data.stats.raters
    rating = fold_in(folded, (new.assign(rating=4.0)))
    assert (rating.data.stats.seen, rating.data.stats.ratings) == (marked.data.stats.seen, len(used(marked)) + 2)


def test_a_marker_cannot_come_in_by_fold_in():
    model = fit(RATINGS, SMALL_TEXTBOOK)
    with pytest.raises(InputError, match=r"input\.unrated = 0"):
        fold_in(model, (sightings(0, USERS, 50)))
    assert used(fold_in(changed(model, {"input.unrated": 0}), (sightings(0, USERS, 50)))) == used(model)


@pytest.mark.parametrize("split", ["time", "last", "random"])
def test_seen_rows_change_no_split_and_no_error(split):
    choices = {"input.unrated": 0, "evaluate.split": split, "evaluate.methods": ["collaborative"]}
    settings, figures = loading.resolve(SMALL_TEXTBOOK | choices), []
    for table in (RATINGS, pd.concat([RATINGS, sightings(0, [*USERS, LURKER])])):
        parts = splits.split(LocalRuntime(blocks=2), arrow(table), None, None, settings)
        _, compared = comparison.compare(parts.model, Rules.of(parts.model), parts.test, Training())
        row = compared.figures["collaborative"][0]
        figures.append([row.test_users, row.test_ratings, row.rmse, parts.share_of_new_users()])
    assert figures[1] == pytest.approx(figures[0], abs=1e-4)


@pytest.mark.parametrize(
    ("marker", "rows", "others"),
    [
        (0, 300, evenly(1, 10, 5)),
        (0, 250, evenly(1, 10, 100)),
        (0, 50, evenly(1, 5, 100)),
        (-1, 250, evenly(1, 10, 100)),
        (-1, 100, evenly(0, 10, 100)),
        (99, 400, evenly(1, 5, 100)),
        (99, 40, evenly(0, 10, 100)),
        (-999, 400, evenly(1, 5, 100)),
        (-999, 40, evenly(-10, 10, 20)),
    ],
)
def test_a_likely_marker_stops_the_run_and_both_ways_out_work(marker, rows, others):
    table = column({marker: rows} | others)
    with pytest.raises(InputError, match=r"(?s)input\.unrated.*rating_scale") as refusal:
        prepared(table)
    assert re.search(rf"(?<!\d){marker}\b", str(refusal.value))
    stats = prepared(table, {"input.unrated": marker}).data.stats
    assert (stats.low, stats.high, stats.seen) == (min(others), max(others), rows)
    scale = [min(marker, *others), max(marker, *others)]
    assert prepared(table, {"rating_scale": scale}).data.stats.ratings == len(table)


@pytest.mark.parametrize(
    "counts",
    [
        {0: 600, 1: 400},
        {-1: 200, 1: 800},
        {-1: 300, 0: 500, 1: 200},
        evenly(-10, 10, 30) | {0: 400},
        evenly(0, 10, 50),
        evenly(1, 10, 100) | {0: 20},
        {1: 400, 2: 60, 3: 50, 4: 90, 5: 400},
        {1: 500, 2: 200, 3: 150, 4: 100, 5: 50},
        evenly(2, 9, 40) | {0: 200, 1: 60, 10: 300},
    ],
)
def test_real_scales_are_not_taken_for_markers(counts):
    stats = prepared(column(counts)).data.stats
    assert (stats.implicit, stats.low, stats.high, stats.seen) == (False, min(counts), max(counts), 0)
