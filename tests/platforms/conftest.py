import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import movies


@pytest.fixture
def shell(tmp_path):
    """Run a command as from an activated environment, in a folder that holds ratings.parquet and items.parquet."""
    for name, table in zip(("ratings", "items"), movies(), strict=True):
        table.to_parquet(tmp_path / f"{name}.parquet")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PYSPARK", "SPARK"))}
    environment |= {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "SPARK_LOCAL_IP": "127.0.0.1",
    }

    def run(*command, **variables):
        finished = subprocess.run(
            list(map(str, command)), cwd=tmp_path, env=environment | variables, capture_output=True, text=True
        )
        assert finished.returncode == 0, finished.stdout[-3000:] + finished.stderr[-3000:]
        return finished.stdout + finished.stderr

    return run
