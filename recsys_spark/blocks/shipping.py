"""Getting a task, with the item arrays that it holds, to each executor once.

Large arrays end up in one file on the executor's disk. Its tasks map that file, and so share one copy in memory.
"""

import fcntl
import mmap
import pickle
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
from pyspark import cloudpickle
from pyspark.sql import SparkSession

from recsys_spark.io.storage import is_connect

_BROADCAST_FROM = 64 << 10
_FILE_FROM = 32 << 20  # Spark Connect refuses a query of 128 MiB
_BROADCAST_BYTES = 32 << 20  # the JVM holds each whole in its heap for a moment
_ALIGNMENT = 64
_JOINED = ".recsys"  # ends the name of an executor's shared file


@dataclass(frozen=True)
class Shipment:
    """A value, as a query holds it: small ones whole, and large ones by reference."""

    spans: list[tuple[int, int]]  # where its bytes have the pickle, and then each array
    data: bytes | None = None
    broadcasts: tuple[Any, ...] = ()
    file: str | None = None
    # Spark shares a cache between equal queries, and would then serve old rows for a file that has been replaced.
    token: str = field(default_factory=lambda: uuid4().hex)

    def open(self) -> Any:
        whole = memoryview(self._bytes())
        pickled, *arrays = (whole[start:end] for start, end in self.spans)
        return pickle.loads(pickled, buffers=arrays)

    def discard(self) -> None:
        """For a query that will never run again. Otherwise Spark frees a broadcast with the last query to use it."""
        for broadcast in self.broadcasts:
            broadcast.destroy()

    def _bytes(self) -> bytearray | mmap.mmap:
        if self.file:
            from pyspark import SparkFiles  # a Connect client may lack it; its executors do not

            return _mapped(Path(SparkFiles.get(self.file)))
        # Where Spark encrypts its disks, a broadcast has no file, and we must not write one either.
        if len(self.broadcasts) > 1 and hasattr(self.broadcasts[0], "_path"):
            return _mapped(_joined(self.broadcasts))
        return bytearray().join([self.data] if self.data else [part.value for part in self.broadcasts])


def ship(spark: SparkSession, value: Any) -> Shipment:
    data, spans = _laid_out(value)
    if len(data) < (_FILE_FROM if is_connect(spark) else _BROADCAST_FROM):
        return Shipment(spans, data.tobytes())
    if not is_connect(spark):
        pieces = np.split(data, range(_BROADCAST_BYTES, len(data), _BROADCAST_BYTES))
        return Shipment(spans, broadcasts=tuple(spark.sparkContext.broadcast(piece.tobytes()) for piece in pieces))
    with tempfile.TemporaryDirectory() as folder:  # Connect has no broadcasts
        file = Path(folder, f"recsys-spark-{uuid4().hex}.task")
        data.tofile(file)
        spark.addArtifacts(str(file), file=True)
    return Shipment(spans, file=file.name)


def _laid_out(value: Any) -> tuple[np.ndarray, list[tuple[int, int]]]:
    arrays: list[pickle.PickleBuffer] = []
    pickled = cloudpickle.dumps(value, protocol=5, buffer_callback=arrays.append)
    parts, spans, end = [memoryview(pickled), *(array.raw() for array in arrays)], [], 0
    for part in parts:
        start = end + -end % _ALIGNMENT
        spans.append((start, end := start + len(part)))
    data = np.zeros(end, np.uint8)
    for part, (start, end) in zip(parts, spans, strict=True):
        data.data[start:end] = part
    return data, spans


def _joined(broadcasts: tuple[Any, ...]) -> Path:
    """The first task to come joins the pieces, beside Spark's own files. It removes those that Spark is done with."""
    first = Path(broadcasts[0]._path)
    joined, draft = first.with_suffix(_JOINED), first.with_suffix(".draft")
    with first.open("rb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not joined.exists():
            for old in first.parent.glob(f"*{_JOINED}"):
                if not old.with_suffix("").exists():
                    old.unlink(missing_ok=True)
            with draft.open("wb") as file:
                file.writelines(part.load_from_path(part._path) for part in broadcasts)  # `value` would keep a copy
            draft.rename(joined)
    return joined


def _mapped(path: Path) -> mmap.mmap:
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
