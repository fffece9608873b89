import gc
import json
import random
import signal
import sys

import pandas as pd
import pytest

from recsys_spark.blocks.caching import wait_until_freed
from recsys_spark.store import saving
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


def test_a_hundred_sweeps_need_no_more_cache_or_scratch_space_than_three(spark, cli, tmp_path, monkeypatch):
    movies()[0].to_parquet(tmp_path / "ratings.parquet")
    write_tables = saving.write_tables

    def cache():
        wait_until_freed()
        stored = spark.sparkContext._jsc.sc().getRDDStorageInfo()
        sizes = {rdd.id(): rdd.memSize() + rdd.diskSize() for rdd in stored}
        return {int(number): sizes.get(number, 0) for number in spark.sparkContext._jsc.getPersistentRDDs()}

    def held_after(sweeps):
        """Measured once training has ended, and before the run clears up."""
        place, found = tmp_path / f"{sweeps:03}", []

        def measuring(*arguments, **options):
            folders = place / "scratch", place / "out" / "_scratch"
            files = [file.stat().st_size for folder in folders for file in folder.rglob("*") if file.is_file()]
            found.append(([size for number, size in cache().items() if number not in before], files))
            return write_tables(*arguments, **options)

        monkeypatch.setattr(saving, "write_tables", measuring)
        gc.collect()
        before = cache()
        settings = {"engine.blocks": 2, "engine.scratch": str(place / "scratch"), "model.sweeps": sweeps}
        job = ["--ratings", tmp_path / "ratings.parquet", "--output", place / "out", "--run-id", "night"]
        cli("train", *job, *sets(SMALL_TEXTBOOK | settings))
        assert len(manifest(place / "out")["cost_per_sweep"]["rating"]) == sweeps
        assert cache().keys() <= before.keys()
        assert not list((place / "scratch").rglob("*"))
        return found[0]

    (few_cached, few_files), (many_cached, many_files) = held_after(3), held_after(100)
    assert len(many_cached) == len(few_cached) > 0
    assert len(many_files) == len(few_files) > 1
    assert sum(many_cached) <= 1.01 * sum(few_cached)  # other values compress a little differently
    assert sum(many_files) <= sum(few_files) + 8 * 97  # a checkpoint holds each sweep's cost
