"""Buying it again."""

import numpy as np
import pandas as pd
import pytest

from recsys_spark import InputError
from recsys_spark.blocks.local import LocalRuntime
from recsys_spark.components.model import Training
from recsys_spark.config import loading
from recsys_spark.data.habits import Habits
from recsys_spark.evaluation import comparison, splits
from recsys_spark.lists.rules import Rules
from tests.helpers import arrow, by_user, changed, fit, fold_in, lists, movies, prepared

START, DAY = 1_700_000_000, 86_400


def shopping():
    """Each user buys four staples, each every 40 days in a phase of its own, and something else now and then."""
    rng, rows = np.random.default_rng(0), []
    for user in range(300):
        for item, phase in zip(rng.choice(60, 4, False), rng.permutation(4) * 10 + rng.random() * 10, strict=True):
            rows += [(user, item, day) for day in np.arange(phase, 210, 40)]
        rows += [(user, item, rng.random() * 210) for item in rng.choice(np.arange(60, 100), 3, False)]
    return pd.DataFrame(rows, columns=["user_id", "item_id", "timestamp"]).eval(
        f"timestamp = {START} + timestamp * {DAY}"
    )


LOG = shopping()
PAST, NEXT = (LOG[(LOG.timestamp > START + 200 * DAY) == later] for later in (False, True))


def test_the_staple_that_is_due_comes_first():
    first = lists(fit(PAST, {"rules.allow_seen": True, "model.rank": 4})).query("rank == 1")
    assert len(first.merge(NEXT)) > 0.75 * len(first)


def test_habits_equal_a_group_by():
    log = pd.concat([PAST, PAST[::3]])  # the same moment twice is one occasion
    model = prepared(log)
    habits, times = (
        Habits.of(model.users.first().history),
        PAST.astype({"user_id": str, "item_id": str}).groupby(["user_id", "item_id"]).timestamp,
    )
    np.testing.assert_array_equal(habits.occasions, times.size())
    np.testing.assert_allclose(habits.intervals, (times.max() - times.min()) / (times.size() - 1))


def test_seen_items_come_back_after_so_many_days():
    model = fit(PAST, {"rules.hide_seen_days": 25, "recommend.n": 100, "model.rank": 4})
    recent = by_user(PAST[PAST.timestamp >= PAST.timestamp.max() - 25 * DAY])
    assert all(set(items) == set(range(100)) - set(recent[user]) for user, items in by_user(lists(model)).items())
    month_later = fold_in(model, {"user_id": [0], "item_id": [99], "timestamp": [START + 230 * DAY]})
    assert len(lists(month_later, [0, 1])) == 99 + 100
    with pytest.raises(InputError, match="needs the times"):
        lists(changed(fit(movies()[0].drop(columns="timestamp")), {"rules.hide_seen_days": 1}))


def test_evaluate_credits_repeats_only_where_lists_may_hold_them():
    def tested(choices):
        split = splits.split(
            LocalRuntime(2), arrow(PAST), arrow(NEXT), None, loading.resolve(choices | {"model.rank": 4})
        )
        return comparison.measure_method(split.model, Rules.of(split.model), split.test, "auto", Training())[1].figures[
            0
        ]

    with_repeats = tested({"rules.allow_seen": True})
    assert (with_repeats.test_ratings, tested({}).test_ratings) == (len(NEXT), (NEXT.item_id >= 60).sum())
    assert with_repeats.ndcg > 0.7
