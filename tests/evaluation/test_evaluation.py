import tomllib
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
from pyspark.ml.evaluation import RankingEvaluator

from recsys_spark import InputError
from recsys_spark.blocks.local import LocalRuntime
from recsys_spark.blocks.spark import SparkRuntime
from recsys_spark.components.model import Training
from recsys_spark.config import loading
from recsys_spark.data import cleaning
from recsys_spark.evaluation import comparison, splits, tuning
from recsys_spark.kernels.ranking import list_metrics
from recsys_spark.lists.rules import Rules
from tests.helpers import (
    SMALL_TEXTBOOK,
    arrow,
    by_user,
    factors,
    latest,
    lists,
    manifest,
    movies,
    predict,
    published,
    trained,
)

RATINGS, ITEMS = movies()
PAIR = ["user_id", "item_id"]


def held_out(ratings, choices=None, test=None, blocks=2):
    """A model of the training rows, the split, and the held-out rows."""
    settings = loading.resolve(choices or {})
    split = splits.split(
        LocalRuntime(blocks=blocks), arrow(ratings), None if test is None else arrow(test), None, settings
    )
    rows = [
        (int(block.history.user_ids[user].as_py()), int(block.item_ids[item].as_py()))
        for block in split.test.collect()
        for user, item in zip(*block.history.ratings.nonzero(), strict=True)
    ]
    return split.model, split, ratings.merge(pd.DataFrame(sorted(rows), columns=PAIR), how="right")


def test_a_worked_example():
    figures = list_metrics(np.array([[True, False, True, False]]), np.array([3]), 4)
    ndcg = (1 + 1 / 2) / (1 + 1 / np.log2(3) + 1 / 2)
    expected = {"precision": 2 / 4, "recall": 2 / 3, "ndcg": ndcg, "map": (1 + 2 / 3) / 3, "hit_rate": 1}
    assert {name: value[0] for name, value in figures.items()} == pytest.approx(expected)


def test_the_figures_equal_mllibs_and_plain_sums(spark):
    model, split, test = held_out(RATINGS, {"evaluate.liked": 4, "evaluate.split": "random", "recommend.n": 5})
    model, measured = comparison.measure_method(trained(model), Rules.of(model), split.test, "auto", Training())
    rows = [asdict(group) for group in measured.figures]
    table, liked = lists(model, list(test.user_id.unique())), by_user(test[test.rating >= 4])
    pairs = [([*map(float, by_user(table)[user])], [*map(float, items)]) for user, items in liked.items()]
    frame = spark.createDataFrame(pairs, "prediction array<double>, label array<double>")
    names = {"precision": "precisionAtK", "recall": "recallAtK", "ndcg": "ndcgAtK", "map": "meanAveragePrecisionAtK"}
    expected = {mine: RankingEvaluator(metricName=theirs, k=5).evaluate(frame) for mine, theirs in names.items()}

    error = test.merge(predict(model, test)).eval("prediction - rating")
    counts = pd.concat([RATINGS, test]).drop_duplicates(keep=False).item_id.value_counts()
    expected |= {
        "rmse": np.sqrt((error**2).mean()),
        "mae": error.abs().mean(),
        "hit_rate": np.mean([bool(set(listed) & set(wanted)) for listed, wanted in pairs]),
        "coverage": table.item_id.nunique() / len(counts),
        "novelty": -np.log2(counts[table.item_id] / model.data.stats.users).mean(),
    }
    assert {name: rows[0][name] for name in expected} == pytest.approx(expected)
    assert rows[0]["test_ratings"] == len(test) == sum(row["test_ratings"] for row in rows[1:])


def test_the_time_split_is_the_default_and_trains_only_on_the_past():
    model, split, test = held_out(RATINGS)
    assert split.name == "time"
    assert len(test) == pytest.approx(0.2 * len(RATINGS), abs=2)
    assert model.data.stats.ratings == (RATINGS.timestamp < test.timestamp.min()).sum() == len(RATINGS) - len(test)
    assert held_out(RATINGS.drop(columns="timestamp"))[1].name == "random"
    with pytest.raises(InputError, match="timestamps"):
        held_out(RATINGS.drop(columns="timestamp"), {"evaluate.split": "last"})


def test_later_clicks_do_not_add_to_an_earlier_count():
    clicks = pd.DataFrame({"user_id": 1, "item_id": [1, 2, 3, 4, 1], "timestamp": range(5)})
    assert held_out(clicks, blocks=1)[0].users.first().history.ratings.toarray().tolist() == [[1, 1, 1, 1]]


