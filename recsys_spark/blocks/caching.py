"""Spark's cache, tied to Python's references: a cached frame is freed once nothing can use it."""

import threading
import weakref
from contextlib import suppress
from functools import cache
from queue import SimpleQueue

from pyspark import StorageLevel
from pyspark.sql import DataFrame


class Cached:
    def __init__(self, frame: DataFrame, level: StorageLevel) -> None:
        self.frame = frame.persist(level)
        self.free = weakref.finalize(self, _to_free().put, self.frame)
        self.free.atexit = False


@cache
def _to_free() -> "SimpleQueue[DataFrame | threading.Event]":
    """A finaliser can run in the middle of another call to Spark, so it leaves the call to a thread of its own."""
    queue: SimpleQueue[DataFrame | threading.Event] = SimpleQueue()

    def free_next() -> None:
        entry = queue.get()
        if isinstance(entry, threading.Event):
            entry.set()
        else:
            with suppress(Exception):  # the session may have stopped, which frees everything
                entry.unpersist()

    def free_all() -> None:
        while True:
            free_next()

    threading.Thread(target=free_all, name="recsys-spark-unpersist", daemon=True).start()
    return queue


def wait_until_freed() -> None:
    _to_free().put(done := threading.Event())
    done.wait()
