"""The pointer, the manifest and retention on an S3-compatible store. Spark's own writes are not run here."""

import json

import pytest
from pyarrow import fs

from recsys_spark.publish import retention, runs
from recsys_spark.storage import ArrowFolder
from tests.platforms.conftest import free_port, wait_for_port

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

    def publish(run):
        run.claim_output()
        path = run.open_folder()
        (output / path / "recommendations" / "part-0").write_text("rows")
        return run.seal(
            path,
            {
                "run_id": run.id,
                "started": run.started.isoformat(),
                "failed_gates": [],
                "settings": {"publish": {"latest": True}},
            },
        )

    slow, *others = (runs.Run(output, "run", run_id) for run_id in ("slow", "a", "b", "b"))
    assert [runs.point_to(output, publish(run)) for run in (*others, slow)] == [True, True, True, False]
    pointer = json.loads((output / "latest.json").read_text())
    assert pointer["path"].startswith("runs/b.")
    assert runs.latest_manifest(output)["run_id"] == "b"

    killed = runs.Run(output, "run", "killed")
    path = killed.open_folder()
    retention.remove_unfinished(output, killed.attempts())
    with pytest.raises(RuntimeError, match="taken over"):
        killed.seal(path, {})
    retention.keep_newest(output, 2, pointer["path"])
    assert (output / "runs").names() == ["b", pointer["path"].removeprefix("runs/"), "notes"]
