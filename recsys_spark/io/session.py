"""The Spark session of a command: the caller's, the submitted one, or a local one sized for this machine."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module
from pathlib import Path

import pyspark
from pyspark.errors import PySparkException
from pyspark.java_gateway import launch_gateway
from pyspark.sql import SparkSession

from recsys_spark.errors import InputError
from recsys_spark.io.storage import is_connect
from recsys_spark.progress import Stages

_INSTALL_JAVA = (
    "Install Java 17 or 21 (Debian or Ubuntu: sudo apt install openjdk-17-jre-headless; "
    "macOS: brew install openjdk@17; others: https://adoptium.net), or point JAVA_HOME at it."
)


# Without these, Spark refuses the nanosecond times that pandas writes, and encodings such as Windows-1252.
SESSION_SETTINGS = {"spark.sql.legacy.parquet.nanosAsLong": "true", "spark.sql.legacy.javaCharsets": "true"}

# Our JVMs only pass bytes on. Left alone, they spend more time compiling Spark's planner than that ever saves, so only
# what runs for each row is compiled in full.
_JAVA_OPTIONS = (
    "-XX:Tier4InvocationThreshold=300000 -XX:Tier4MinInvocationThreshold=100000 "
    "-XX:Tier4CompileThreshold=500000 -XX:Tier4BackEdgeThreshold=1000000"
)
# For a session that a command starts, wherever the user has said nothing.
_OWN_SESSION_SETTINGS = {
    "spark.sql.adaptive.enabled": "false",  # blocks are sized already, and planning again costs a job each time
    "spark.sql.execution.arrow.maxRecordsPerBatch": "100000",
    "spark.sql.ui.explainMode": "simple",
}


def local_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def require_java() -> None:
    home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=str(Path(home, "bin")) if home else None)
    banner = subprocess.run([java, "-version"], capture_output=True, text=True).stderr if java else ""
    version = re.search(r'version "(?:1\.)?(\d+)', banner)
    if not version:
        raise InputError(
            f"Spark needs Java, and none was found in {f'JAVA_HOME ({home})' if home else 'PATH'}. {_INSTALL_JAVA}"
        )
    needed = 8 if pyspark.__version__.startswith("3.") else 17
    if int(version[1]) < needed:
        raise InputError(
            f"Spark {pyspark.__version__} needs Java {needed}, but {java} is {version[1]}. {_INSTALL_JAVA}"
        )


@contextmanager
def with_settings(spark: SparkSession, settings: Mapping[str, str]) -> Iterator[None]:
    """Set what the user has not, and put it back afterwards."""
    added = []
    for key, value in settings.items():
        with suppress(PySparkException):  # serverless platforms refuse most settings, and plain input needs none
            if spark.conf.get(key, None) is None:
                spark.conf.set(key, value)
                added.append(key)
    try:
        yield
    finally:
        for key in added:
            spark.conf.unset(key)


def stages_on(spark: SparkSession) -> Stages:
    return Stages() if is_connect(spark) else Stages(partial(_naming_jobs, spark.sparkContext))


@contextmanager
def _naming_jobs(context: "pyspark.SparkContext", description: str) -> Iterator[None]:
    outer = context.getLocalProperty("spark.job.description")
    context.setJobDescription(description)
    try:
        yield
    finally:
        context.setJobDescription(outer)  # type: ignore[arg-type]


def local_session(meanwhile: Iterable[str] = ()) -> SparkSession:
    """`meanwhile` names modules to import while the JVM starts."""
    require_java()
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else 8 << 30
    settings = {
        "spark.master": f"local[{local_cores()}]",
        "spark.driver.memory": f"{max(1024, memory // 4 >> 20)}m",  # most of the work is in Python
        "spark.driver.extraJavaOptions": f"-XX:+UseParallelGC {_JAVA_OPTIONS}",
        "spark.sql.shuffle.partitions": str(local_cores()),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    conf = pyspark.SparkConf().setAppName("recsys-spark").setAll(list((_OWN_SESSION_SETTINGS | settings).items()))
    if pyspark.SparkContext._gateway is None:
        # A failed job reaches Python as an exception, so the JVM's own output matters only if it cannot start.
        with tempfile.TemporaryFile("w+") as noise, _importing(meanwhile):
            try:
                gateway = launch_gateway(conf, {"stderr": noise})
            except RuntimeError as error:
                noise.seek(0)
                raise RuntimeError(f"Spark did not start:\n{noise.read()[-2000:]}") from error
        pyspark.SparkContext._ensure_initialized(gateway=gateway)
    return SparkSession.builder.config(conf=conf).getOrCreate()


def with_our_defaults(submitted: Mapping[str, str]) -> dict[str, str]:
    # No collector is named: a JVM refuses to start with two, and a cluster may name one where we cannot see it.
    defaults = {"spark.log.level": "ERROR", "spark.executor.extraJavaOptions": _JAVA_OPTIONS}
    return _OWN_SESSION_SETTINGS | defaults | dict(submitted)


def _submitted_session(meanwhile: Iterable[str]) -> SparkSession:
    pyspark.SparkContext._ensure_initialized()  # so that SparkConf sees the submitted settings
    conf = pyspark.SparkConf()
    conf.setAll(list(with_our_defaults(dict(conf.getAll())).items()))
    with _importing(meanwhile):
        return SparkSession.builder.config(conf=conf).getOrCreate()


@contextmanager
def _importing(modules: Iterable[str]) -> Iterator[None]:
    with ThreadPoolExecutor(1) as importer:
        for module in modules:
            importer.submit(import_module, module)
        yield


@contextmanager
def command_session(meanwhile: Iterable[str] = ()) -> Iterator[SparkSession]:
    """Stops only a session that it started, and never overrides what was submitted."""
    if spark := SparkSession.getActiveSession():
        yield spark
        return
    if "SPARK_REMOTE" in os.environ:
        spark = SparkSession.builder.getOrCreate()
    elif "PYSPARK_GATEWAY_PORT" in os.environ:  # under spark-submit
        spark = _submitted_session(meanwhile)
    else:
        spark = local_session(meanwhile)
    try:
        yield spark
    finally:
        spark.stop()
