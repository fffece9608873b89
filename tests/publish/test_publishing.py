import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pandas as pd
import pytest
from pyspark.sql import DataFrameWriter

from recsys_spark import InputError, read_latest
from recsys_spark.errors import StorageError, explained
from recsys_spark.io import executors
from recsys_spark.io.storage import Folder
from recsys_spark.pipeline import commands
from recsys_spark.publish import retention, views
from recsys_spark.publish.runs import Attempt
from recsys_spark.store import saving
from tests.helpers import assert_same_lists, latest, manifest, movies, published
from tests.publish.conftest import QUICK

RATINGS, ITEMS = movies()


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def stamps(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file() and path.name[0] != "."}


def test_a_retry_of_a_complete_run_does_nothing_and_a_changed_one_gets_its_own_folder(nightly, output):
    nightly("monday")
    before = stamps(output)
    assert "already complete" in nightly("monday", ratings=RATINGS[::-1])
    assert stamps(output) == before
    for change in ({"ratings": RATINGS.assign(rating=RATINGS.rating.clip(1))}, {"settings": {"recommend.n": 3}}):
        previous = latest(output)
        nightly("monday", **change)
        assert latest(output) != previous
    assert stamps(output / "runs" / "monday").items() <= before.items()
    assert names(output) == [".recsys-spark.json", "latest.json", "runs"]


@pytest.mark.parametrize("exchange", ["memory", "shuffle"])
def test_a_write_that_fails_leaves_the_last_run_and_the_retry_resumes(nightly, output, monkeypatch, exchange):
    nightly("monday")
    expected, write = published(output, "recommendations"), saving.write_table
    engine = {"engine.blocks": 2, "engine.exchange": exchange}

    def fails_part_way(spark, table, folder, options):
        write(spark, table, folder, options)
        raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(saving, "write_table", fails_part_way)
        printed = nightly("tuesday", engine, status=1)
    assert "No space is left" in printed and "Traceback" not in printed
    assert latest(output).name == "monday"

    nightly("tuesday", engine)
    assert manifest(output)["engine"]["resumed_steps"] == QUICK["model.sweeps"]
    assert_same_lists(published(output, "recommendations"), expected)
    assert (names(output / "runs"), "_scratch" in names(output)) == (["monday", "tuesday"], False)


@pytest.mark.parametrize("run_ids", [["a", "b", "c"], ["a", "a", "a"]])
def test_runs_at_once_do_not_corrupt_each_other(spark, tmp_path, output, run_ids):
    RATINGS.to_parquet(tmp_path / "ratings.parquet")
    choices = QUICK | {"paths.ratings": str(tmp_path / "ratings.parquet"), "paths.output": str(output)}
    with ThreadPoolExecutor(3) as pool:
        outcomes = list(pool.map(lambda run_id: commands.run(spark, choices, run_id), run_ids))
    assert names(output / "runs") == sorted(set(run_ids))
    assert manifest(output)["started"] == max(outcome.run.manifest.started for outcome in outcomes)
    assert all(len(pd.read_parquet(outcome.run.folder.local / "recommendations")) == 1500 for outcome in outcomes)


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
        run = Attempt(folder, "run", run_id)
        run.started = (datetime.now(UTC) - timedelta(days=age)).isoformat()
        (working := output / "elsewhere" / f"recsys-spark-{run_id}").mkdir(parents=True)
        run.mark(run.scratch, working.as_uri())
        run.open_folder()
    retention.remove_abandoned(folder)
    assert names(output / "runs") == names(output / "_scratch") == ["recent"]
    assert names(output / "elsewhere") == ["recsys-spark-recent"]


def test_a_failed_gate_exits_3_and_keeps_the_run(nightly, output):
    nightly("monday")
    for _ in range(2):
        assert "gates.max_row_drop" in nightly("tuesday", ratings=RATINGS[:500], status=3)
    assert latest(output).name == "monday"
    assert json.loads((output / "runs" / "tuesday" / "manifest.json").read_text())["failed_gates"]
    assert "gates.max_rmse" in nightly("wednesday", {"gates.max_rmse": 0.1}, status=3)
    nightly("tuesday", {"gates.max_row_drop": 1, "gates.max_rmse": 2}, ratings=RATINGS[:500])
    assert manifest(output)["held_out"]["rmse"] < 2


