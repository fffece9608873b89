"""Getting a task, with the item arrays that it holds, to each executor once."""

import pickle
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from uuid import uuid4

from pyspark import cloudpickle
from pyspark.sql import SparkSession

from recsys_spark.io.storage import is_connect

_BROADCAST_FROM = 64 << 10
_FILE_FROM = 32 << 20  # Spark Connect refuses a query of 128 MiB


@dataclass(frozen=True)
class Shipment:
    """A value, as a query holds it: small ones whole, and large ones by reference."""

    data: bytes | None = None
    broadcast: Any = None
    file: str | None = None
    # Spark shares a cache between equal queries, and would then serve old rows for a file that has been replaced.
    token: str = field(default_factory=lambda: uuid4().hex)

    def open(self) -> Any:
        if self.file:
            from pyspark import SparkFiles  # a Connect client may lack it; its executors do not

            return pickle.loads(Path(SparkFiles.get(self.file)).read_bytes())
        return pickle.loads(self.data or self.broadcast.value)

    def discard(self) -> None:
        """For a query that will never run again. Otherwise Spark frees the broadcast with the last query to use it."""
        if self.broadcast:
            self.broadcast.destroy()


def ship(spark: SparkSession, value: Any) -> Shipment:
    data = cloudpickle.dumps(value, protocol=5)
    if not is_connect(spark):
        return Shipment(data) if len(data) < _BROADCAST_FROM else Shipment(broadcast=spark.sparkContext.broadcast(data))
    if len(data) < _FILE_FROM:
        return Shipment(data)
    with tempfile.TemporaryDirectory() as folder:  # Connect has no broadcasts
        file = Path(folder, f"recsys-spark-{uuid4().hex}.task")
        file.write_bytes(data)
        spark.addArtifacts(str(file), file=True)
    return Shipment(file=file.name)
