"""Kinds of event, refunds, guests and baskets."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recsys_spark import InputError
from recsys_spark.components.fold_in import fold_in
from recsys_spark.data.event_kinds import weight_of
from recsys_spark.data.netting import units_of
from tests.helpers import arrow, assert_same_lists, by_user, changed, extra, fit, lists, movies, prepared, reloaded

START, DAY = 1_700_000_000, 86_400
CLICKS = movies()[0].drop(columns="rating")
END = CLICKS.timestamp.max()


def log_of(*events, start=0):
    """Of one user and item, in order. Another user keeps the item in the catalogue."""
    rows = [("u", "a", kind, count, START + time) for time, (kind, count) in enumerate(events, start)]
    return pd.DataFrame(
        [*rows, ("other", "a", "view", 1, START)], columns=["user_id", "item_id", "event", "count", "timestamp"]
    )


def fate(model):
    """The pair's units bought plus the worth of its other events, or what else became of it."""
    history = model.users.first().history
    row = history.user_ids.to_pylist().index("u")
    values = history.events().values[row].data
    return {1: "seen", -1: "disliked"}.get(history.seen[row, 0]) or pytest.approx(
        (units_of(values) if model.data.stats.events else values).sum(), rel=1e-3
    )


def fate_by_a_loop(events):
    weak = bought = 0
    disliked = refunded = overdrawn = False
    for kind, count in events:
        if kind == "purchase":
            bought, disliked = bought + count, False
        elif kind == "refund":
            overdrawn, refunded, bought = overdrawn or count > bought, True, max(bought - count, 0)
        elif kind == "dislike":
            disliked = True
        else:
            weak, disliked = weak + {"view": 0.2, "cart": 0.6, "like": 0.8}[kind], disliked and kind != "like"
    if disliked or (refunded and not bought):
        return "disliked" if disliked or overdrawn else "seen"
    return weak + bought


KINDS = st.sampled_from(["view", "cart", "like", "purchase", "purchase", "refund", "dislike"])


@given(st.lists(st.tuples(KINDS, st.integers(1, 3)), min_size=1, max_size=7))
def test_a_pairs_fate_equals_a_loop_over_its_events(events):
    assert fate(prepared(log_of(*events)[::-1])) == fate_by_a_loop(events)


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([("purchase", 3), ("purchase", -1)], 2),
        ([("purchase", 3), ("Cancelled", -3)], "seen"),
        ([("purchase", 0.5), ("view", 1), ("return", 0.5)], "seen"),
        ([("Add to Cart", 9), ("page_view", None), ("impression", 1)], 0.8),
    ],
)
def test_quantities_and_spellings(events, expected):
    assert fate(prepared(log_of(*events))) == expected


def test_without_kinds_or_times_a_negative_count_is_a_refund():
    for counts, expected in (([-2, 5], 3), ([2, -2], "seen"), ([1, -2], "disliked")):
        table = log_of(*(("", count) for count in counts)).drop(columns=["event", "timestamp"])
        assert fate(prepared(table.rename(columns={"count": "rating"}), {"feedback": "implicit"})) == expected


@pytest.mark.parametrize(
    ("saved", "new", "expected"),
    [
        ([("purchase", 3)], [("refund", 1)], 2),
        ([("view", 1), ("purchase", 3)], [("refund", 3)], "seen"),
        ([("purchase", 1)], [("dislike", 1)], "disliked"),
        ([("dislike", 1)], [("view", 1)], "disliked"),
        ([("dislike", 1)], [("purchase", 1)], 1),
    ],
)
def test_a_fold_in_meets_the_saved_events(saved, new, expected):
    folded = fold_in(reloaded(prepared(log_of(*saved))), arrow(log_of(*new, start=10)))
    assert fate(folded) == expected
    assert (
        fate(
            fold_in(
                folded,
                arrow(
                    log_of(*saved, *new).assign(
                        timestamp=lambda t: t.timestamp + 9 * (t.index >= len(saved)) * (t.user_id == "u")
                    )
                ),
            )
        )
        == expected
    )


def test_settings_beat_the_usual_weights():
    chosen = {"view": 2, "Page View": 3, "ping": 0}
    assert [weight_of(kind, chosen) for kind in ("viewed", "page_view", "BUY", "ping", "pong")] == [2, 3, 5, 0, None]
    assert fate(prepared(log_of(("view", 1), ("skip", 1)), {"events.weights.skip": -1})) == "disliked"
    assert fate(prepared(log_of(("buy", 1), ("refund", 1)), {"events.weights.refund": 0})) == 1


def test_a_few_events_of_unknown_kinds_are_ignored_and_many_are_refused(caplog):
    model = prepared(log_of(*[("view", 1)] * 8, ("ping", 1)))
    assert fate(model) == 1.6
    assert [*map(str, model.data.account.kinds)] == ["9 × view (weight 1)", "1 × ping (unknown, so ignored)"]
    assert "events.weights.ping" in caplog.text
    with pytest.raises(InputError, match=r"unknown kinds: 'ping'.*events\.weights\.ping.*columns\.event"):
        prepared(log_of(("ping", 1)))


