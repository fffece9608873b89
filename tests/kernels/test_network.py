import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import log_softmax

from recsys_spark.kernels.fields import each_field, leaves
from recsys_spark.kernels.network import Examples, Network, learn, loss_gradient
from recsys_spark.kernels.pairs import successions
from recsys_spark.kernels.projection import leading_axes


@settings(max_examples=20)
@given(st.integers(0, 999))
def test_the_gradient_equals_a_difference_of_losses(seed):
    rng = np.random.default_rng(seed)
    network, direction = (Network(*(rng.normal(size=shape) for shape in (4, (3, 4), 3, 3))) for _ in range(2))
    examples = Examples(rng.normal(size=(5, 6, 4)), rng.normal(size=(5, 6)), rng.random((5, 6)))

    def loss(step):
        scores = each_field(lambda at, way: at + step * way, network, direction).scores(
            np.moveaxis(examples.inputs, 2, 0)
        )
        return -(examples.gains * log_softmax(scores + examples.offsets, axis=1)).sum() / 5

    slope = sum(
        np.vdot(*pair) for pair in zip(leaves(loss_gradient(network, examples)), leaves(direction), strict=True)
    )
    np.testing.assert_allclose(slope, (loss(1e-7) - loss(-1e-7)) / 2e-7, rtol=1e-4, atol=1e-5)


def test_it_learns_what_no_linear_term_can_in_any_units():
    inputs = np.random.default_rng(0).normal(size=(1500, 10, 3)).astype(np.float32)
    best = (inputs[..., 0] * inputs[..., 1]).argmax(axis=1)
    inputs = inputs * np.float32([100, 0.1, 0]) + np.float32([5, -3, 7])
    examples = Examples(inputs, np.zeros((1500, 10), np.float32), np.eye(10, dtype=np.float32)[best])
    assert (learn(examples, np.zeros(3), 0).scores(np.moveaxis(inputs, 2, 0)).argmax(axis=1) == best).mean() > 0.8


@given(st.lists(st.lists(st.integers(0, 5), max_size=8), min_size=1, max_size=5))
def test_successions_equal_a_loop(users):
    weights, expected = np.array([1, 0.5, 0.25]), np.zeros((6, 6))
    for items in users:
        for place, item in enumerate(items):
            for weight, follower in zip(weights, items[place + 1 :], strict=False):
                expected[item, follower] += weight
    items = np.array([item for own in users for item in own], np.int32)
    sequences = sparse.csr_matrix((np.ones(len(items)), items, np.cumsum([0, *map(len, users)])), (len(users), 6))
    np.testing.assert_array_equal(successions(sequences, weights).toarray(), expected)


def test_leading_axes_span_the_strongest_singular_vectors():
    rng = np.random.default_rng(0)
    matrix = (rng.normal(size=(50, 3)) * [5, 3, 2] @ rng.normal(size=(3, 30))).astype(np.float32)
    axes, exact = leading_axes(lambda vectors: matrix.T @ (matrix @ vectors), 30, 5, 0), np.linalg.svd(matrix)[2][:3]
    np.testing.assert_allclose(axes @ axes.T, exact.T @ exact, atol=1e-3)
