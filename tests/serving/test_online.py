import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from recsys_spark import InputError, RecommenderModel
from recsys_spark.cli import main
from recsys_spark.data.history import Users
from recsys_spark.ranking.evidence import Evidence
from recsys_spark.serving import OnlineModel
from recsys_spark.store import saving
from tests.helpers import ROOT, assert_same_lists, fold_in, lists, movies, ordered, published, sets

RATINGS, ITEMS = movies()
ITEMS = ITEMS.assign(region=np.where(ITEMS.item_id % 2, "north", "south"))
LOOKED_UP = ("exclusions", "blocked_items", "item_filter")
USERS = sorted(set(RATINGS.user_id))


@pytest.fixture(scope="module")
def output(spark, tmp_path_factory):
    """With rules that need Spark, in several blocks, and in row groups of a few users."""
    folder = tmp_path_factory.mktemp("serving")
    excluded = pd.DataFrame({"user_id": [1] * 30 + [9999] * 30, "item_id": [*range(1, 31)] * 2})
    for name, table in {"ratings": RATINGS, "items": ITEMS, "excluded": excluded, "blocked": ITEMS[40:50]}.items():
        table.to_parquet(folder / f"{name}.parquet")
    settings = {"rules.exclusions": f"{folder}/excluded.parquet", "rules.blocked_items": f"{folder}/blocked.parquet"}
    settings |= {"rules.item_filter": "year >= 1980", "recommend.because": True, "output.report": False}
    settings |= {"engine.blocks": 3, "engine.exchange": "memory", "model.rank": 8}
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(saving._FOR_SINGLE_ROWS, "parquet.block.size", "2000")
        main(
            [
                "run",
                *(f"--{n}={folder}/{n}.parquet" for n in ("ratings", "items")),
                f"--output={folder}/out",
                *sets(settings),
            ]
        )
    for name in ("excluded", "blocked"):
        (folder / f"{name}.parquet").unlink()
    return folder / "out"


@pytest.fixture(scope="module")
def model(output):
    return OnlineModel.load(output)


def test_threads_get_the_batchs_lists_and_reasons(model, output):
    with ThreadPoolExecutor(4) as pool:
        found = ordered(pd.concat(pool.map(model.recommend, USERS)))
    expected = published(output, "recommendations")
    assert_same_lists(found, expected)
    assert found.dtypes.equals(expected.dtypes)
    assert (found.because.map(tuple) == expected.because.map(tuple)).mean() > 0.99
    np.testing.assert_allclose(found.predicted_rating.sum(), expected.predicted_rating.sum(), rtol=1e-4)


def test_neighbours_are_the_batchs(model, output):
    expected = published(output, "item_neighbors")
    pd.testing.assert_frame_equal(ordered(pd.concat(map(model.neighbors, ITEMS.item_id))), expected, atol=1e-5)
    assert model.neighbors("no such item").empty


def test_rules_hold_for_strangers_sessions_and_candidates(model):
    barred = {*ITEMS.item_id[40:50], *ITEMS.item_id[ITEMS.year < 1980]}
    assert set(model.recommend(9999, n=90).item_id) == set(ITEMS.item_id) - barred - set(range(1, 31))
    assert set(model.recommend(history=[5, 6], exclude=[7], n=90).item_id) == set(ITEMS.item_id) - barred - {5, 6, 7}
    ranking, wanted = model.recommend(2, n=90), list(range(20, 60))
    assert set(model.recommend(2, candidates=[*wanted, "unknown"]).item_id) == set(ranking.item_id) & set(wanted)
    assert model.recommend(2, candidates=[]).empty


def test_a_history_is_folded_in_as_the_batch_does_it(spark, model, output):
    whole = RecommenderModel.load(spark, output, {f"rules.{rule}": None for rule in LOOKED_UP}).fitted
    events = pd.DataFrame(
        {"item_id": [5, 6, 70], "rating": [5, 0.5, 4], "timestamp": RATINGS.timestamp.max() + np.arange(3)}
    )
    rules = {"allowed_items": model.recommend(n=90)[["item_id"]]}
    for user in (2, 5000):
        folded = fold_in(whole, events.assign(user_id=user))
        assert_same_lists(model.recommend(user, history=events), lists(folded, [user], **rules))
    assert model.recommend(2, history=["unknown"]).equals(model.recommend(2, history=[]))
    assert not model.recommend(history=[5, 6]).score.equals(model.recommend(history=[6, 5]).score)


def test_a_cart_weighs_as_much_as_a_long_history(model):
    user = str(RATINGS.user_id.value_counts().index[0])
    block = model._sessions.added_to(model._opened.block_of(user), user, pa.array(["5", "6"]))
    views = Evidence(model._maker.lister.scorer.signals, Users(block, np.array([0]))).views
    assert views.weights["all"][0, block.session].sum() == pytest.approx(0.5, abs=1e-5)


def test_match_takes_the_users_values(output):
    model = OnlineModel.load(output, {"rules.match.region": "region"})
    assert set(model.recommend(2, attributes={"region": "North"}).item_id % 2) == {1}
    with pytest.raises(InputError, match="attributes"):
        model.recommend(2)


def test_bad_calls_are_named(model, output):
    for arguments, message in [
        ({"history": "12"}, "list of ids"),
        ({"candidates": [1.5]}, "integers or strings"),
        ({"n": 0}, "whole number"),
        ({"history": pd.DataFrame({"thing": [1]})}, "no item column"),
        ({"history": RATINGS}, "several users"),
    ]:
        with pytest.raises(InputError, match=message):
            model.recommend(2, **arguments)
    with pytest.raises(InputError, match="item_filter needs Spark"):
        OnlineModel.load(output, {"rules.item_filter": "year > 2000"})
    with pytest.raises(InputError, match="no model at"):
        OnlineModel.load(output.parent / "elsewhere")


@pytest.mark.parametrize("fixture", sorted((ROOT / "tests" / "fixtures").glob("format-*")), ids=lambda path: path.name)
@pytest.mark.parametrize("method", ["item_based", "user_based"])
def test_models_of_every_format_are_served(fixture, method):
    expected = ordered(pd.read_parquet(fixture / "lists.parquet").query("method == @method and source != 'popular'"))[
        :30
    ]
    model = OnlineModel.load(fixture / "model", {"recommend.method": method})
    found = pd.concat(model.recommend(user, n=3) for user in expected.user_id.unique())
    assert len(found.merge(expected, on=["user_id", "rank", "item_id"])) == len(expected)


def test_it_needs_neither_spark_nor_java_and_holds_no_users(model, output):
    script = f"""
import sys
sys.modules["pyspark"] = sys.modules["py4j"] = None
from recsys_spark.serving import OnlineModel
model = OnlineModel.load({str(output)!r})
assert len(model.recommend(2, history=[5])) == len(model.neighbors(5)) == 10
"""
    subprocess.run([sys.executable, "-c", script], env={"PATH": ""}, cwd=ROOT, check=True)
    assert len(model._model.users.first().history) == 0
    assert len(model._opened.block_of("2").history) == 1
