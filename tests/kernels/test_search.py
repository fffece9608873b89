from functools import partial

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from recsys_spark.kernels.search import climb


def along(axis, point):
    return [(*point[:axis], value, *point[axis + 1 :]) for value in range(4)]


@given(st.integers(0, 999), st.lists(st.integers(0, 2), max_size=6), st.sampled_from([0, 0.3]))
def test_a_climb_equals_a_walk_over_the_grid(seed, axes, gain):
    merits = np.random.default_rng(seed).integers(-9, 9, (4, 4, 4))  # with ties, and below zero
    expected = (0, 0, 0)
    for axis in axes:
        needed = merits[expected] + gain * abs(merits[expected])
        for point in along(axis, expected):
            if merits[point] > needed:
                expected, needed = point, merits[point]

    moves = [lambda _: [], *(partial(along, axis) for axis in axes)]
    assert climb((0, 0, 0), moves, merits.__getitem__, gain) == (expected, merits[expected])
