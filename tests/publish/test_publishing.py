import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pandas as pd
import pytest

from recsys_spark import InputError, RecommenderModel, read_latest
from recsys_spark.config.settings import Gates
from recsys_spark.engine.rows import Rows
from recsys_spark.pipeline import commands
from recsys_spark.publish import gates, retention
from recsys_spark.publish.runs import Run
from recsys_spark.storage import Folder
from tests.helpers import ROOT, SMALL_TEXTBOOK, assert_same_lists, latest, manifest, movies, ordered, published, sets

RATINGS, ITEMS = movies()
QUICK = SMALL_TEXTBOOK | {"model.sweeps": 2, "output.report": False}


@pytest.fixture
def output(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def nightly(cli, tmp_path, output):
    def run(run_id, settings=None, ratings=RATINGS, status=0):
        ratings.to_parquet(tmp_path / "ratings.parquet")
        options = sets(QUICK | (settings or {}))
        return cli(
            "run",
            "--ratings",
            tmp_path / "ratings.parquet",
            "--output",
            output,
            "--run-id",
            run_id,
            *options,
            status=status,
        )

    return run


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def stamps(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file() and path.name[0] != "."}


def test_a_retry_of_a_complete_run_does_nothing_and_a_changed_one_gets_its_own_folder(nightly, output):
    nightly("monday")
    before = stamps(output)
    assert "already complete" in nightly("monday", ratings=RATINGS[::-1])
    assert stamps(output) == before
    for change in ({"ratings": RATINGS.assign(rating=5.5 - RATINGS.rating)}, {"settings": {"recommend.n": 3}}):
        previous = latest(output)
        nightly("monday", **change)
        assert latest(output) != previous
    assert stamps(output / "runs" / "monday").items() <= before.items()
    assert names(output) == [".recsys-spark.json", "latest.json", "runs"]


@pytest.mark.parametrize("exchange", ["files", "shuffle"])
def test_a_write_that_fails_leaves_the_last_run_and_the_retry_resumes(nightly, output, monkeypatch, exchange):
    nightly("monday")
    expected, write, engine = (
        published(output, "recommendations"),
        Rows.write,
        {"engine.blocks": 2, "engine.exchange": exchange},
    )

    def fails_part_way(rows, folder):
        write(rows, folder)
        raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Rows, "write", fails_part_way)
        nightly("tuesday", engine, status=1)
    assert latest(output).name == "monday"

    nightly("tuesday", engine)
    assert manifest(output)["engine"]["resumed_steps"] >= 14
    assert_same_lists(published(output, "recommendations"), expected)
    assert (names(output / "runs"), "_scratch" in names(output)) == (["monday", "tuesday"], False)


@pytest.mark.parametrize("run_ids", [["a", "b", "c"], ["a", "a", "a"]])
def test_runs_at_once_do_not_corrupt_each_other(spark, tmp_path, output, run_ids):
    RATINGS.to_parquet(tmp_path / "ratings.parquet")
    choices = QUICK | {"paths.ratings": str(tmp_path / "ratings.parquet"), "paths.output": str(output)}
    with ThreadPoolExecutor(3) as pool:
        outcomes = list(pool.map(lambda run_id: commands.run(spark, choices, run_id), run_ids))
    assert names(output / "runs") == sorted(set(run_ids))
    assert manifest(output)["started"] == max(outcome.manifest["started"] for outcome in outcomes)
    assert all(len(pd.read_parquet(outcome.folder.local / "recommendations")) == 1500 for outcome in outcomes)


def test_a_backfill_and_an_old_retry_leave_the_pointer(nightly, output):
    nightly("monday")
    nightly("tuesday")
    assert "not moved" in nightly("last-year", {"publish.latest": False}, ratings=RATINGS[:300])
    assert "not moved" in nightly("monday")
    assert latest(output).name == "tuesday"

    (output / "latest.json").write_text('{"run_id": "monday", "path": "runs/monday"}')
    assert "not moved" in nightly("tuesday")
    (output / "latest.json").write_text('{"run_id": "monday", "path": "runs/mnoday"}')
    assert "mnoday" in nightly("wednesday", status=2)


def test_retention_removes_only_old_runs_of_this_product(nightly, output):
    nightly("1")
    (output / "runs" / "notes").mkdir()
    (output / "runs" / "notes" / "manifest.json").write_text("{}")
    nightly("2")
    for backfill in "34":
        nightly(backfill, {"publish.keep_runs": 1, "publish.latest": False})
    assert names(output / "runs") == ["2", "4", "notes"]
    nightly("5", {"publish.keep_runs": 2})
    assert names(output / "runs") == ["2", "4", "5", "notes"]
    (output / "runs" / "2" / "manifest.json").unlink()  # as an interrupted removal leaves it
    nightly("5", {"publish.keep_runs": 2})
    assert names(output / "runs") == ["4", "5", "notes"]


def test_what_killed_runs_left_goes_after_a_week(output):
    folder = Folder.at(str(output), None)
    for run_id, age in (("old", 8), ("recent", 1)):
        run = Run(folder, "run", run_id)
        run.started -= timedelta(days=age)
        run.mark(run.scratch)
        run.open_folder()
    retention.remove_abandoned(folder)
    assert names(output / "runs") == names(output / "_scratch") == ["recent"]


