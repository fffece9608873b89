"""Inputs that must cost no more than their size calls for."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from recsys_spark.components import cooccurrence, holdout
from recsys_spark.components.features import Features
from recsys_spark.config.limits import MOST_ITEMS
from recsys_spark.data import dataset
from recsys_spark.kernels import hashing
from recsys_spark.lists import neighbors
from recsys_spark.lists.rules import Rules
from recsys_spark.methods.auto import Auto
from tests.helpers import TEXTBOOK, by_user, changed, fit, lists, movies, ordered, prepared, similar, trained

RATINGS, ITEMS = movies(500, 1500, 15_000)
BY_INTEREST = {"recommend.method": "interest", "interest.regularization": 20, "model.rank": 8, "model.sweeps": 2}
CRAWLER = pd.DataFrame({"user_id": 0, "item_id": np.arange(1, 30_000)})


@pytest.fixture(scope="module")
def model():
    return fit(RATINGS, BY_INTEREST, ITEMS)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_approximate_neighbours_have_the_recall_that_they_state(model, metric):
    exact = changed(model, {"neighbors.metric": metric})
    assert neighbors.neighbors(exact, Rules.of(exact).items)[1].exact
    approximate = changed(exact, {"neighbors.exact_up_to": 100})
    table, figures = neighbors.neighbors(approximate, Rules.of(approximate).items)
    found, truth = ordered(table), similar(exact)
    recall = (found.distance <= found.item_id.map(truth.groupby("item_id").distance.max()) + 1e-5).sum() / len(truth)
    assert not figures.exact and 0.95 <= recall < 1
    assert figures.recall == pytest.approx(recall, abs=0.01)
    assert (found.item_id != found.neighbor_id).all()


def test_the_textbooks_neighbours_are_exact_in_any_catalogue():
    assert TEXTBOOK["neighbors.exact_up_to"] >= MOST_ITEMS


def test_items_that_only_a_crawler_has_are_nobodys_neighbours():
    near = similar(fit(pd.concat([RATINGS[["user_id", "item_id"]], CRAWLER]), BY_INTEREST))
    assert near.neighbor_id.isin(RATINGS.item_id).all()


def test_a_crawler_adds_a_bounded_number_of_links_and_is_in_no_rehearsal():
    model = prepared(pd.concat([RATINGS[["user_id", "item_id"]], CRAWLER]))
    weights = trained(model, lambda _: [cooccurrence.Cooccurrence])[cooccurrence.Cooccurrence].weights
    assert np.count_nonzero(weights.getnnz(axis=1)) <= len(ITEMS) + dataset._LONG_HISTORY
    assert holdout.sample_of(model).ratings.nnz == len(RATINGS)


def test_a_rehearsal_has_a_bounded_catalogue(model, monkeypatch):
    monkeypatch.setattr(holdout, "_SAMPLED_ITEMS", 200)
    narrow, sample = holdout.narrowed(model, holdout.sample_of(model))
    kept = narrow.data.catalog.ids.cast(pa.int64()).to_pylist()
    counts = RATINGS.item_id.value_counts()
    assert counts[kept].sum() == counts.nlargest(200).sum()
    np.testing.assert_array_equal(sample.ratings.getnnz(axis=0), counts[kept])
    assert narrow[Features].sparse.shape[0] == 200


@pytest.mark.parametrize("cap", [1, 3])
def test_a_cap_leaves_a_list_short_only_if_nothing_else_fits(cap):
    rare = ITEMS.item_id.isin(RATINGS.item_id.value_counts().index[-4:])
    shelves = np.where(rare, "rare|" + ITEMS.genres, "common")
    shelves[7] = "|".join(["common", *map(str, range(50))])
    items = ITEMS.assign(shelf=shelves)
    capped = fit(
        RATINGS[RATINGS.user_id < 60],
        BY_INTEREST | {"rules.category_column": "shelf", "rules.max_per_category": cap},
        items,
    )
    shelves_of, seen = (
        {item: set(names.split("|")) for item, names in zip(items.item_id, shelves, strict=True)},
        by_user(RATINGS),
    )
    for user, listed in by_user(lists(capped)).items():
        counts = pd.Series([shelf for item in listed for shelf in shelves_of[item]]).value_counts()
        full = set(counts.index[counts == cap])
        assert counts.max() <= cap and len(set(listed) - set(seen[user])) == len(listed)
        assert all(shelves_of[item] & full for item in set(items.item_id) - {*listed, *seen[user]})


def test_a_cap_that_cannot_be_met_ranks_each_user_once(monkeypatch):
    ratings, items = movies(60, 600, 900)
    model = fit(
        ratings, {"rules.category_column": "shelf", "rules.max_per_category": 2}, items.assign(shelf=items.item_id > 2)
    )
    ranked, shortlist = [], Auto.shortlist
    monkeypatch.setattr(
        Auto, "shortlist", lambda self, users, *rest: ranked.append(len(users)) or shortlist(self, users, *rest)
    )
    assert lists(model).groupby("user_id").size().max() == 4
    assert sum(ranked) == 60


def test_long_ids_are_hashed_in_pieces(monkeypatch):
    text = pa.array([str(number) * number for number in range(200)])
    whole = hashing.hash_text(text)
    monkeypatch.setattr(hashing, "_BYTES_AT_ONCE", 100)
    np.testing.assert_array_equal(hashing.hash_text(text), whole)
