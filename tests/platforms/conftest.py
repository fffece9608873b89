import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from tests.helpers import movies


@pytest.fixture
def start(tmp_path):
    """Start a command as from an activated environment, in a folder that holds ratings.parquet and items.parquet."""
    for name, table in zip(("ratings", "items"), movies(), strict=True):
        table.to_parquet(tmp_path / f"{name}.parquet")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PYSPARK", "SPARK"))}
    environment |= {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "SPARK_LOCAL_IP": "127.0.0.1",
    }
    started = []

    def launch(*command, log=None, folder=tmp_path, **variables):
        output = (tmp_path / log).open("w") if log else subprocess.PIPE
        options = {"stdout": output, "stderr": subprocess.STDOUT, "text": True, "start_new_session": True}
        started.append(subprocess.Popen(list(map(str, command)), cwd=folder, env=environment | variables, **options))
        return started[-1]

    yield launch
    for process in started:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.fixture
def shell(start):
    """Run a command to its end. Returns what it printed."""

    def run(*command, status=0, **variables):
        process = start(*command, **variables)
        printed = process.communicate(timeout=900)[0]
        assert process.returncode == status, printed[-4000:]
        return printed

    return run


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for_port(port):
    for _ in range(240):
        with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=1):
            return
        time.sleep(0.5)
    pytest.fail(f"nothing listens on port {port}")