def test_views_and_read_latest_follow_the_pointer(spark, cli, nightly, output, tmp_path, monkeypatch):
    spark.sql(f"CREATE DATABASE IF NOT EXISTS shop LOCATION '{tmp_path}/database'")
    viewed = {"publish.views": "shop.recs_"}
    assert "catalog that lasts" in nightly("first", viewed, status=2)
    monkeypatch.setattr(views, "catalog_lasts", lambda *_: True)  # this session outlives its commands

    def rows(table):
        return spark.table(f"shop.recs_{table}").count()

    stray = pd.concat([RATINGS, RATINGS[:1].assign(user_id=999, rating=99)])
    nightly("first", viewed | {"recommend.n": 2, "output.tables": ["also_liked"]}, stray)
    assert (rows("recommendations"), rows("rejected"), read_latest(spark, output).count()) == (300, 1, 300)
    nightly("second", viewed | {"recommend.n": 3})
    assert (rows("recommendations"), rows("rejected"), read_latest(spark, output).count()) == (450, 0, 450)
    assert not spark.catalog.tableExists("shop.recs_also_liked")
    cli("promote", "--output", output, "--run-id", "first")
    assert (rows("recommendations"), rows("rejected"), rows("also_liked") > 0) == (300, 1, True)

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


def test_spark_jobs_have_readable_names(spark, nightly):
    nightly("monday", {"engine.blocks": 2})
    jobs = spark.sparkContext._jsc.sc().statusStore().jobsList(None)
    descriptions = {str(jobs.apply(number).description()) for number in range(min(jobs.size(), 30))}
    assert {"Some(recsys-spark: training the rating model)", "Some(recsys-spark: making lists)"} <= descriptions


@pytest.mark.parametrize("spelling", ["runs/d1/", "./runs/d1", "runs//d1", "runs/../runs/d1"])
def test_retention_keeps_the_latest_run_however_the_pointer_spells_it(nightly, output, spelling):
    for day in ("d1", "d2", "d3"):
        nightly(day)
    (output / "latest.json").write_text(json.dumps({"run_id": "d1", "path": spelling}))
    nightly("d3", {"publish.keep_runs": 1})
    assert names(output / "runs") == ["d1", "d3"]


def test_a_backfill_is_judged_when_it_would_take_the_pointer(nightly, output):
    nightly("monday")
    nightly("tuesday", {"publish.latest": False}, RATINGS[:400])
    assert "recsys-spark promote" in nightly("tuesday", ratings=RATINGS[:400], status=3)
    assert latest(output).name == "monday"


def test_a_night_keeps_its_place_once_retention_has_removed_it(nightly, output):
    for day in "1231":
        nightly(day, {"publish.keep_runs": 2})
    assert (latest(output).name, names(output / "runs")) == ("3", ["1", "2", "3"])


def test_failed_runs_do_not_pile_up_and_can_be_accepted(cli, nightly, output):
    nightly("good")
    for day in "123":
        nightly(day, {"publish.keep_runs": 1}, RATINGS[:500], status=3)
    assert names(output / "runs") == ["3", "good"]
    assert "no whole run '2'" in cli("promote", "--output", output, "--run-id", "2", status=2)
    cli("promote", "--output", output, "--run-id", "3")
    nightly("4", ratings=RATINGS[:510])
    assert latest(output).name == "4"


def test_after_a_rollback_a_retry_is_judged_afresh_and_the_rolled_back_run_stays_out(cli, nightly, output):
    nightly("monday", ratings=RATINGS[:1000])
    for day in ("tuesday", "wednesday"):
        nightly(day)
    nightly("thursday", ratings=RATINGS[:1000], status=3)
    cli("promote", "--output", output, "--run-id", "monday")
    assert "rolled back" in nightly("wednesday", ratings=RATINGS[1:])
    assert latest(output).name == "monday"
    assert "already complete" in nightly("thursday", ratings=RATINGS[:1000])
    assert (latest(output).name, manifest(output)["failed_gates"]) == ("thursday", [])


@pytest.mark.parametrize("text", ["{}", "", "[]", '{"path": 7}', '{"path": "."}'])
def test_a_damaged_pointer_is_refused_and_promote_mends_it(cli, nightly, output, text):
    nightly("monday")
    (output / "latest.json").write_text(text)
    assert "promote" in nightly("tuesday", status=2)
    cli("promote", "--output", output, "--run-id", "monday")
    assert latest(output).name == "monday"


def test_a_missing_pointer_hides_neither_the_last_run_nor_the_gates(spark, nightly, output):
    nightly("monday")
    (output / "latest.json").unlink()
    assert read_latest(spark, output).count() == 1500
    nightly("tuesday", ratings=RATINGS[:500], status=3)


def test_clean_up_never_changes_the_exit_status(nightly, output, monkeypatch):
    for day in "12":
        nightly(day)
    (output / "runs" / "1" / "manifest.json").write_text("{")
    nightly("3", {"publish.keep_runs": 1})
    monkeypatch.setattr(retention, "_remove", lambda _: 1 / 0)
    assert "Could not clean up" in nightly("4", {"publish.keep_runs": 1})
    assert latest(output).name == "4"


