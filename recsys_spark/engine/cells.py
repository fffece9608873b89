"""Cells: named arrays, the one thing that tasks keep and send. On the wire they are Arrow, never pickle."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

Cell = dict[str, Any]  # NumPy arrays or numbers, Arrow arrays, CSR matrices


def encode(cell: Cell) -> pa.Buffer:
    columns: list[pa.Array] = []
    forms = {}
    for name, value in cell.items():
        if isinstance(value, pa.Array):
            forms[name], parts = ("arrow", ()), [value]
        elif sparse.issparse(value):
            forms[name], parts = ("csr", value.shape), [value.data, value.indices, value.indptr]
        else:
            forms[name], parts = ("numpy", np.shape(value)), [np.ravel(value)]
        columns += [pa.LargeListArray.from_arrays([0, len(part)], part) for part in parts]
    batch = pa.record_batch(columns, names=list(map(str, range(len(columns)))), metadata={"forms": json.dumps(forms)})
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return sink.getvalue()


def decode(data: pa.Buffer | bytes) -> Cell:
    """The arrays are read-only views of `data`."""
    batch = pa.ipc.open_stream(data).read_next_batch()
    columns = (column.values for column in batch.columns)
    cell: Cell = {}
    for name, (form, shape) in json.loads(batch.schema.metadata[b"forms"]).items():
        if form == "arrow":
            cell[name] = next(columns)
        elif form == "csr":
            cell[name] = sparse.csr_matrix(tuple(np.asarray(next(columns)) for _ in range(3)), shape=shape)
        else:
            cell[name] = np.asarray(next(columns)).reshape(shape)[()]
    return cell


def length(cell: Cell) -> int:
    """The rows of a cell whose arrays all have one entry for each row."""
    first = next(iter(cell.values()))
    return int(first.shape[0]) if sparse.issparse(first) else len(first)


def take(cell: Cell, rows: np.ndarray | slice) -> Cell:
    by_number = not isinstance(rows, slice)
    return {name: v.take(rows) if by_number and isinstance(v, pa.Array) else v[rows] for name, v in cell.items()}


def concat(cells: Sequence[Cell]) -> Cell:
    def join(values: list[Any]) -> Any:
        if isinstance(values[0], pa.Array):
            return pa.concat_arrays(values)
        return sparse.vstack(values, format="csr") if sparse.issparse(values[0]) else np.concatenate(values)

    return cells[0] if len(cells) == 1 else {name: join([cell[name] for cell in cells]) for name in cells[0]}


def total(cells: Iterable[Cell]) -> Cell:
    """Add the cells up, name by name."""
    sums: Cell = {}
    for cell in cells:
        for name, value in cell.items():
            sums[name] = sums[name] + value if name in sums else value
    return sums
