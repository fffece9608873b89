import json
import random
import signal
import sys

import pandas as pd
import pytest

from recsys_spark import Recommender
from tests.helpers import ROOT, SMALL_TEXTBOOK, latest, manifest, movies, published, sets

pytestmark = pytest.mark.slow
MOMENTS = 20


def test_the_driver_may_be_killed_at_any_moment(start, shell, cli, tmp_path):
    output = tmp_path / "out"
    settings = SMALL_TEXTBOOK | {"model.sweeps": 3, "engine.blocks": 2, "output.report": False, "publish.keep_runs": 1}
    job = ["run", "--ratings", tmp_path / "ratings.parquet", "--output", output, *sets(settings)]
    dying = [sys.executable, ROOT / "tests" / "platforms" / "dying_driver.py"]
    cli(*job, "--run-id", "first")
    changes = shell(*dying, 0, 0, *job, "--run-id", "undisturbed").count("file change ")
    expected = published(output, "recommendations")

    # Just before each of the last changes, which publish; and at seeded moments of the work before them.
    rng = random.Random(0)
    moments = [(changes - back, 0) for back in range(9)]
    moments += [(rng.randrange(1, changes - 12), rng.uniform(0, 0.2)) for _ in range(MOMENTS - len(moments))]
    resumed = 0
    for number, moment in enumerate(moments):
        shell(*dying, *moment, *job, "--run-id", f"night-{number}", status=-signal.SIGKILL)
        tables = json.loads((latest(output) / "manifest.json").read_text())["tables"]
        assert {name: len(published(output, name)) for name in tables} == tables
        assert len(published(output, "model/user_factors")) == 150

        cli(*job, "--run-id", f"night-{number}")
        assert manifest(output)["run_id"] == f"night-{number}"
        pd.testing.assert_frame_equal(published(output, "recommendations"), expected, check_exact=True)
        assert not (output / "_scratch").exists()
        resumed += manifest(output)["engine"]["resumed_steps"] > 0
    assert resumed >= MOMENTS / 3


def test_a_hundred_sweeps_need_no_more_scratch_space_than_three(spark, tmp_path):
    def cell_files(sweeps):
        engine = {"engine": {"blocks": 2, "scratch": str(tmp_path)}, "model.sweeps": sweeps}
        with Recommender(SMALL_TEXTBOOK | engine).fit(spark.createDataFrame(movies()[0])) as model:
            assert len(model.costs) == sweeps
            return sum(file.suffix != ".json" and "report" not in file.name for file in tmp_path.rglob("*"))

    assert cell_files(100) == cell_files(3)
