"""Where a job runs, and in how many blocks. Both follow the data alone, so a retry on other cores gets the same."""

from collections.abc import Callable
from math import ceil

from pyspark.sql import SparkSession

from recsys_spark.blocks.base import Runtime
from recsys_spark.blocks.local import LocalRuntime
from recsys_spark.blocks.spark import SparkRuntime
from recsys_spark.config.limits import MOST_ID_BYTES, MOST_ITEMS, too_many_items
from recsys_spark.config.settings import Settings
from recsys_spark.errors import InputError
from recsys_spark.io.size import Size
from recsys_spark.io.storage import Folder

DRIVER_ROWS = 2_000_000  # up to here, the whole job runs in the driver
ROWS_PER_BLOCK = 5_000_000
_ONE_BLOCK_UP_TO = 500_000
_ID_BYTES_IN_DRIVER, _ID_BYTES_IN_BLOCK = 150 << 20, 400 << 20
_COUNTING_ERROR = 1.15  # of an estimated count. One that is nearer to the limit is checked once it is exact
_VECTOR_BYTES_IN_DRIVER, _VECTOR_BYTES_IN_BLOCK = 256 << 20, 32 << 20


def runtime_for(
    spark: SparkSession, size: Size, settings: Settings, scratch: Callable[[], Folder] | None = None
) -> Runtime:
    _require_within_limits(size)
    exchange, given, rank = settings.engine.exchange, settings.engine.blocks, settings.model.rank
    if exchange == "memory" and size.rows > DRIVER_ROWS:
        raise InputError(f"engine.exchange = 'memory' takes {DRIVER_ROWS:,} rows, not {size.rows:,}. Leave it unset.")
    is_small = size.rows <= DRIVER_ROWS and size.users * 4 * rank <= _VECTOR_BYTES_IN_DRIVER
    is_small &= size.id_bytes <= _ID_BYTES_IN_DRIVER
    blocks = given or blocks_for(size, rank)
    if exchange == "memory" or (exchange == "auto" and is_small and not given):
        return LocalRuntime(blocks)
    return SparkRuntime(spark, blocks, scratch, settings.engine.storage_level)


def blocks_for(size: Size, rank: int) -> int:
    """Enough to bound each task's ratings, ids and users' vectors. An even number, as cores mostly are."""
    needed = max(
        size.rows / ROWS_PER_BLOCK, size.users * 4 * rank / _VECTOR_BYTES_IN_BLOCK, size.id_bytes / _ID_BYTES_IN_BLOCK
    )
    return 1 if size.rows < _ONE_BLOCK_UP_TO and needed <= 1 else 2 * ceil(needed / 2)


def _require_within_limits(size: Size) -> None:
    if size.items > _COUNTING_ERROR * MOST_ITEMS:
        raise too_many_items(f"about {round(size.items, -5):,}")
    if size.item_id_bytes > _COUNTING_ERROR * MOST_ID_BYTES:
        raise InputError(
            f"The items' ids take about {size.item_id_bytes >> 20:,} MiB together; the limit is {MOST_ID_BYTES >> 20}. "
            "Give the items shorter ids, such as a hash."
        )
