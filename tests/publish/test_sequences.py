"""Whatever is done to an output folder, and wherever it is cut short, latest.json names a run that deserves it."""

import json
import random
from itertools import count

import pytest

from recsys_spark import InputError
from recsys_spark.config import loading
from recsys_spark.io.storage import ArrowFolder, Folder
from recsys_spark.publish import publishing, retention
from recsys_spark.publish.runs import Attempt, run_folders
from tests.publish.conftest import sealed

GOOD, BROKEN = 1000, 0  # pairs predicted; none at all fails a gate even on the first night
SHRUNK = 10  # fails only beside good runs


class Killed(BaseException):
    pass


class Operator:
    def __init__(self, path, seed, monkeypatch):
        self.path, self.output, self.rng = path, Folder.at(str(path), None), random.Random(seed)
        self.nights, self.accepted, self.changes_left = [], set(), None
        for name in ("write_bytes", "delete"):
            monkeypatch.setattr(ArrowFolder, name, self.mortal(getattr(ArrowFolder, name)))

    def mortal(self, change):
        def act(*arguments):
            if self.changes_left is not None and (left := next(self.changes_left)) <= 0:
                raise Killed(left)
            return change(*arguments)

        return act

    def latest(self):
        if not (self.path / "latest.json").exists():
            return None
        folder = self.path / json.loads((self.path / "latest.json").read_text())["path"]
        assert (folder / "predictions" / "part-0").read_text() == "rows"
        return json.loads((folder / "manifest.json").read_text())

    def run(self, run_id, pairs, latest=True):
        settings, attempt = loading.resolve({"publish.latest": latest}), Attempt(self.output, "predict", run_id)
        publishing.announce(attempt)
        if run_id not in self.nights:
            self.nights.append(run_id)
        earlier = [run for folder in run_folders(self.output, run_id) if (run := folder.run())][-1:]
        run = earlier[0] if earlier and earlier[0].manifest.pairs.pairs == pairs else sealed(attempt, settings, pairs)
        verdict = publishing.judge(run, settings)
        if self.rng.random() < 0.5:
            retention.keep_newest(run, self.rng.randint(1, 3))
        return verdict

    def choose_run(self):
        runs = [run for folder in run_folders(self.output) if (run := folder.run())]
        return self.rng.choice(runs) if runs else None

    def promote(self):
        if run := self.choose_run():
            self.accepted.add(run.manifest.identity)
            publishing.promote(run)

    def roll_back_by_hand(self):
        if run := self.choose_run():
            self.accepted.add(run.manifest.identity)
            (self.path / "latest.json").write_text(
                json.dumps({"run_id": run.manifest.run_id, "path": f"./{run.path}/"})
            )


@pytest.mark.parametrize("seed", range(25))
def test_random_sequences(tmp_path, monkeypatch, seed):
    operator = Operator(tmp_path, seed, monkeypatch)
    rng, only_good_so_far = operator.rng, True
    assert operator.run("first", GOOD).is_latest
    for number in range(30):
        before, pairs = operator.latest(), rng.choice([GOOD, GOOD, GOOD + number, SHRUNK, BROKEN])
        act = rng.choice(["run", "run", "retry", "retry", "backfill", "promote", "roll_back_by_hand"])
        run_id = rng.choice(operator.nights) if act == "retry" else f"night-{number}"
        operator.changes_left, verdict = count(rng.randint(0, 12), -1) if rng.random() < 0.3 else None, None
        try:
            if act in ("run", "retry", "backfill"):
                verdict = operator.run(run_id, pairs, latest=act != "backfill")
            else:
                getattr(operator, act)()
        except Killed:
            pass
        operator.changes_left = None

        after = operator.latest()
        identity, moved = (after["run_id"], after["started"]), after["started"] != before["started"]
        if identity not in operator.accepted:
            assert not after["failed_gates"] and after["pairs"]["pairs"] != BROKEN
            assert after["pairs"]["pairs"] != SHRUNK or not only_good_so_far
        only_good_so_far &= after["pairs"]["pairs"] >= GOOD
        if act == "backfill":
            assert not moved
        if act == "retry" and moved:
            assert operator.nights.index(after["run_id"]) >= operator.nights.index(before["run_id"])
        if act == "run" and verdict and pairs >= GOOD:
            assert after["run_id"] == run_id


def test_a_damaged_record_is_named_and_can_be_rebuilt(tmp_path, monkeypatch):
    operator = Operator(tmp_path, 1, monkeypatch)
    operator.run("monday", GOOD)
    (tmp_path / ".recsys-spark.json").write_text("{")
    with pytest.raises(InputError, match="Remove it"):
        operator.run("tuesday", GOOD)
    (tmp_path / ".recsys-spark.json").unlink()
    assert operator.run("tuesday", SHRUNK).failed_gates
