import os
import signal
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pyspark
import pytest

from tests.helpers import (
    ROOT,
    SMALL_TEXTBOOK,
    assert_same_lists,
    factors,
    fit,
    lists,
    manifest,
    movies,
    published,
    sets,
)
from tests.platforms.conftest import free_port, wait_for_port

pytestmark = pytest.mark.slow
SPARK_HOME = Path(pyspark.__file__).parent
RATINGS, ITEMS = movies()
WITH_TASKS_AS_FILES = """
import sys
from pyspark.sql.connect.session import SparkSession
from recsys_spark.blocks import shipping
from recsys_spark.cli import main

def noted(spark, *paths, add=SparkSession.addArtifacts, **kinds):
    print("shipped", *paths)
    add(spark, *paths, **kinds)

shipping._FILE_FROM, SparkSession.addArtifacts = 0, noted
main(sys.argv[1:])
"""


def test_the_whole_pipeline_on_spark_connect(start, shell, tmp_path):
    port = free_port()
    binding = [f"--conf=spark.connect.grpc.binding.{key}" for key in ("address=127.0.0.1", f"port={port}")]
    server = ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer", "--conf=spark.ui.enabled=false"]
    start("spark-submit", "--master", "local[2]", *binding, *server, "spark-internal", log="server.log")
    wait_for_port(port)
    remote = {"SPARK_REMOTE": f"sc://127.0.0.1:{port}"}
    ITEMS.to_csv(tmp_path / "items.csv", index=False)
    settings = {"model.sweeps": 2, "interest.sweeps": 1, "rules.min_ratings": 1}
    tables = ["--ratings", tmp_path / "ratings.parquet", "--items", tmp_path / "items.csv"]

    shell(
        "recsys-spark", "run", *tables, "--output", tmp_path / "out", *sets(settings | {"engine.blocks": 2}), **remote
    )
    assert manifest(tmp_path / "out")["engine"]["exchange"] == "shuffle"
    expected = lists(fit(RATINGS, settings, ITEMS))
    assert_same_lists(published(tmp_path / "out", "recommendations"), expected)
    shell("recsys-spark", "recommend", "--model", tmp_path / "out", "--output", tmp_path / "lists", **remote)
    assert_same_lists(published(tmp_path / "lists", "recommendations"), expected)
    assert "absent" in shell("recsys-spark", "check", "--ratings", tmp_path / "absent", status=2, **remote)

    job = ["recommend", "--model", tmp_path / "out", "--output", tmp_path / "shipped", "--set=engine.blocks=2"]
    assert ".task" in shell(sys.executable, "-c", WITH_TASKS_AS_FILES, *job, **remote)
    assert_same_lists(published(tmp_path / "shipped", "recommendations"), expected)

    # The server reads a relative path from its own folder, and this client stands in another.
    (client := tmp_path / "client").mkdir()
    printed = shell("recsys-spark", "run", *tables, "--output", "relative", status=2, folder=client, **remote)
    assert "cannot reach" in printed and "--output" in printed and "sweep" not in printed
    assert not (client / "relative" / "latest.json").exists()


def executor_pids(marker):
    def command_of(process):
        try:
            return (process / "cmdline").read_text()
        except OSError:
            return ""

    commands = {int(process.name): command_of(process) for process in Path("/proc").glob("[0-9]*")}
    return [pid for pid, command in commands.items() if "CoarseGrainedExecutorBackend" in command and marker in command]


def test_a_standalone_cluster_with_py_files_survives_a_lost_executor(start, shell, tmp_path):
    port, worker_ports = free_port(), [free_port(), free_port()]
    master, home = f"spark://127.0.0.1:{port}", {"SPARK_HOME": str(SPARK_HOME), "SPARK_DAEMON_MEMORY": "512m"}
    daemon, loopback = [SPARK_HOME / "bin" / "spark-class"], ["--host", "127.0.0.1", "--webui-port", 0]
    no_rest = {"SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false"}
    start(
        *daemon, "org.apache.spark.deploy.master.Master", *loopback, "--port", port, log="master.log", **home, **no_rest
    )
    wait_for_port(port)
    for own in worker_ports:
        size = ["--port", own, "--cores", 1, "--memory", "1g", "--work-dir", tmp_path / f"worker-{own}"]
        start(*daemon, "org.apache.spark.deploy.worker.Worker", *loopback, *size, master, log=f"{own}.log", **home)

    # Without site.py, the executors' Python has the libraries but not this checkout.
    python = tmp_path / "bare-python"
    python.write_text(
        f'#!/bin/sh\nPYTHONPATH="$PYTHONPATH:{sysconfig.get_path("purelib")}" exec {sys.executable} -S "$@"\n'
    )
    python.chmod(0o755)
    settings = SMALL_TEXTBOOK | {"model.sweeps": 5}
    submit = [
        "spark-submit",
        "--master",
        master,
        "--conf=spark.ui.enabled=false",
        f"--conf=spark.pyspark.python={python}",
    ]
    submit += [
        f"--conf=spark.pyspark.driver.python={sys.executable}",
        "--conf=spark.scheduler.minRegisteredResourcesRatio=1",
    ]
    job = [ROOT / "jobs" / "run.py", "--ratings", tmp_path / "ratings.parquet", "--output", tmp_path / "out"]
    job += sets(settings | {"engine.blocks": 2})
    printed = shell(*submit, *job, status=2)
    assert "cannot import recsys_spark" in printed
    assert "sweep" not in printed

    shell("make", "-C", ROOT, "bundle")
    driver, printed = start(*submit, "--py-files", ROOT / "dist" / "recsys_spark.zip", *job), ""
    for line in driver.stdout:
        printed += line
        if "sweep 2 of" in line:
            os.kill(executor_pids(f":{worker_ports[0]}")[0], signal.SIGKILL)
    assert driver.wait() == 0, printed[-4000:]
    assert "Lost executor" in printed
    assert manifest(tmp_path / "out")["engine"]["exchange"] == "shuffle"
    for side, expected in zip(("user", "item"), factors(fit(RATINGS, settings))[2:], strict=True):
        np.testing.assert_allclose(
            np.stack(published(tmp_path / "out", f"model/{side}_factors").factors), expected, atol=1e-4
        )
