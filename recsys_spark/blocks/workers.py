"""What runs in Spark's Python workers: values out of rows, through a task, and into rows again."""

import gc
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import count
from typing import Any
from zipimport import zipimporter

import pyarrow as pa
from pyspark import TaskContext

from recsys_spark.blocks import wire
from recsys_spark.blocks.base import chunks_of
from recsys_spark.blocks.wire import Inbox
from recsys_spark.kernels.threads import one_blas_thread

Batches = Iterable[pa.RecordBatch]
Program = Callable[[Batches], Iterator[pa.RecordBatch]]
Reader = Callable[[Inbox, str], Any]  # a block's value, from the inputs whose names begin with the given text

_ROWS_PER_BATCH = 10_000


def run(load: Callable[[], Program], batches: Batches) -> Iterator[pa.RecordBatch]:
    program = load()
    _freeze_imports()
    with one_blas_thread():
        yield from program(batches)
    # Before each task, Spark 3.5 has every cached importer read its zip file again. Python remakes those it needs.
    for path, finder in list(sys.path_importer_cache.items()):
        if isinstance(finder, zipimporter):
            del sys.path_importer_cache[path]


@cache
def _freeze_imports() -> None:
    """A worker collects garbage after each task, and walking the libraries' objects would take 60 ms each time."""
    gc.freeze()


def read_number(inbox: Inbox, input: str) -> int:
    return inbox.block


def read_all(inbox: Inbox, input: str) -> list[Any]:
    return inbox.take(input)


def read_one(inbox: Inbox, input: str) -> Any:
    return inbox.take(input)[0]


def read_mapped(read: Reader, task: Callable[[Any], Any], inbox: Inbox, input: str) -> Any:
    return task(read(inbox, input))


def read_zipped(left: Reader, right: Reader, inbox: Inbox, input: str) -> tuple[Any, Any]:
    return left(inbox, input + "L"), right(inbox, input + "R")


def _values(read: Reader, batches: Batches) -> Iterator[tuple[int, Any]]:
    return ((inbox.block, read(inbox, "")) for inbox in wire.inboxes(wire.rows_in(batches)))


def write_values(read: Reader, summarise: Callable[[Any], Any] | None, batches: Batches) -> Iterator[pa.RecordBatch]:
    for block, value in _values(read, batches):
        yield from wire.rows_of(value, block=block, sender=block, serial=0)
        if summarise:
            yield from wire.rows_of(summarise(value), block=block, sender=block, serial=0, input=wire.SUMMARY)


def write_routed(read: Reader, route: Callable[[Any], Any], batches: Batches) -> Iterator[pa.RecordBatch]:
    for sender, value in _values(read, batches):
        for serial, (block, piece) in enumerate(route(value)):
            yield from wire.rows_of(piece, block=int(block), sender=sender, serial=serial)


def write_dealt(task: Callable[[pa.Table], Any], batches: Batches) -> Iterator[pa.RecordBatch]:
    context = TaskContext.get()
    assert context is not None
    sender, serials = context.partitionId(), count()
    for chunk in chunks_of(batches):
        pieces, summary = task(chunk)
        for block, piece in pieces:
            yield from wire.rows_of(piece, block=int(block), sender=sender, serial=next(serials))
        yield from wire.rows_of(summary, block=0, sender=sender, serial=next(serials), input=wire.SUMMARY)


def write_table(
    read: Reader, convert: Callable[[Any], Iterable[pa.Table]], batches: Batches
) -> Iterator[pa.RecordBatch]:
    for _, value in _values(read, batches):
        for table in convert(value):
            yield from table.to_batches(_ROWS_PER_BATCH)
