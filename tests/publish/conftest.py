import pytest

from recsys_spark.config import stored
from recsys_spark.lists.figures import PairFigures
from recsys_spark.publish.manifest import DataSummary, EngineSummary, Manifest
from tests.helpers import SMALL_TEXTBOOK, movies, sets

QUICK = SMALL_TEXTBOOK | {"model.sweeps": 2, "output.report": False}


@pytest.fixture
def output(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def nightly(cli, tmp_path, output):
    def run(run_id, settings=None, ratings=None, status=0):
        (movies()[0] if ratings is None else ratings).to_parquet(file := tmp_path / "ratings.parquet")
        options = sets(QUICK | (settings or {}))
        return cli("run", "--ratings", file, "--output", output, "--run-id", run_id, *options, status=status)

    return run


def bare_manifest(settings, **fields):
    blank = dict.fromkeys(["run_id", "started", "finished", "input_fingerprint", "fingerprint"], "")
    blank |= {name: {} for name in ("versions", "inputs", "tables", "cost_per_sweep", "chosen", "seconds_per_stage")}
    blank |= {"format_version": 2, "command": "predict", "rows": None, "engine": EngineSummary("memory", 1, 0)}
    blank |= {"data": DataSummary("explicit", [1, 5], 9, 3, 3, 3), "settings": stored.for_manifest(settings)}
    return Manifest(**blank | fields)


def sealed(attempt, settings, pairs):
    """A run of `predict` with a stand-in for its table, for tests of publishing alone."""
    path = attempt.open_folder()
    (attempt.output / path / "predictions" / "part-0").write_text("rows")
    manifest = bare_manifest(settings, run_id=attempt.run_id, started=attempt.started, pairs=PairFigures(pairs, 0))
    return attempt.seal(path, manifest, None)
