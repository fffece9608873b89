"""Ids. Inside the product an id is its text, and an item also has a number: its place in text order."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys_spark.errors import InputError
from recsys_spark.kernels.hashing import hash_text

UNKNOWN = -1
_HASHES_FOR_A_SEARCH = 500  # one binary search takes as long as hashing so many ids
_NUMERAL, _PLAIN_INTEGER = r"^\s*[+-]?\d+(\.0*)?\s*$", r"^(0|-?[1-9]\d*)$"


@dataclass(frozen=True)
class IdKind:
    """The type in which a table has its ids."""

    name: str  # of the Arrow type
    odd: str | None = None  # an id such as "007", which an integer would stand for but not equal

    @classmethod
    def of(cls, arrow: pa.DataType, odd: Iterable[pa.Array] = ()) -> "IdKind":
        name = "string" if pa.types.is_large_string(arrow) else str(arrow)
        return cls(name, min((text for found in odd for text in found.to_pylist()), default=None))

    @property
    def arrow(self) -> pa.DataType:
        decimal = re.fullmatch(r"decimal128\((\d+), 0\)", self.name)
        return pa.decimal128(int(decimal[1]), 0) if decimal else pa.type_for_alias(self.name)

    def holds(self, text: pa.Array) -> bool:
        """Whether ids come back unchanged from this type."""
        try:
            return bool(as_text(text.cast(self.arrow)).equals(text))
        except pa.ArrowInvalid:
            return False

    def joined(self, other: "IdKind", column: str, tables: tuple[str, str]) -> "IdKind":
        """A type that holds the ids of both tables. Refuses a match that would lose something."""
        for text, integer, names in ((self, other, tables), (other, self, tables[::-1])):
            if text.odd is not None and integer.name != "string":
                raise InputError(
                    f"{column} is text in {names[0]} but an integer in {names[1]}, and {text.odd!r} has no exact "
                    f"integer form. Store {column} as text, spelt alike, in both."
                )
        if "string" in (self.name, other.name):
            return IdKind("string", self.odd or other.odd)
        return max(self, other, key=lambda kind: kind.arrow.bit_width)


def first_odd(text: pa.Array) -> pa.Array:
    """At most one id that reads as an integer but is not spelt as one."""
    numerals = text.filter(pc.match_substring_regex(text, _NUMERAL))
    return numerals.filter(pc.invert(pc.match_substring_regex(numerals, _PLAIN_INTEGER))).sort()[:1]


def as_text(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    text = column.cast(pa.string())
    return text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text


def distinct(column: pa.ChunkedArray) -> tuple[pa.Array, np.ndarray]:
    """A column without nulls as its distinct ids, and each row's place among them."""
    encoded = column.combine_chunks().dictionary_encode()
    return as_text(encoded.dictionary), np.asarray(encoded.indices)


def text_order(ids: pa.Array) -> np.ndarray:
    return np.asarray(pc.sort_indices(ids)).astype(np.int64)


def unite(lists: Sequence[pa.Array]) -> tuple[pa.Array, list[np.ndarray]]:
    """All ids once, in text order, and where each list's ids went."""
    encoded = pa.concat_arrays([pa.array([], pa.string()), *lists]).dictionary_encode()
    order = text_order(encoded.dictionary)
    place = np.empty(len(order), np.int32)
    place[order] = np.arange(len(order))
    ends = np.cumsum([len(ids) for ids in lists], dtype=np.int64)
    return encoded.dictionary.take(order), np.split(place[np.asarray(encoded.indices)], ends)[:-1]


def numbers_in(ids: pa.Array, known: pa.Array) -> np.ndarray:
    """Each id's place in `known`, or UNKNOWN."""
    return np.asarray(pc.index_in(ids, value_set=known).fill_null(UNKNOWN))


def numbers_in_sorted(ids: pa.Array, known: pa.Array) -> np.ndarray:
    """As `numbers_in`, where `known` is in text order. A few ids are found without a look at all the others."""
    if len(ids) * _HASHES_FOR_A_SEARCH >= len(known):
        return numbers_in(ids, known)
    places = np.array([bisect_left(known, text, hi=len(known) - 1, key=str) for text in ids.to_pylist()], np.int32)
    return np.where(np.asarray(pc.equal(known.take(places), ids)), places, np.int32(UNKNOWN))


def block_of(ids: pa.Array, blocks: int) -> np.ndarray:
    return (hash_text(ids) % np.uint64(blocks)).astype(np.int32)