def test_a_failed_gate_exits_3_and_keeps_the_run(nightly, output):
    nightly("monday")
    for _ in range(2):
        assert "gates.max_row_drop" in nightly("tuesday", ratings=RATINGS[:500], status=3)
    assert latest(output).name == "monday"
    assert json.loads((output / "runs" / "tuesday" / "manifest.json").read_text())["failed_gates"]
    assert "gates.max_rmse" in nightly("wednesday", {"gates.max_rmse": 0.1}, status=3)
    nightly("tuesday", {"gates.max_row_drop": 1, "gates.max_rmse": 2}, ratings=RATINGS[:500])
    assert manifest(output)["held_out"]["rmse"] < 2


def facts(rmse=1.0, ndcg=0.3, method="auto", **lists):
    lists = {"users": 1000, "unknown_users": 0, "users_without_list": 0, "coverage": 0.5} | lists
    settings = {"recommend": method, "hybrid": None, "rules": None}
    return {
        "command": "run",
        "rows": {"used": 9},
        "lists": lists,
        "settings": settings,
        "held_out": {"rmse": rmse, "ndcg": ndcg},
    }


@pytest.mark.parametrize(
    ("now", "limits", "failed"),
    [
        (facts(), {}, None),
        (facts(users_without_list=600), {}, "max_users_without_list"),
        (facts(users=0, coverage=0), {}, "max_row_drop"),
        (facts(coverage=0.05), {}, "max_coverage_drop"),
        (facts(coverage=0.05, method="popular"), {}, None),
        (facts(), {"min_coverage": 0.6}, "min_coverage"),
        (facts(unknown_users=200), {"max_unknown_users": 0.1}, "max_unknown_users"),
        (facts(), {"min_ndcg": 0.4}, "min_ndcg"),
        (facts(rmse=1.1), {"max_rmse_rise": 0.05}, "max_rmse_rise"),
        (facts(rmse=0.5, ndcg=0.2), {"max_rmse_rise": 0.05, "max_ndcg_drop": 0.2}, "max_ndcg_drop"),
    ],
)
def test_each_gate(now, limits, failed):
    assert [reason.split("gates.")[1].split()[0] for reason in gates.failures(Gates(**limits), now, facts())] == [
        failed
    ] * bool(failed)


def test_views_and_read_latest_follow_the_pointer(spark, nightly, output, tmp_path):
    spark.sql(f"CREATE DATABASE IF NOT EXISTS shop LOCATION '{tmp_path}/database'")
    for n in (2, 3):
        nightly(f"n{n}", {"recommend.n": n, "publish.views": "shop.recs_"})
        assert spark.table("shop.recs_recommendations").count() == read_latest(spark, output).count() == 150 * n
    assert "publish.views" in nightly("bad", {"publish.views": "x; DROP TABLE y"}, status=2)
    with pytest.raises(InputError, match="no latest run"):
        read_latest(spark, tmp_path)


def test_a_warm_start_from_the_output_and_a_fold_in(cli, nightly, output, tmp_path):
    warm = {"paths.warm_start": str(output)}
    nightly("monday", warm)
    cold = manifest(output)["cost_per_sweep"]["rating"]
    nightly("tuesday", warm)
    assert manifest(output)["cost_per_sweep"]["rating"][0] < cold[-1]
    assert "already complete" in nightly("tuesday", warm)

    RATINGS[RATINGS.user_id == 5].assign(user_id=999).to_parquet(tmp_path / "new.parquet")
    cli(
        "recommend",
        "--model",
        output,
        "--ratings",
        tmp_path / "new.parquet",
        "--output",
        tmp_path / "lists",
        "--set=engine.blocks=2",
    )
    assert (
        list(published(tmp_path / "lists", "recommendations").query("user_id == 999").source) == ["collaborative"] * 10
    )


def test_secrets_reach_no_file_or_log(nightly, output):
    printed = nightly("monday", {"input.ratings.options.password": "hunter2", "output.report": True})
    assert "hunter2" not in printed
    assert not [path for path in output.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]


def test_spark_jobs_have_readable_names(spark, nightly):
    nightly("monday", {"engine.blocks": 2})
    jobs = spark.sparkContext._jsc.sc().statusStore().jobsList(None)
    descriptions = {str(jobs.apply(number).description()) for number in range(min(jobs.size(), 30))}
    assert {"Some(recsys-spark: training the rating model)", "Some(recsys-spark: making lists)"} <= descriptions


@pytest.mark.parametrize("fixture", sorted((ROOT / "tests" / "fixtures").glob("format-*")), ids=lambda path: path.name)
def test_a_stored_model_of_each_released_format_opens_whole(spark, fixture):
    expected = pd.read_parquet(fixture / "lists.parquet")
    with RecommenderModel.load(spark, fixture / "model") as model:
        parts = dict(model._model.parts)
        for method, rows in expected.groupby("method"):
            assert_same_lists(
                ordered(model.recommend(n=3, settings={"recommend.method": method}).toPandas()), ordered(rows)
            )
        assert model._model.parts.keys() == parts.keys()
        assert all(model._model.parts[name] is part for name, part in parts.items())


def test_a_newer_format_is_refused(spark, tmp_path):
    shutil.copytree(ROOT / "tests" / "fixtures" / "format-1" / "model", tmp_path / "model")
    (tmp_path / "model" / "model.json").write_text('{"format_version": 99}')
    with pytest.raises(InputError, match=r"format 99.*Upgrade"):
        RecommenderModel.load(spark, tmp_path / "model")
