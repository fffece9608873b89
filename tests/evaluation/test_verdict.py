import numpy as np
import pandas as pd
import pytest
from scipy import stats

import recsys_spark
from recsys_spark import InputError
from recsys_spark.blocks.local import LocalRuntime
from recsys_spark.components.model import Training
from recsys_spark.config import loading
from recsys_spark.evaluation import comparison, splits
from recsys_spark.evaluation.verdict import verdict
from recsys_spark.lists.rules import Rules
from tests.helpers import arrow, by_user, changed, latest, lists, manifest, movies, predict, published, sets

RATINGS, ITEMS = movies(300, 90, 5000)
IS_LATER = RATINGS.timestamp > RATINGS.timestamp.quantile(0.8)
TRAIN, TEST = RATINGS[~IS_LATER], RATINGS[IS_LATER]
LIKED = TEST.query("rating >= 4")
ORACLE = LIKED.assign(rank=LIKED.groupby("user_id").cumcount())[["user_id", "rank", "item_id"]]
SETTINGS = {"evaluate": {"liked": 4, "methods": ["auto"]}, "model.rank": 4}


def compared(given=None, test=TEST):
    split = splits.split(LocalRuntime(3), arrow(TRAIN), arrow(test), None, loading.resolve(SETTINGS))
    given = None if given is None else arrow(given)
    return comparison.compare(split.model, Rules.of(split.model), split.test, Training(), given)


def ndcg_by_user(table):
    listed, discount = by_user(table), 1 / np.log2(np.arange(2, 12))
    return np.array(
        [
            np.isin(listed[user], items) @ discount / discount[: len(items)].sum()
            for user, items in by_user(LIKED).items()
        ]
    )


def test_the_intervals_equal_a_paired_t_test_and_a_bootstrap_of_users():
    model, result = compared()
    assert result.baselines == {"ndcg": "trending", "rmse": "item_mean"}
    users = list(LIKED.user_id.unique())
    ours, charts = (ndcg_by_user(lists(changed(model, {"recommend.method": m}), users)) for m in ("auto", "trending"))
    expected = (ours - charts).mean(), *stats.ttest_rel(ours, charts).confidence_interval()
    assert result.differences["ndcg"]["auto"]["all"] == pytest.approx(expected)

    both = TEST.merge(predict(model, TEST))
    means = both.item_id.map(TRAIN.groupby("item_id").rating.mean()).fillna(TRAIN.rating.mean())
    errors = pd.DataFrame({"ours": (both.prediction - both.rating) ** 2, "theirs": (means - both.rating) ** 2, "n": 1})
    sums = errors.groupby(both.user_id).sum().to_numpy()
    drawn = sums[np.random.default_rng(0).integers(len(sums), size=(4000, len(sums)))].sum(axis=1)
    gaps = np.sqrt(drawn[:, 0] / drawn[:, 2]) - np.sqrt(drawn[:, 1] / drawn[:, 2])
    assert result.differences["rmse"]["auto"]["all"] == pytest.approx(np.quantile(gaps, [0.5, 0.025, 0.975]), abs=0.003)


def test_our_own_lists_given_back_score_the_same_in_any_order_and_numbering():
    model, _ = compared()
    own = lists(changed(model, {"recommend.n": 15}), list(TEST.user_id.unique()))[["user_id", "rank", "item_id"]]
    _, result = compared(own.assign(rank=(own["rank"] * 10 - 10).astype(str), item_id=own.item_id.astype(str))[::-1])
    for ours, theirs in zip(result.figures["auto"], result.figures["given"], strict=True):
        assert (ours.ndcg, ours.recall, ours.coverage, ours.novelty) == (
            theirs.ndcg,
            theirs.recall,
            theirs.coverage,
            theirs.novelty,
        )
    assert "cannot be told apart from the `given` lists" in verdict(result, "auto", 10)


def test_given_lists_get_credit_for_items_that_we_never_saw_but_only_once():
    test = pd.DataFrame({"user_id": [1, 1, 2], "item_id": [998, 999, 999], "rating": 5.0})
    _, result = compared({"user_id": [1] * 5, "rank": range(5), "item_id": [999, 999, 998, 1234, 1]}, test)
    assert result.figures["given"][0].ndcg == pytest.approx((1 + 1 / 2) / (1 + 1 / np.log2(3)) / 2)
    said = verdict(result, "auto", 10)
    assert all(
        caveat in said for caveat in ("lack 1 of the 2 held-out", "4.0 items on average", "25% of their entries")
    )


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (ORACLE.assign(rank=1), "rank 1 twice"),
        (ORACLE.assign(rank="top"), "has the rank 'top'"),
        (ORACLE.assign(rank=np.nan), "has no rank"),
        (ORACLE.assign(rank=1 / (ORACLE["rank"] + 2)), "a score is no rank"),
        (ORACLE.assign(user_id=ORACLE.user_id + 9000), "None of the .* held-out user"),
        (ORACLE.assign(item_id=ORACLE.item_id + 9000), "share no item_id"),
        (ORACLE[:0], "None of the .* held-out user"),
    ],
)
def test_lists_that_cannot_be_judged_are_refused(given, message):
    with pytest.raises(InputError, match=message):
        compared(given)


@pytest.mark.slow
def test_the_command_and_the_call_end_in_the_same_verdict(spark, cli, tmp_path, capsys):
    for name, table in {"ratings": TRAIN, "test": TEST, "lists": ORACLE}.items():
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    flags = [f"--{name}={tmp_path / name}.csv" for name in ("ratings", "test", "lists")]
    settings = loading.flatten(SETTINGS)
    printed = cli("evaluate", *flags, "--output", tmp_path / "out", *sets(settings))
    printed = [line for line in printed.strip().splitlines() if not line[:4].isdigit()]  # without the log
    said = manifest(tmp_path / "out")["verdict"]
    assert printed[-1] == f"Verdict: {said}"
    assert "the best baseline, `trending`" in said
    assert "`auto` loses to the `given` lists" in said
    by_ndcg = published(tmp_path / "out", "metrics").query("users == 'all'").nlargest(4, "ndcg").method
    assert [line.split()[0] for line in printed[-8:-2]] == [*by_ndcg, "item_mean", "global_mean"]
    assert said.replace("`", "") in (latest(tmp_path / "out") / "report.html").read_text()

    train, test, given = map(spark.createDataFrame, (TRAIN, TEST, ORACLE))
    table = recsys_spark.evaluate(train, test=test, lists=given, settings=settings | {"engine.blocks": 2}).toPandas()
    assert capsys.readouterr().out.strip().splitlines()[-1] == printed[-1]
    saved = published(tmp_path / "out", "metrics")
    pd.testing.assert_frame_equal(
        *(t.sort_values(["method", "users"], ignore_index=True) for t in (table, saved)), atol=1e-4
    )
