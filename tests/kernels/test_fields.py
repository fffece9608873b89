from dataclasses import dataclass

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from recsys_spark.kernels.fields import each_field, leaves, total


@dataclass(frozen=True)
class Pair:
    left: object
    right: object


def nested(numbers):
    return Pair(Pair(numbers[:3], None), Pair(float(numbers[3]), Pair(None, numbers[4:])))


def flat(value):
    return np.hstack(list(leaves(value)))


@given(st.integers(0, 999), st.integers(1, 5))
def test_a_total_adds_every_leaf_and_changes_no_input(seed, count):
    rows = np.random.default_rng(seed).integers(-99, 99, (count, 6))
    before, added = rows.copy(), total(map(nested, rows))
    np.testing.assert_array_equal(flat(added), before.sum(axis=0))
    np.testing.assert_array_equal(rows, before)
    assert added.left.right is added.right.right.left is None
    np.testing.assert_array_equal(total(rows), before.sum(axis=0))


@given(st.integers(0, 999))
def test_each_field_pairs_leaves_up_in_their_order(seed):
    a, b, c = np.random.default_rng(seed).normal(size=(3, 6))
    np.testing.assert_array_equal(flat(each_field(lambda x, y, z: x - y * z, *map(nested, (a, b, c)))), a - b * c)
    others = leaves(nested(b))
    np.testing.assert_array_equal(flat(each_field(lambda _: next(others), nested(a))), b)
