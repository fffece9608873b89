"""Which engine a job gets, and how many blocks."""

import atexit
import tempfile
from contextlib import suppress
from math import ceil
from uuid import uuid4

from pyspark.sql import SparkSession

from recsys_spark.config.settings import Settings
from recsys_spark.engine.base import Engine
from recsys_spark.engine.executors import executor_versions, on_this_machine, require_shared
from recsys_spark.engine.files import FileEngine
from recsys_spark.engine.memory import MemoryEngine
from recsys_spark.engine.shuffle import ShuffleEngine
from recsys_spark.engine.size import Size
from recsys_spark.errors import InputError
from recsys_spark.session import local_cores
from recsys_spark.storage import Folder, is_connect

DRIVER_ROWS = 2_000_000  # up to here, the whole job runs in the driver
ROWS_PER_BLOCK = 5_000_000
_FEWEST_ROWS_PER_BLOCK = 250_000
_DRIVER_THREADS = 4
# Bytes of users' vectors: in the driver, in a user block, and received by an item block.
_IN_DRIVER, _OWNED, _RECEIVED = 256 << 20, 32 << 20, 256 << 20


def plan(spark: SparkSession, size: Size, settings: Settings) -> tuple[str, int]:
    """The exchange and the number of blocks for an input of this size."""
    exchange, given, rank = settings.engine.exchange, settings.engine.blocks, settings.model.rank
    if exchange == "auto":
        one_machine = not is_connect(spark) and str(spark.sparkContext.master).startswith("local")
        small = size.rows <= DRIVER_ROWS and size.users * 4 * rank <= _IN_DRIVER
        exchange = "memory" if small and not given else "files" if one_machine else "shuffle"
    if exchange == "memory" and size.rows > DRIVER_ROWS:
        raise InputError(f"engine.exchange = 'memory' takes {DRIVER_ROWS:,} rows, not {size.rows:,}. Leave it unset.")
    cores = min(local_cores(), _DRIVER_THREADS) if exchange == "memory" else cluster_cores(spark)
    return exchange, given or blocks_for(size, rank, cores)


def blocks_for(size: Size, rank: int, cores: int) -> int:
    """Enough to bound each task's ratings and vectors, and a whole number for each core once there is work for all."""
    vector = 4 * rank
    needed = max(size.rows / ROWS_PER_BLOCK, size.users * vector / _OWNED)
    if size.users * vector > _RECEIVED:  # at worst, each of an item block's ratings then brings its own vector
        needed = max(needed, size.rows * vector / _RECEIVED)
    blocks = max(ceil(needed), min(cores, size.rows // _FEWEST_ROWS_PER_BLOCK), 1)
    return blocks if blocks < cores else cores * ceil(blocks / cores)


def cluster_cores(spark: SparkSession) -> int:
    if is_connect(spark):  # it has no context to ask, but cuts a range into one partition for each core
        return int(spark.range(1 << 16).selectExpr("spark_partition_id()").distinct().count())
    return spark.sparkContext.defaultParallelism


def memory_needed(ratings: int, users: int, items: int, rank: int, blocks: int) -> tuple[int, int]:
    """Rough peak bytes of Python memory under default settings: for one task, and for the driver."""
    vectors_received = min(max(users, items), ratings // blocks)
    catalogue = items * (2000 + 50 * rank)
    task = (300 << 20) + max(200 * ratings // blocks, 40 * rank * vectors_received, catalogue)
    return task, (600 << 20) + catalogue


def start_engine(
    spark: SparkSession, size: Size, settings: Settings, scratch: Folder | None = None, *, probed: bool = False
) -> Engine:
    """Without a `scratch` folder of the caller's, the engine gets a fresh one that goes when the process ends."""
    exchange, blocks = plan(spark, size, settings)
    if not probed and not on_this_machine(spark):
        executor_versions(spark, min(blocks, 64))
    if exchange == "memory":
        return MemoryEngine(spark, blocks, threads=min(blocks, local_cores()))
    scratch = scratch and scratch / f"{exchange}-{blocks}"  # a retry on a cluster of another size starts afresh
    if scratch is None or (exchange == "files" and not scratch.local):
        temporary = (
            f"file://{tempfile.gettempdir()}" if exchange == "files" else spark.conf.get("spark.sql.warehouse.dir")
        )
        scratch = Folder.at(settings.engine.scratch or str(temporary), spark) / f"recsys-spark-{uuid4().hex}"
        atexit.register(_delete_at_exit, scratch)
    require_shared(spark, scratch, "engine.scratch")
    if exchange == "shuffle":
        return ShuffleEngine(spark, blocks, scratch)
    if not scratch.local:
        raise InputError(f"engine.exchange = 'files' needs a mounted folder, not {scratch.uri}. Set engine.scratch.")
    return FileEngine(spark, blocks, scratch)


def _delete_at_exit(scratch: Folder) -> None:
    with suppress(Exception):  # a remote folder may be out of reach once the session has stopped
        scratch.delete()
