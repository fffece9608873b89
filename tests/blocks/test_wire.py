import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from recsys_spark.blocks import wire

LENGTH = 4 * wire._NARROWED_FROM
EDGES = [0, 1, -1, 255, 256, 2049, 65_535, 65_536, 2**24 + 1, 2**31 - 1]
FRACTIONS = [0.5, 0.1, -2.5, 1e-30, 2.0**32, np.nan, np.inf, -np.inf]
LAYOUTS = {
    "flat": lambda values: values,
    "2-D": lambda values: values.reshape(-1, 8),
    "by columns": lambda values: values.reshape(-1, 8).T,
    "every other, backwards": lambda values: values[::-2],
    "some columns": lambda values: values.reshape(-1, 8)[:, 1:6],
}


def rows_of(value):
    return list(wire.rows_in(wire.rows_of(value, block=2, sender=1, serial=0)))


def round_trip(value):
    (inbox,) = wire.inboxes(reversed(rows_of(value)))
    (found,) = inbox.take("")
    return found


@st.composite
def long_arrays(draw):
    """A few values over and over, and one other, which the sample that precedes narrowing mostly misses."""
    kind = np.dtype(draw(st.sampled_from(["int32", "int64", "float32", "float64"])))
    edges = st.sampled_from(EDGES + FRACTIONS * (kind.kind == "f")).map(kind.type)
    usual = draw(arrays(kind, 3, elements=st.integers(0, 5)) | arrays(kind, 3, elements=edges) | arrays(kind, 3))
    values = np.resize(usual, LENGTH)
    values[draw(st.integers(0, LENGTH - 1))] = draw(edges)
    return values


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@given(values=long_arrays())
def test_an_array_arrives_as_it_was_sent(layout, values):
    np.testing.assert_array_equal(round_trip(layout(values)), layout(values), strict=True)


def test_small_whole_numbers_travel_as_a_byte_each():
    assert sum(row[-1].size for row in rows_of(np.arange(LENGTH) % 5 * 1.0)) < LENGTH + 1000


def test_a_large_value_travels_in_bounded_pieces():
    value = np.random.default_rng(0).random(wire.PIECE_BYTES // 3)
    sizes = [row[-1].size for row in rows_of(value)]
    assert (len(sizes), max(sizes)) == (3, wire.PIECE_BYTES)
    np.testing.assert_array_equal(round_trip(value), value, strict=True)
