"""Matrices with a row for each item, summed over all users. Each block adds up its own share of the rows."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from recsys_spark.engine import cells
from recsys_spark.engine.base import Letter, report, send
from recsys_spark.engine.cells import Cell
from recsys_spark.ingest.dataset import Dataset
from recsys_spark.kernels.arrays import split_by

Count = Callable[[Cell], Iterable[tuple[np.ndarray, Any]]]  # a history to batches of row numbers and their rows
Finish = Callable[[np.ndarray, Any], Cell]  # row numbers and their summed rows to what is kept of them

_ENTRIES_AT_ONCE = 10_000_000


def summed_rows(data: Dataset, count: Count, finish: Finish | None = None) -> Cell:
    """What `finish` keeps of each row, in order; by default the row itself, as `rows`. Every block gives every row."""
    engine = data.engine
    counted = engine.run(partial(_count, count, engine.blocks), history=data.history)
    added = engine.run(partial(_finish, finish), parts=counted.mail("parts"))
    engine.release(counted.mail("parts"))
    finished = cells.concat(list(added.reports()))
    return cells.take(finished, np.argsort(finished.pop("number")))


def _count(count: Count, blocks: int, block: int, history: Cell) -> Iterator[Letter]:
    for numbers, rows in count(history):
        for to, chosen in enumerate(split_by(numbers % blocks, blocks)):
            if len(chosen):
                yield send("parts", to, {"number": numbers[chosen], "rows": rows[chosen]})


def _finish(finish: Finish | None, block: int, parts: list[Cell]) -> Iterator[Letter]:
    if not parts:
        return
    numbers = np.flatnonzero(np.bincount(np.concatenate([part["number"] for part in parts])))
    entries = sum(part["rows"].size for part in parts)
    size = int(max(1, len(numbers) * _ENTRIES_AT_ONCE // max(entries, 1)))
    for first in range(0, len(numbers), size):
        group = numbers[first : first + size]
        pieces = [
            cells.take(part, slice(*np.searchsorted(part["number"], [group[0], group[-1] + 1]))) for part in parts
        ]
        stacked = cells.concat(pieces)
        place = np.searchsorted(group, np.asarray(stacked["number"]))
        adder = sparse.csr_matrix((np.ones(len(place), np.float32), (place, np.arange(len(place)))))
        total = adder @ stacked["rows"]
        yield report(number=group, **(finish(group, total) if finish else {"rows": total}))
