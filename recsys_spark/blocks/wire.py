"""How a value travels through Spark: pickled, as Spark's own tasks are, and cut into binary rows.

These bytes live only in Spark's shuffle and cache. Nothing that is published or resumed from is a pickle.
"""

import io
import pickle
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

SCHEMA = "block int, input string, sender int, serial int, piece int, data binary"
SUMMARY = "summary"  # the `input` of rows that are bound for the driver

_NAMES = [column.split()[0] for column in SCHEMA.split(", ")]
PIECE_BYTES = 1 << 20  # the JVM copies each row whole, several times
_NARROWED_FROM = 10_000  # elements
_NARROWER = {"i": (np.uint8, np.uint16), "f": (np.uint8, np.float16, np.uint32, np.float32)}


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """Ratings, item numbers and times mostly fit a narrower type exactly, and every byte crosses the JVM."""
        if type(value) is not np.ndarray or value.size < _NARROWED_FROM:
            return NotImplemented
        for narrower in _NARROWER.get(value.dtype.kind, ()):
            if narrower().itemsize < value.itemsize and _as_type(value.flat[::997], narrower) is not None:
                narrowed = _as_type(value, narrower)
                if narrowed is not None:
                    return _widened, (narrowed.view(np.uint8), narrowed.dtype, value.dtype)
        return NotImplemented


def _as_type(values: np.ndarray, kind: Any) -> np.ndarray | None:
    with np.errstate(invalid="ignore", over="ignore"):
        narrowed = values.astype(kind, order="C")
    return narrowed if np.array_equal(narrowed, values) else None


def _widened(data: np.ndarray, stored: np.dtype, wanted: np.dtype) -> np.ndarray:
    return data.view(stored).astype(wanted)


def rows_of(value: Any, *, block: int, sender: int, serial: int, input: str = "") -> Iterator[pa.RecordBatch]:
    """`sender` and `serial` tell the value from the others that are bound for the block, and order them."""
    file = io.BytesIO()
    _Pickler(file, protocol=5).dump(value)
    data = pa.py_buffer(file.getbuffer())
    for piece, start in enumerate(range(0, data.size, PIECE_BYTES)):
        part = data[start : start + PIECE_BYTES]
        offsets = pa.py_buffer(np.array([0, part.size], np.int32))
        numbers = [pa.array([number], pa.int32()) for number in (block, sender, serial, piece)]
        binary = pa.Array.from_buffers(pa.binary(), 1, [None, offsets, part])
        yield pa.record_batch([numbers[0], pa.array([input]), *numbers[1:], binary], _NAMES)


@dataclass(frozen=True)
class Inbox:
    """All that has reached one block. Blocks that were zipped have an `input` each."""

    block: int
    pieces: dict[tuple[str, int, int], dict[int, Any]]  # by input, sender and serial; then by piece

    def take(self, input: str) -> list[Any]:
        """The values of an input, in order. Their bytes are dropped, so that memory does not hold both forms."""
        keys = sorted(key for key in self.pieces if key[0] == input)
        return [pickle.loads(b"".join(data for _, data in sorted(self.pieces.pop(key).items()))) for key in keys]


def inboxes(rows: Iterable[tuple[int, str, int, int, int, Any]]) -> list[Inbox]:
    """From rows of SCHEMA, in any order. A row without data only says that its block is there."""
    by_block: dict[int, dict[tuple[str, int, int], dict[int, Any]]] = defaultdict(lambda: defaultdict(dict))
    for block, input, sender, serial, piece, data in rows:
        pieces = by_block[block]
        if data is not None:
            pieces[input, sender, serial][piece] = data
    return [Inbox(block, pieces) for block, pieces in sorted(by_block.items())]


def rows_in(batches: Iterable[pa.RecordBatch]) -> Iterator[Any]:
    for batch in batches:
        data = [cell.as_buffer() if cell.is_valid else None for cell in batch["data"]]
        yield from zip(*(batch[name].to_pylist() for name in _NAMES[:-1]), data, strict=True)
