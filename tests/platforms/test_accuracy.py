"""The default settings on real ratings, scored by an independent tool. Skipped where those are not at hand."""

import json
import sys

import pytest

from tests.helpers import ROOT, manifest

SHARED = ROOT.parent / "shared"
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not SHARED.exists(), reason="needs ../shared")]


@pytest.mark.parametrize("options", [[], ["--set", "engine.blocks=4"]], ids=["one block", "four blocks"])
def test_ml_latest_small(shell, tmp_path, options):
    data = SHARED / "data" / "ml-latest-small"
    printed = shell(sys.executable, SHARED / "tools" / "score.py", data, *options)
    figures = json.loads(next(line for line in printed.splitlines() if line.startswith("{")))
    assert figures["rmse"] <= 0.810
    assert figures["ndcg"] >= 0.323

    tables = ["--ratings", data / "train.parquet", "--test", data / "test.parquet", "--items", data / "items.parquet"]
    shell(
        "recsys-spark",
        "evaluate",
        *tables,
        "--output",
        "out",
        "--set=evaluate.liked=4",
        "--set=evaluate.methods=['auto']",
    )
    own = manifest(tmp_path / "out")["metrics"][0]
    assert {name: own[name] for name in ("rmse", "ndcg", "coverage")} == pytest.approx(
        {name: figures[name] for name in ("rmse", "ndcg", "coverage")}, abs=2e-4
    )
