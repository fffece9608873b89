"""The default settings on real ratings, scored by an independent tool. Skipped where those are not at hand."""

import json
import sys

import pytest

from tests.helpers import ROOT, manifest

SHARED = ROOT.parent / "shared"
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not SHARED.exists(), reason="needs ../shared")]


def scored(shell, name, *options):
    printed = shell(sys.executable, SHARED / "tools" / "score.py", SHARED / "data" / name, *options)
    return json.loads(next(line for line in printed.splitlines() if line.startswith("{")))


@pytest.mark.parametrize("options", [[], ["--set", "engine.blocks=4"]], ids=["one block", "four blocks"])
def test_the_days_after_training(shell, options):
    assert scored(shell, "movietweetings-next", *options)["ndcg"] >= 0.130


def test_rows_held_out_at_random(shell, tmp_path):
    without_times, data = '--set=columns.timestamp=""', SHARED / "data" / "ml-latest-small"
    figures = scored(shell, "ml-latest-small", without_times)
    assert figures["rmse"] <= 0.810
    assert figures["ndcg"] >= 0.320

    tables = ["--ratings", data / "train.parquet", "--test", data / "test.parquet", "--items", data / "items.parquet"]
    settings = [without_times, "--set=evaluate.liked=4", "--set=evaluate.methods=['auto']"]
    shell("recsys-spark", "evaluate", *tables, "--output", "out", *settings)
    own = manifest(tmp_path / "out")["metrics"][0]
    assert {name: own[name] for name in ("rmse", "ndcg", "coverage")} == pytest.approx(
        {name: figures[name] for name in ("rmse", "ndcg", "coverage")}, abs=2e-4
    )
