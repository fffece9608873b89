"""An output folder that release 0.2.1 wrote, in two nights at three blocks, goes on working."""

import shutil

import pandas as pd
import pytest

from recsys_spark import read_latest
from tests.helpers import ROOT, assert_same_lists, latest, manifest, movies, ordered, published, sets

RATINGS, ITEMS = movies(60, 40, 600)
SETTINGS = {"model.rank": 4, "model.sweeps": 2, "interest.sweeps": 2, "output.report": False}


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(ROOT / "tests" / "fixtures" / "output-format-1", tmp_path / "old")


@pytest.fixture
def next_night(cli, old, tmp_path):
    def run(ratings, *options, status=0):
        ratings.to_parquet(tmp_path / "ratings.parquet")
        ITEMS.to_parquet(tmp_path / "items.parquet")
        tables = ["--ratings", tmp_path / "ratings.parquet", "--items", tmp_path / "items.parquet"]
        return cli("run", *tables, "--output", old, "--run-id", "night-3", *sets(SETTINGS), *options, status=status)

    return run


def test_its_latest_run_is_read_and_an_earlier_one_promoted(spark, cli, old):
    assert latest(old).name == "night-2"
    assert_same_lists(ordered(read_latest(spark, old).toPandas()), published(old, "recommendations"))
    cli("promote", "--output", old, "--run-id", "night-1")
    assert latest(old).name == "night-1"


def test_its_model_gives_the_same_predictions_and_trains_a_ranker_for_its_lists(cli, old, tmp_path):
    cli("recommend", "--model", old, "--output", tmp_path / "lists")
    now, before = published(tmp_path / "lists", "recommendations"), published(old, "recommendations")
    assert now[["user_id", "rank", "source"]].equals(before[["user_id", "rank", "source"]])
    assert len(now.merge(before, on=["user_id", "item_id"])) > len(now) / 2
    cli("predict", "--model", old, "--pairs", latest(old) / "predictions", "--output", tmp_path / "scores")
    pd.testing.assert_frame_equal(
        published(tmp_path / "scores", "predictions"), published(old, "predictions"), atol=1e-5
    )


def test_the_next_night_starts_warm_and_passes_the_gates(next_night, old):
    next_night(RATINGS, "--warm-start", old)
    assert (latest(old).name, manifest(old)["failed_gates"]) == ("night-3", [])
    assert manifest(old)["warm_start"].endswith("runs/night-2/model")


def test_a_damaged_next_night_is_stopped(next_night, old):
    assert "gates.max_row_drop" in next_night(RATINGS[:150], status=3)
    assert latest(old).name == "night-2"
