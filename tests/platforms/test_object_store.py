"""The pointer, the manifest and retention on an S3-compatible store. Spark's own writes are not run here."""

import json

import pytest
from pyarrow import fs

from recsys_spark.config import loading
from recsys_spark.io.storage import ArrowFolder
from recsys_spark.publish import publishing, retention
from recsys_spark.publish.runs import Attempt, run_folders
from tests.platforms.conftest import free_port, wait_for_port
from tests.publish.conftest import sealed

pytestmark = pytest.mark.slow


def test_publishing_on_s3(start, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    start("moto_server", "--host", "127.0.0.1", "--port", port := free_port(), log="moto.log")
    wait_for_port(port)
    account = {"access_key": "test", "secret_key": "test", "region": "us-east-1", "allow_bucket_creation": True}
    system = fs.S3FileSystem(endpoint_override=f"http://127.0.0.1:{port}", **account)
    system.create_dir("bucket")
    output = ArrowFolder(system, "bucket/out", "s3a://bucket/out")
    (output / "runs" / "notes" / "manifest.json").write_text("{}")

    settings = loading.resolve({})
    slow, *others = (Attempt(output, "predict", run_id) for run_id in ("slow", "a", "b", "b"))
    verdicts = []
    for attempt in (*others, slow):
        publishing.announce(attempt)
        verdicts.append(publishing.judge(sealed(attempt, settings, pairs=100), settings))
    assert [verdict.is_latest for verdict in verdicts] == [True, True, True, False]
    pointer = json.loads((output / "latest.json").read_text())
    assert pointer["path"].startswith("runs/b.")

    killed = Attempt(output, "predict", "killed")
    path = killed.open_folder()
    retention.remove_unfinished(run_folders(output, "killed"))
    with pytest.raises(RuntimeError, match="taken over"):
        killed.seal(path, verdicts[0].run.manifest, None)
    retention.keep_newest(verdicts[2].run, 2)
    # "slow" finished out of turn, so it is counted apart from the published runs.
    assert (output / "runs").names() == ["b", pointer["path"].removeprefix("runs/"), "notes", "slow"]