def test_leave_last_holds_out_each_users_latest_rating():
    several = RATINGS.groupby("user_id").filter(lambda rows: len(rows) > 1)
    expected = several.sort_values("timestamp").groupby("user_id").tail(1).sort_values(PAIR, ignore_index=True)
    pd.testing.assert_frame_equal(held_out(RATINGS, {"evaluate.split": "last"})[2], expected)
    _, split, by_position = held_out(RATINGS.rename(columns={"timestamp": "position"}))
    assert split.name == "last"
    assert by_position[PAIR].equals(expected[PAIR])


@pytest.mark.parametrize("name", ["random", "last", "time"])
def test_a_split_ignores_blocks_order_and_the_unit_of_time(name):
    expected = held_out(RATINGS, {"evaluate.split": name})[2][PAIR]
    for times in (
        RATINGS.timestamp * 1000,
        pd.to_datetime(RATINGS.timestamp, unit="s", utc=True).dt.tz_convert("Asia/Tokyo"),
    ):
        assert held_out(RATINGS.assign(timestamp=times)[::-1], {"evaluate.split": name}, blocks=5)[2][PAIR].equals(
            expected
        )


def test_changing_the_test_ratings_changes_no_mean_factor_or_list():
    model, _, test = held_out(RATINGS)
    other = held_out(RATINGS.assign(rating=RATINGS.rating.mask(RATINGS.timestamp >= test.timestamp.min(), 6)))[0]
    model, other = trained(model), trained(other)
    pd.testing.assert_frame_equal(lists(model), lists(other), check_exact=True)
    pd.testing.assert_frame_equal(factors(model)[1], factors(other)[1], check_exact=True)


def test_test_pairs_that_were_trained_on_do_not_count():
    model, split, _ = held_out(RATINGS[:2000], {"evaluate.methods": ["popular"]}, test=RATINGS[1500:])
    _, compared = comparison.compare(model, Rules.of(model), split.test, Training())
    assert compared.figures["popular"][0].test_ratings == len(RATINGS) - 2000


def test_tuning_finds_a_better_penalty_and_reads_and_cleans_once(monkeypatch):
    choices = SMALL_TEXTBOOK | {"model.regularization": 0.01, "tune.grid.model.regularization": [0.1, 5.0]}
    calls = []

    def counted(function):
        return lambda *arguments: calls.append(function.__name__) or function(*arguments)

    for owner, name in ((LocalRuntime, "deal"), (cleaning, "clean")):
        monkeypatch.setattr(owner, name, counted(getattr(owner, name)))
    model, split, _ = held_out(RATINGS, choices)
    best, trials = tuning.search(split, Rules.of(model), lambda changes: loading.resolve(choices, changes), Training())
    assert (best, len(trials), calls) == ({"model.regularization": 5.0}, 3, ["deal", "clean"])
    assert trials[2].figures.rmse < trials[0].figures.rmse


@pytest.mark.slow
def test_evaluating_and_tuning_on_spark_give_the_same_figures(spark):
    choices = SMALL_TEXTBOOK | {
        "model.sweeps": 2,
        "evaluate.methods": ["collaborative"],
        "tune.grid.model.regularization": [8.0],
    }

    def best_and_rows(runtime, ratings):
        split = splits.split(runtime, ratings, None, None, loading.resolve(choices))
        rules = Rules.of(split.model)
        _, compared = comparison.compare(split.model, rules, split.test, Training())
        best, trials = tuning.search(split, rules, lambda changes: loading.resolve(choices, changes), Training())
        runtime.close()
        return best, [*compared.rows(), *(trial.as_row() for trial in trials)]

    best, rows = best_and_rows(SparkRuntime(spark, 3), spark.createDataFrame(RATINGS))
    expected_best, expected_rows = best_and_rows(LocalRuntime(3), arrow(RATINGS))
    assert best == expected_best
    assert rows == [pytest.approx(row) for row in expected_rows]


def test_the_commands_print_and_save_their_tables(cli, tmp_path):
    RATINGS.to_parquet(ratings := tmp_path / "ratings.parquet")
    printed = cli("evaluate", "--ratings", ratings, "--output", tmp_path / "evaluate")
    table = published(tmp_path / "evaluate", "metrics")
    assert {"auto", "trending", "most_popular", "global_mean"} <= set(table.method)
    assert {"all", "light", "heavy"} <= set(table.users)
    assert f"{table.ndcg[0]:.4f}" in printed

    cli(
        "tune",
        "--ratings",
        ratings,
        "--output",
        tmp_path / "tune",
        "--set",
        "tune.grid.model.rank=[2, 4]",
        "--set",
        "seed=3",
    )
    config = latest(tmp_path / "tune") / "best.toml"
    assert loading.flatten(tomllib.loads(config.read_text())) == {"seed": 3} | manifest(tmp_path / "tune")["best"]
    cli("train", "--ratings", ratings, "--config", config, "--output", tmp_path / "train")
