import json
import subprocess
import sys

import pandas as pd
import pytest

from recsys_spark import InputError
from recsys_spark.cli import app
from recsys_spark.io import session
from tests.helpers import ROOT, latest, manifest, movies, published

RATINGS, ITEMS = movies()
COLUMNS = {
    "predictions": "user_id item_id prediction source",
    "item_neighbors": "item_id rank neighbor_id distance",
    "recommendations": "user_id rank item_id score predicted_rating source",
    "item_stats": "item_id count mean_rating",
    "model/user_factors": "user_id bias factors",
    "model/item_factors": "item_id mean factors",
}


def test_a_saved_model_gives_what_the_run_gave(cli, inputs, tmp_path):
    output = tmp_path / "run"
    printed = cli(
        "run",
        "--ratings",
        inputs / "ratings.parquet",
        "--items",
        inputs / "items.parquet",
        "--output",
        output,
        "--run-id",
        "first",
        "--set",
        "recommend.n=4",
    )
    assert json.loads((output / "latest.json").read_text()) == {"run_id": "first", "path": "runs/first"}
    assert str(output / "runs" / "first") in printed
    assert {name: " ".join(published(output, name).columns) for name in COLUMNS} == COLUMNS
    assert manifest(output)["tables"]["recommendations"] == 4 * 150
    assert manifest(output)["rows"]["read"] == len(RATINGS)

    cli("recommend", "--model", output, "--output", tmp_path / "recommendations")
    cli("neighbors", "--model", latest(output), "--output", tmp_path / "item_neighbors")
    pairs = latest(output) / "recommendations"
    cli(
        "predict", "--model", output, "--pairs", pairs, "--output", tmp_path / "predictions", "--set", "engine.blocks=2"
    )
    for name in ("recommendations", "item_neighbors", "predictions"):
        pd.testing.assert_frame_equal(published(tmp_path / name, name), published(output, name), atol=1e-5)


def test_a_flag_beats_set_which_beats_the_file(cli, inputs, tmp_path):
    config = tmp_path / "job.toml"
    config.write_text(f"seed = 5\n[paths]\nratings = '{inputs}/ratings.parquet'\noutput = 'no'\n[model]\nrank = 2\n")
    cli("train", "--config", config, "--set", "model.rank=3", "--set", "paths.output=nor", "--output", tmp_path / "out")
    settings = manifest(tmp_path / "out")["settings"]
    assert (settings["seed"], settings["model"]["rank"]) == (5, 3)
    assert not (latest(tmp_path / "out") / "recommendations").exists()


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (RATINGS[:0], [], "no rows"),
        (RATINGS.rename(columns={"user_id": "who"}), [], "columns.user"),
        (RATINGS.assign(user_id=RATINGS.user_id / 7), [], "integers or strings"),
        (RATINGS, ["--set", "model.rnak=3"], "'model.rank'"),
        (RATINGS, ["--items", "absent.parquet"], "absent.parquet"),
        (RATINGS, ["--config", "absent.toml"], "absent.toml"),
        (RATINGS, ["--run-id", "../up"], "--run-id"),
    ],
)
def test_bad_input_exits_2_and_publishes_nothing(cli, tmp_path, table, options, message):
    table.to_parquet(tmp_path / "ratings.parquet")
    assert message in cli(
        "run", "--ratings", tmp_path / "ratings.parquet", "--output", tmp_path / "out", *options, status=2
    )
    assert not list(tmp_path.glob("out/[!.]*/*")) + list(tmp_path.glob("out/latest.json"))


def test_an_output_folder_belongs_to_one_command(cli, inputs, tmp_path):
    cli("train", "--ratings", inputs / "ratings.parquet", "--output", tmp_path / "out")
    before = latest(tmp_path / "out")
    assert "`train`" in cli("run", "--ratings", inputs / "ratings.parquet", "--output", tmp_path / "out", status=2)
    assert latest(tmp_path / "out") == before


@pytest.mark.parametrize(
    "spelling", ["{0}", "{0}/ratings.parquet", "{0}/ratings.parquet/in", "file://{0}/x/..", "{1}/link"]
)
def test_the_output_may_not_overlap_an_input(cli, inputs, tmp_path, spelling):
    (tmp_path / "link").symlink_to(inputs)
    output = spelling.format(inputs, tmp_path)
    assert "overlaps" in cli("run", "--ratings", inputs / "ratings.parquet", "--output", output, status=2)
    assert sorted(file.name for file in inputs.iterdir()) == ["items.parquet", "ratings.parquet"]


@pytest.mark.slow
def test_the_demo_prints_titles(cli, tmp_path):
    assert "Films like The " in cli("demo", "--output", tmp_path)


@pytest.mark.parametrize(("banner", "message"), [(None, "none was found"), ('java version "1.7.0"', "is 7")])
def test_a_missing_or_old_java_is_explained(tmp_path, monkeypatch, banner, message):
    if banner:
        (tmp_path / "bin").mkdir()
        (tmp_path / "bin" / "java").write_text(f"#!/bin/sh\necho '{banner}' >&2\n")
        (tmp_path / "bin" / "java").chmod(0o755)
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    with pytest.raises(InputError, match=f"{message}.*apt install"):
        session.require_java()


def test_code_that_runs_on_executors_imports_no_driver_library():
    layers = ("kernels", "blocks", "data", "components", "methods", "lists", "evaluation", "store")
    files = [file for layer in layers for file in (ROOT / "recsys_spark" / layer).glob("*.py")]
    modules = [f"recsys_spark.{file.parent.name}.{file.stem}" for file in files] + ["recsys_spark.publish.profile"]
    script = (
        f"import sys, {', '.join(modules)}; print({{'pydantic', 'typer', 'rich', 'matplotlib'}} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_help_cuts_no_summary_and_gives_each_command_an_example_of_its_own_flags(cli):
    assert "..." not in cli("--help").split("Commands:")[1]
    for name in (command.callback.__name__ for command in app.registered_commands):
        options, example = cli(name, "--help").split("Example:")
        assert example.split()[:2] == ["recsys-spark", name]
        assert all(f"{word} " in options for word in example.split() if word.startswith("--"))
