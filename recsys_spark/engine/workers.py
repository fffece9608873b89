"""The process in which a task runs."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any
from zipimport import zipimporter

from pyspark import TaskContext
from threadpoolctl import ThreadpoolController


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def one_blas_thread() -> Any:
    """BLAS would start a thread for each core of the host. Where cores are busy or rationed, that is far slower."""
    return _thread_pools().limit(limits=1)


def partition() -> int:
    context = TaskContext.get()
    assert context is not None
    return context.partitionId()


@contextmanager
def on_worker() -> Iterator[None]:
    """Around a task in one of Spark's Python workers."""
    _freeze_imports()
    with one_blas_thread():
        yield
    # Before each task, Spark 3.5 has every cached importer read its zip file again. Python remakes those it needs.
    for path, finder in list(sys.path_importer_cache.items()):
        if isinstance(finder, zipimporter):
            del sys.path_importer_cache[path]


@cache
def _freeze_imports() -> None:
    """A worker collects garbage after each task, and walking the libraries' objects would take 60 ms each time."""
    gc.freeze()
