"""A standalone cluster on loopback: a master, and a worker with one core for each core of this machine."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pyspark

from benchmarks.mllib import CORES, EXECUTOR_MEMORY

SPARK_HOME = Path(pyspark.__file__).parent
_ENVIRONMENT = {
    "SPARK_HOME": str(SPARK_HOME),
    "SPARK_LOCAL_IP": "127.0.0.1",
    "SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false",
    "PYSPARK_PYTHON": sys.executable,
}


@contextmanager
def standalone(folder):
    """Yields the master's URL once every worker has registered."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    master, loopback = f"spark://127.0.0.1:{port}", ["--host", "127.0.0.1", "--webui-port", 0]
    with ExitStack() as started:
        started.enter_context(_daemon(folder / "master.log", "ALIVE", "master.Master", *loopback, "--port", port))
        for number in range(CORES):
            size = ["--cores", 1, "--memory", EXECUTOR_MEMORY, "--work-dir", folder / f"worker-{number}"]
            log = folder / f"worker-{number}.log"
            started.enter_context(_daemon(log, "Successfully registered", "worker.Worker", *loopback, *size, master))
        yield master


@contextmanager
def _daemon(log, ready, name, *arguments):
    line = [SPARK_HOME / "bin" / "spark-class", f"org.apache.spark.deploy.{name}", *arguments]
    with log.open("w") as output:
        options = {"stdout": output, "stderr": output, "env": os.environ | _ENVIRONMENT, "start_new_session": True}
        process = subprocess.Popen(list(map(str, line)), **options)
    try:
        for _ in range(240):
            if ready in log.read_text():
                break
            time.sleep(0.25)
        else:
            sys.exit(f"{name} did not start:\n{log.read_text()[-2000:]}")
        yield
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
