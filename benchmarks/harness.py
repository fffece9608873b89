"""What the benchmarks share: their data, a clock, and processes whose memory is watched."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import NamedTuple

from benchmarks import cluster, mllib
from benchmarks.generate import generate
from recsys_spark import Recommender
from recsys_spark.config import loading

ROOT = Path(__file__).parent.parent
PENALTY = 30
GENERATED = {
    "9m": {},
    "9m-strings": {"string_ids": True},
    "10m": {"ratings": 10_000_000, "users": 100_000, "items": 50_000},
    "100m": {"ratings": 100_000_000, "users": 1_000_000, "items": 50_000},
    "100k": {"ratings": 100_000, "users": 1_000, "items": 5_000},
    "100k-items": {"ratings": 570_000, "users": 40_000, "items": 100_000, "clicks": True},
    "1m-items": {"ratings": 5_700_000, "users": 400_000, "items": 1_000_000, "clicks": True},
    "many-users": {"ratings": 4_500_000, "users": 2_500_000, "items": 4_000},
}
_BIN = Path(sys.executable).parent
_ENVIRONMENT = {
    "PATH": f"{_BIN}{os.pathsep}{os.environ['PATH']}",
    "SPARK_LOCAL_IP": "127.0.0.1",
    "PYTHONPATH": str(ROOT),
}


class Data(NamedTuple):
    train: Path
    test: Path
    items: Path | None


def data(name):
    """One of GENERATED, or a folder that holds `train`, `test` and perhaps `items`, as Parquet."""
    folder = ROOT / "benchmarks" / "data" / name if name in GENERATED else Path(name)
    if name in GENERATED and not folder.exists():
        generate(folder, **GENERATED[name])
    return Data(*(next(folder.resolve().glob(f"{table}*"), None) for table in Data._fields))


def textbook(rank):
    settings = {"rank": rank, "regularization": PENALTY, "sweeps": mllib.SWEEPS, "tolerance": 0}
    return loading.from_file(ROOT / "conf" / "textbook.toml") | {f"model.{k}": value for k, value in settings.items()}


def timed(work, *arguments, **options):
    start = time.monotonic()
    result = work(*arguments, **options)
    return time.monotonic() - start, result


def fit(spark, ratings, settings):
    return Recommender(settings).fit(spark.read.parquet(str(ratings)))


def drain(frame):
    frame.write.format("noop").mode("overwrite").save()


def warm_up(spark, ratings, settings):
    """The JVM and the Python workers, on one of the files."""
    with fit(spark, min(ratings.iterdir()), settings | {"engine.blocks": mllib.CORES}) as model:
        drain(model.recommend())


def command(name, settings=None, submit=None, **paths):
    """A command line. With `submit`, a list of spark-submit's own options, it goes by spark-submit."""
    start = [_BIN / "recsys-spark", name] if submit is None else ["spark-submit", *submit, ROOT / "jobs" / f"{name}.py"]
    flags = [f"--{key}={path}" for key, path in paths.items() if path]
    return [*start, *flags, *(f"--set={key}={json.dumps(value)}" for key, value in (settings or {}).items())]


def submit_like_mllib(master):
    """The start of a command line with MLlib's best settings."""
    settings = [f"--conf={key}={value}" for key, value in mllib.at_its_best(master).items()]
    return ["env", "OPENBLAS_NUM_THREADS=1", "spark-submit", "--master", master, *settings]


def process(line, watch=None):
    """Run a command line to its end, calling watch() twice a second. Returns its seconds."""
    with tempfile.TemporaryFile("w+") as printed:
        start = time.monotonic()
        running = subprocess.Popen(list(map(str, line)), stdout=printed, stderr=printed, env=os.environ | _ENVIRONMENT)
        while watch is not None and running.poll() is None:
            watch()
            time.sleep(0.5)
        if running.wait():
            printed.seek(0)
            sys.exit(printed.read()[-5000:])
        return time.monotonic() - start


class PeakMemory(dict):
    """The highest resident megabytes of any Python driver and worker that this process has started. Linux only."""

    def __call__(self, pid="self"):
        with suppress(OSError, IndexError):  # the process may just have ended
            folder = Path(f"/proc/{pid}")
            line = (folder / "cmdline").read_text()
            if pid != "self" and "python" in (folder / "exe").resolve().name:
                role = "worker" if "pyspark.daemon" in line else "driver"
                peak = int((folder / "status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6
                self[role] = max(self.get(role, 0), round(peak))
            for thread in folder.glob("task/*/children"):
                for child in thread.read_text().split():
                    self(child)


def latest(output):
    return output / json.loads((output / "latest.json").read_text())["path"]


def row(*cells):
    print("|", " | ".join(f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def perform(works, parser):
    """Do the works that the command line names. Each gets the options, `master` too, and a scratch folder."""
    parser.add_argument("work", nargs="+", choices=works)
    parser.add_argument("--local", action="store_true", help="a local master, in place of the standalone cluster")
    options = parser.parse_args()
    for name in options.work:
        with tempfile.TemporaryDirectory() as scratch:
            running = nullcontext(f"local[{mllib.CORES}]") if options.local else cluster.standalone(Path(scratch))
            with running as options.master:
                works[name](options, Path(scratch))
