"""Thirty successive nights of real logs pass the default gates. Skipped where those are not at hand."""

import pandas as pd
import pytest

from tests.helpers import ROOT, manifest

DATA = ROOT.parent / "shared" / "data"
DAY = 86_400
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not DATA.exists(), reason="needs ../shared")]


@pytest.mark.parametrize("name", ["movietweetings-next", "online-retail-next"])
def test_thirty_nights(cli, tmp_path, name):
    log = pd.read_parquet(DATA / name / "train.parquet")
    job = ["run", "--ratings", tmp_path / "log.parquet", "--items", DATA / name / "items.parquet"]
    job += ["--output", tmp_path / "out", "--set=publish.keep_runs=2", "--set=output.report=false"]
    job += ["--warm-start", tmp_path / "out"]  # as a scheduler would; sixty cold nights would take half an hour
    for night in range(30):
        log[log.timestamp <= log.timestamp.max() - (29 - night) * DAY].to_parquet(tmp_path / "log.parquet")
        cli(*job, "--run-id", f"night-{night}")
        assert manifest(tmp_path / "out")["run_id"] == f"night-{night}"
