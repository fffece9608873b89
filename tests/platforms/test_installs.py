import re
import sys

import pytest

from tests.helpers import ROOT, SMALL_TEXTBOOK, assert_same_lists, fit, lists, manifest, movies, published, sets

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_outside_the_checkout(shell, tmp_path, source):
    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        shell(sys.executable, "-m", "build", "--wheel", "--outdir", "dist", ROOT)
        (package,) = (tmp_path / "dist").iterdir()
    shell(sys.executable, "-m", "pip", "install", "--no-deps", "--target", "site", package)
    site = {"PYTHONPATH": str(tmp_path / "site")}
    assert str(tmp_path) in shell(sys.executable, "-c", "import recsys_spark; print(recsys_spark.__file__)", **site)
    shell("site/bin/recsys-spark", "run", "--ratings", "ratings.parquet", "--output", "out", **site)
    assert len(published(tmp_path / "out", "recommendations")) == 1500


def test_the_readme_spark_submit_line(shell, tmp_path):
    (tmp_path / "jobs").symlink_to(ROOT / "jobs")
    shell(
        "bash", "-c", re.search(r"^spark-submit .*", (ROOT / "README.md").read_text(encoding="utf-8"), re.MULTILINE)[0]
    )
    assert len(published(tmp_path / "out" / "nightly", "recommendations")) == 1500


def test_across_executor_processes(shell, tmp_path):
    settings = SMALL_TEXTBOOK | {"model.sweeps": 3}
    options = sets(settings | {"engine.blocks": 3, "engine.exchange": "shuffle"})
    job = [ROOT / "jobs" / "run.py", "--ratings", "ratings.parquet", "--output", "out", *options]
    shell("spark-submit", "--master", "local-cluster[2,1,1024]", *job)
    table, expected = published(tmp_path / "out", "recommendations"), lists(fit(movies()[0], settings))
    assert manifest(tmp_path / "out")["engine"] == {"exchange": "shuffle", "blocks": 3, "resumed_steps": 0}
    assert_same_lists(table, expected)
