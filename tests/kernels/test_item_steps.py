import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from recsys_spark.kernels.item_steps import correlated_step, diagonal_step, steepest_step


def problem(seed, rank):
    """For 12 items, of which the first has no ratings."""
    rng = np.random.default_rng(seed)
    gradient, energy = rng.normal(size=(12, rank)).astype(np.float32), rng.uniform(0.01, 2, rank).astype(np.float32)
    return gradient, np.r_[0, rng.integers(1, 200, 11)], energy, rng.uniform(0.5, 9, rank).astype(np.float32)


def damped_curvature(count, energy, diagonal):
    curvature = np.diag(count * energy + diagonal).astype(float)
    return curvature * (1 + np.trace(np.linalg.solve(curvature, np.diag(energy))))


@given(st.integers(0, 999), st.integers(1, 8))
def test_the_diagonal_step_solves_the_damped_system(seed, rank):
    gradients, counts, energy, diagonal = drawn = problem(seed, rank)
    for step, gradient, count in zip(diagonal_step(*drawn), gradients, counts, strict=True):
        np.testing.assert_allclose(damped_curvature(count, energy, diagonal) @ step, gradient, rtol=1e-5)


@given(st.integers(0, 999), st.integers(1, 8))
def test_the_steepest_step_is_the_best_along_the_gradient(seed, rank):
    gradients, counts, energy, diagonal = problem(seed, rank)
    steps = steepest_step(gradients, counts, energy, diagonal)
    for step, gradient, count in zip(steps, gradients, counts, strict=True):
        length = gradient @ gradient / (gradient @ damped_curvature(count, energy, diagonal) @ gradient)
        np.testing.assert_allclose(step, length * gradient, rtol=1e-5)
    assert not steepest_step(0 * gradients, counts, energy, diagonal).any()


@given(st.integers(0, 999), st.sampled_from([1, 2, 4, 33]))
def test_the_correlated_step_solves_its_system_or_nearly(seed, rank):
    gradients, counts, energy, diagonal = problem(seed, rank)
    squares = (counts[:, None] * energy).astype(np.float32)
    correlation = np.atleast_2d(np.corrcoef(np.random.default_rng(seed).normal(size=(rank, 4 * rank)))).astype(
        np.float32
    )
    steps = correlated_step(gradients, counts, squares, correlation, diagonal)
    for step, gradient, count, own in zip(steps, gradients, counts, squares, strict=True):
        kappa, roots = (own / (own + diagonal)).sum() / max(count, 1), np.diag(np.sqrt(own))
        system = (1 + kappa) * roots @ correlation @ roots + np.diag(diagonal)
        exact = np.linalg.solve(system, gradient)
        # The share of the possible gain that is missed. With few dimensions, conjugate gradients are exact.
        assert (step - exact) @ system @ (step - exact) <= (1e-7 if rank <= 4 else 0.01) * (exact @ system @ exact)
    assert not correlated_step(0 * gradients, counts, squares, correlation, diagonal).any()