def test_events_beside_ratings_are_read_only_on_request():
    table = log_of(("view", 1), ("dislike", 1)).drop(columns="count")
    assert not prepared(table.assign(rating=[2, 3, 5])).data.stats.implicit
    with pytest.raises(InputError, match="feedback = 'implicit'"):
        prepared(table.assign(rating=1))
    assert fate(prepared(table.assign(rating=1), {"feedback": "implicit"})) == "disliked"


def test_the_ranker_tells_purchases_from_views():
    """Users buy within one of eight aisles, and look around in another as much as a purchase weighs."""
    rng, rows = np.random.default_rng(0), []
    for user in range(800):
        bought, browsed = rng.choice(8, 2, replace=False)
        rows += [
            (user, 20 * browsed + item, "view", rng.random() / 2) for item in rng.choice(20, 4, False) for _ in range(5)
        ]
        rows += [(user, 20 * bought + item, "purchase", rng.random()) for item in rng.choice(20, 6, False)]
    log = pd.DataFrame(rows, columns=["user_id", "item_id", "event", "timestamp"]).eval(
        "timestamp = 1.7e9 + timestamp * 1e7"
    )
    aisles = log.query("event == 'purchase'").groupby("user_id").item_id.first() // 20
    table = lists(fit(log, {"model.rank": 8, "recommend.n": 5}))
    assert (table.item_id // 20 == table.user_id.map(aisles)).mean() > 0.9


def test_a_disliked_or_refunded_item_is_in_no_chart_and_is_no_reason():
    users = np.arange(1, 101)
    events = [
        pd.DataFrame({"user_id": users, "item_id": item, "event": kind, "timestamp": END + time})
        for item, kind, time in ((998, "dislike", 1), (999, "purchase", 1), (999, "refund", 2))
    ]
    model = fit(pd.concat([CLICKS.assign(event="view"), *events]), {"recommend.because": True})
    table = lists(model, [-1, *range(1, 151)])
    assert not {998, 999} & {*table.item_id, *table.because.explode()}
    assert 998 not in set(lists(changed(model, {"rules.allow_seen": True, "recommend.n": 200}), [1]).item_id)


def test_guests_count_toward_trends_and_nothing_else():
    rare = CLICKS.item_id.value_counts().index[-1]
    guests = pd.DataFrame(
        {"user_id": pd.array([None] * 80, "Int64"), "item_id": [rare] * 79 + [12345], "timestamp": END}
    )
    log = pd.concat([CLICKS, guests])
    with pytest.raises(InputError, match=r"events\.guests = true"):
        prepared(log)
    model, without = fit(log, {"events.guests": True}, blocks=3), fit(CLICKS)
    assert fold_in(model, arrow(guests)) is model
    assert lists(model, [-1]).item_id[0] == rare != lists(without, [-1]).item_id[0]
    assert (model.data.stats.users, model.data.stats.guests, model.data.account.counts()["used"]) == (150, 80, len(log))
    assert_same_lists(*(lists(changed(m, {"recommend.method": "interest"})) for m in (model, without)), atol=1e-3)


def orders():
    """Item 0 goes with 1 in many buyers' baskets, with 2 in 6 baskets of 6 buyers, and with 3 in 60 of one buyer."""
    rng = np.random.default_rng(0)
    baskets = [(user, [*rng.choice(np.arange(4, 40), 3, False), *[1] * (user % 5 == 0)]) for user in range(1000)]
    baskets += [(user, [0, 1] if user < 150 else [0, 2] if user < 156 else [0]) for user in range(250)]
    baskets += [(7, [0, 3])] * 60 + [(None, [38, 39])] * 90
    rows = [(user, item, f"o{number}") for number, (user, items) in enumerate(baskets) for item in items]
    return pd.DataFrame(rows, columns=["user_id", "item_id", "basket"]).astype({"user_id": "Int64"})


def test_bought_together_counts_baskets_and_no_handful_of_buyers_tops_it():
    log = orders()
    model = reloaded(fit(log, {"columns.basket": "basket", "events.guests": True, "model.rank": 4}, blocks=3))
    table = extra(model, "also_liked")
    assert by_user(table, "also_liked_id", "item_id")[0][0] == 1
    assert by_user(table, "also_liked_id", "item_id")[38][0] == 39  # from guests
    assert (
        by_user(extra(changed(model, {"also_liked.rank_by": "lift"}), "also_liked"), "also_liked_id", "item_id")[0][-1]
        == 1
    )

    has = pd.crosstab(log.basket, log.item_id).to_numpy()
    both, baskets = (has.T @ has)[table.item_id, table.also_liked_id], has.sum(axis=0)
    np.testing.assert_array_equal(table["count"], both)
    np.testing.assert_allclose(table.lift, both * len(has) / baskets[table.item_id] / baskets[table.also_liked_id])


def test_by_users_too_a_handful_cannot_top_it():
    log = orders().dropna().assign(user_id=lambda t: t.basket).query("item_id != 3").drop(columns="basket")
    assert by_user(extra(fit(log, {"model.rank": 4}), "also_liked"), "also_liked_id", "item_id")[0] == [1, 2]
