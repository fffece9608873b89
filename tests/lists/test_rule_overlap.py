"""A rule whose ids match nothing is most likely misspelt."""

import pandas as pd
import pytest

from recsys_spark import InputError
from tests.helpers import SMALL_TEXTBOOK, by_user, changed, fit, lists, movies

RATINGS, _ = movies()
USER, ITEM = int(RATINGS.user_id[0]), int(RATINGS.item_id[0])


@pytest.fixture(scope="module")
def model():
    return fit(RATINGS, SMALL_TEXTBOOK, blocks=2)


@pytest.mark.parametrize("name", ["allowed_items", "blocked_items"])
def test_item_rules_that_match_no_item_are_refused(model, name):
    with pytest.raises(InputError, match=f"rules.{name} share no item_id"):
        lists(model, **{name: {"item_id": [-1, -2]}})
    with pytest.raises(InputError, match=f"rules.{name} share no item_id"):
        lists(changed(model, {f"rules.{name}": [-1]}))


@pytest.mark.parametrize(("user", "item", "named"), [(-1, ITEM, "user_id"), (USER, -1, "item_id")])
def test_exclusions_that_match_no_user_or_no_item_are_refused(model, user, item, named):
    with pytest.raises(InputError, match=named):
        lists(model, exclusions={"user_id": [user], "item_id": [item]})


def test_empty_rule_tables_are_fine(model):
    nothing = RATINGS[["user_id", "item_id"]][:0]
    pd.testing.assert_frame_equal(lists(model, exclusions=nothing, blocked_items=nothing[["item_id"]]), lists(model))


def test_a_new_user_may_have_exclusions(model):
    first = by_user(lists(model, [-1]))[-1][0]
    assert first not in by_user(lists(model, [-1], exclusions={"user_id": [-1], "item_id": [first]}))[-1]