def test_a_run_that_has_lost_a_file_is_not_promoted_and_a_retry_makes_it_again(cli, nightly, output):
    nightly("monday")
    next((latest(output) / "recommendations").glob("*.parquet")).unlink()
    assert "not whole" in cli("promote", "--output", output, "--run-id", "monday", status=2)
    nightly("monday")
    assert len(published(output, "recommendations")) == 1500


def test_tables_that_did_not_reach_storage_are_not_sealed(nightly, output, monkeypatch):
    write = saving.write_table

    def to_another_disk(spark, table, folder, options):
        write(spark, table, folder, options)
        for file in folder.local.glob("*.parquet"):
            file.unlink()

    monkeypatch.setattr(saving, "write_table", to_another_disk)
    assert "did not reach storage" in nightly("monday", status=1)
    assert not (output / "latest.json").exists()


def test_a_folder_that_the_executors_do_not_share_is_named_before_training(nightly, output, tmp_path, monkeypatch):
    parquet = DataFrameWriter.parquet
    monkeypatch.setattr(executors, "on_this_machine", lambda _: False)
    monkeypatch.setattr(DataFrameWriter, "parquet", lambda writer, _: parquet(writer, str(tmp_path / "their disk")))
    printed = nightly("monday", status=2)
    assert f"cannot reach file://{output}:" in printed and "sweep" not in printed


def test_a_retry_sees_a_value_that_has_moved_to_another_column(nightly, output, tmp_path):
    flag = pd.Series(["yes"] + [None] * 89, dtype="string")
    settings = {"paths.items": str(tmp_path / "items.parquet"), "rules.item_filter": "banned is null"}
    for cleared, banned in ((flag, flag.where(flag == "no")), (flag.where(flag == "no"), flag)):
        ITEMS.assign(cleared=cleared, banned=banned).to_parquet(tmp_path / "items.parquet")
        assert "already complete" not in nightly("monday", settings)


@pytest.mark.parametrize("folder", ["out/_scratch/monday", "mine/recsys-spark-0a1b"])
def test_a_lost_working_file_is_not_called_bad_input(spark, tmp_path, folder):
    spark.range(9, numPartitions=1).write.parquet(str(tmp_path / folder / "step"))
    frame = spark.read.parquet(str(tmp_path / folder / "step"))
    shutil.rmtree(tmp_path / folder)
    with pytest.raises(StorageError, match="working file"), explained():
        frame.collect()


def test_a_rolled_back_run_takes_no_place_from_the_published_runs(cli, nightly, output):
    for day in "123":
        nightly(day)
    cli("promote", "--output", output, "--run-id", "2")
    nightly("4", {"publish.keep_runs": 2})
    assert names(output / "runs") == ["2", "3", "4"]


def test_an_unrelated_retry_leaves_the_corrected_folder_of_a_rolled_back_id(cli, nightly, output):
    nightly("monday")
    nightly("tuesday")
    cli("promote", "--output", output, "--run-id", "monday")
    nightly("tuesday", ratings=RATINGS[1:], settings={"gates.min_coverage": 1, "recommend.n": 1}, status=3)
    before = set(names(output / "runs"))
    (failed,) = before - {"monday", "tuesday"}
    assert "rolled back" in nightly("tuesday", ratings=RATINGS[2:])
    (corrected,) = set(names(output / "runs")) - before

    nightly("monday", {"publish.keep_runs": 1})
    assert set(names(output / "runs")) == {"monday", failed, corrected}
    cli("promote", "--output", output, "--run-id", "tuesday")
    assert latest(output).name == corrected


def test_a_run_whose_model_has_lost_its_description_is_called_damaged(cli, nightly, output, tmp_path):
    nightly("monday")
    (latest(output) / "model" / "model.json").unlink()
    printed = cli("recommend", "--model", output, "--output", tmp_path / "lists", status=2)
    assert "is damaged: model.json is missing" in printed


def test_the_summary_counts_the_pairs_that_were_only_seen(nightly, output):
    ratings = RATINGS.assign(rating=RATINGS.rating.mask(RATINGS.index % 100 == 0, -1))
    seen = int((ratings.rating == -1).sum())
    printed = nightly("monday", {"input.unrated": -1}, ratings)
    assert f"From {len(ratings) - seen:,} explicit ratings" in printed
    assert f"{seen} more pairs were seen but not rated" in printed
    assert manifest(output)["data"]["seen"] == seen
