"""What every method must do with event logs, a changing catalogue, and limits for each user."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

from recsys_spark import InputError
from recsys_spark.methods.registry import METHOD_NAMES
from tests.helpers import assert_same_lists, by_user, changed, extra, fit, lists, movies, similar, with_items

PAIR = ["user_id", "item_id"]
RATINGS, ALL_ITEMS = movies()
ALL_ITEMS = ALL_ITEMS.assign(sold_in=np.array(["UK", "US|uk", "US"])[ALL_ITEMS.item_id % 3])
WITHDRAWN, NEW = {1, 2, 3}, set(range(81, 91))
RATINGS, ITEMS = RATINGS[~RATINGS.item_id.isin(NEW)], ALL_ITEMS[~ALL_ITEMS.item_id.isin(WITHDRAWN)]
_VIEWS = RATINGS.assign(event=np.where(RATINGS.rating >= 4, "purchase", "view"), basket=RATINGS.timestamp // 10**7)
EVENTS = (
    pd.concat(
        [
            _VIEWS,
            _VIEWS.query("rating == 5").assign(event="refund", timestamp=lambda rows: rows.timestamp + 1),
            _VIEWS.query("rating <= 2").assign(event="dislike"),
            _VIEWS.query("rating == 4").assign(timestamp=lambda rows: rows.timestamp + 10**6),
            _VIEWS[::9].assign(user_id=None),
        ]
    )
    .astype({"user_id": "Int64"})
    .drop(columns="rating")
)
SHOP = {"events.guests": True, "columns.basket": "basket"}
ASKED = [*range(1, 41), 999]
USERS = pd.DataFrame({"user_id": ASKED, "region": [["uk", " US", None][user % 3] for user in ASKED]})
OWN = pd.DataFrame([(user, 4 + (7 * user + step) % 87) for user in ASKED for step in range(0, 75, 5)], columns=PAIR)


@cache
def base(events):
    return fit(EVENTS if events else RATINGS, {"model.rank": 8} | (SHOP if events else {}), ITEMS)


@pytest.fixture(params=[False, True], ids=["ratings", "events"])
def any_model(request):
    return base(request.param)


@pytest.fixture(params=METHOD_NAMES)
def model(any_model, request):
    return changed(any_model, {"recommend.method": request.param})


def assert_full(table, users=ASKED, n=10):
    assert by_user(table, "rank") == {user: list(range(1, n + 1)) for user in users}
    assert not table.duplicated(PAIR).any()
    assert table.merge(RATINGS, on=PAIR).empty
    assert not WITHDRAWN & set(table.item_id)
    assert (table.groupby("user_id").score.diff().dropna() <= 0).all()


def check_withdrawn_items(model):
    assert_full(table := lists(model, ASKED))
    assert set(lists(changed(model, {"rules.unlisted_items": "allow", "recommend.n": 90}), [999]).item_id) >= WITHDRAWN
    return table


def check_own_candidates(model):
    table = lists(changed(model, {"recommend.n": 20}), allowed_items=OWN)
    unseen = OWN.merge(RATINGS, how="left").query("rating.isna()")
    assert {user: set(items) for user, items in by_user(table).items()} == {
        u: set(i) for u, i in by_user(unseen).items()
    }
    return table


def check_match(model):
    table = lists(changed(model, {"rules.match.region": "sold_in"}), USERS)
    assert_full(table, USERS.dropna().user_id)
    assert all(
        row.region.strip().lower() in row.sold_in.lower() for row in table.merge(USERS).merge(ITEMS).itertuples()
    )
    return table


def check_groups(model):
    table = lists(changed(model, {"recommend": {"group_by": "sold_in", "groups": 2, "n": 4, "because": True}}), ASKED)
    places = (
        table.sort_values(["group_rank", "rank"])
        .groupby("user_id")
        .apply(lambda rows: [*zip(rows.group_rank, rows["rank"], strict=True)])
    )
    assert dict(places) == {user: [(group, rank) for group in (1, 2) for rank in range(1, 5)] for user in ASKED}
    assert (table.groupby("user_id").group.nunique() == 2).all()
    assert not table.duplicated(PAIR).any()
    assert table.merge(RATINGS, on=PAIR).empty
    assert all(row.group.lower() in row.sold_in.lower() for row in table.merge(ITEMS).itertuples())
    return table.sort_values(["user_id", "group_rank", "rank"], ignore_index=True)


def check_new_item_share(model):
    table = lists(changed(model, {"recommend": {"new_item_share": 0.2, "because": True}}), ASKED)
    assert_full(table)
    assert table.item_id.isin(NEW).groupby(table.user_id).sum().min() >= 2
    assert set(table.item_id[table.source == "new_item"]) <= NEW
    return table


def check_todays_items(model):
    today = pd.concat([ITEMS.query("item_id > 10"), ITEMS.query("item_id == 40").assign(item_id=500)])
    model = with_items(model, today)
    assert_full(table := lists(model, ASKED))
    assert table.item_id.min() > 10
    assert set(lists(changed(model, {"recommend.n": 100}), [999]).item_id) == set(today.item_id)
    return table


def check_repeats(model):
    table = lists(changed(model, {"rules.hide_seen_days": 300, "recommend.n": 100}), [5])
    own, cut = RATINGS.query("user_id == 5 and 2 < rating < 4"), RATINGS.timestamp.max() - 300 * 86_400
    assert set(own.item_id) & set(table.item_id) == set(own.item_id[own.timestamp < cut]) - WITHDRAWN != set()
    return table


CHECKS = [
    check_withdrawn_items,
    check_own_candidates,
    check_match,
    check_groups,
    check_new_item_share,
    check_todays_items,
    check_repeats,
]


@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.__name__)
def test_every_method(model, check):
    check(model)


@pytest.mark.parametrize("method", ["auto", "collaborative", "item_based", "weighted", "trending"])
def test_own_candidates_keep_the_order_of_a_whole_ranking(any_model, method):
    model = changed(any_model, {"recommend": {"method": method, "n": 90}})
    own, whole = (
        table.query("source != 'popular' and item_id <= 80")
        for table in (lists(model, allowed_items=OWN), lists(model, ASKED))
    )
    both = own.merge(whole, on=PAIR)
    assert len(both) == len(own) > 100
    np.testing.assert_allclose(both.score_x, both.score_y, atol=1e-4)


def test_the_same_item_table_today_changes_nothing(model):
    assert_same_lists(lists(with_items(model, ITEMS[::-1])), lists(model), atol=2e-3)


def check_tables(model):
    near, together = similar(model), extra(changed(model, {"also_liked.min_count": 2}), "also_liked")
    audiences = extra(changed(model, {"audiences.n": 20}), "audiences")
    assert set(near.item_id) == set(audiences.item_id) == set(ITEMS.item_id)
    assert not WITHDRAWN & {*near.neighbor_id, *together.item_id, *together.also_liked_id}
    assert 0 < near.neighbor_id.isin(NEW).groupby(near.item_id).sum().max() <= 2
    assert len(together) > 20
    assert audiences.merge(RATINGS, on=PAIR).empty
    assert (audiences.groupby("item_id").score.diff().dropna() <= 0).all()
    return near, together, audiences


def test_neighbours_rules_and_audiences_follow_the_catalogue(any_model):
    check_tables(any_model)


@pytest.mark.parametrize(
    ("settings", "users", "message"),
    [
        ({"rules.match.region": "sold_in"}, None, "Give --users"),
        ({"rules.match.region": "country"}, USERS, "rules.match names 'country'"),
        ({"rules.match": [["region", "genres"]]}, USERS, "no user's 'region' is any item's 'genres'"),
        ({"rules.match.region": "sold_in"}, pd.concat([USERS, USERS.assign(region="FR")]), "has rows that differ"),
        ({"recommend.group_by": "kind"}, None, "recommend.group_by names 'kind'"),
        ({"recommend": {"group_by": "genres", "diversity": 0.5}}, None, "Unset recommend.diversity"),
    ],
)
def test_limits_that_cannot_hold_are_refused(settings, users, message):
    with pytest.raises(InputError, match=message):
        lists(changed(base(False), settings), users)
