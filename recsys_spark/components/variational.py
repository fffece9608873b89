"""The self-tuning rating model: ALS with biases, as mean-field variational inference (Lim and Teh, 2007).

Ratings are standardised. Each user and item has a mean and a variance for each coordinate; coordinate 0 is its bias.
Its prior mean is a learned linear function of what else is known of it. The prior's precision for each coordinate and
the precision of the noise are learned from the sweep's sums, so there is no λ, and unneeded dimensions fade.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.sparse import csr_matrix

from recsys_spark.components.interest import Interest
from recsys_spark.components.priors import Prior, PriorSums
from recsys_spark.components.sweeps import Objective, PackedBlock, Solver
from recsys_spark.data.dataset import Dataset, Statistics
from recsys_spark.data.history import UserBlock, UserFactors
from recsys_spark.kernels.arrays import F32, gram, principal_axes, unit_rows
from recsys_spark.kernels.item_steps import correlated_step
from recsys_spark.kernels.solve import Descent, Penalty, solve_rows
from recsys_spark.kernels.tiles import Tiles

_FURTHER_STEPS = 2  # its coordinates are not principal axes, so a user converges more slowly
_FIRST_NOISE, _FIRST_BIAS_PRECISION, _FIRST_PRECISION = 1.6, 5, 15


@dataclass(frozen=True)
class Posterior:
    mean: np.ndarray  # (items, k + 1)
    variance: np.ndarray  # (items, k + 1)
    user_prior: Prior
    item_prior: Prior
    noise: float  # its precision
    item_divergence: float = np.inf  # from the prior under which they were solved; unknown until they have been


@dataclass(frozen=True)
class ItemSums:
    """Over each item's users, whose vectors are (1, θ)."""

    downhill: np.ndarray  # Σ error · (1, θ)
    squares: np.ndarray  # Σ θ²
    variances: np.ndarray  # Σ of θ's variances
    gram: np.ndarray  # Σ (1, θ)(1, θ)ᵀ over all ratings


@dataclass(frozen=True)
class VariationalSums:
    error: float  # the expected sum of squared errors
    divergence: float  # of the users from their prior
    users: PriorSums | None = None
    items: ItemSums | None = None


def pack_with_traits(prior: Prior, block: UserBlock) -> PackedBlock:
    interest = block.of(Interest.name, UserFactors).factors
    return PackedBlock(Tiles.pack(block.history.ratings), prior.traits(interest, block.history.counts))


@dataclass(frozen=True)
class VariationalSolver(Solver[VariationalSums]):
    stats: Statistics
    item_mean: np.ndarray
    item_variance: np.ndarray
    prior: Prior
    noise: float
    steps: int

    def pack(self, block: UserBlock) -> PackedBlock:
        return pack_with_traits(self.prior, block)

    def solve(self, block: PackedBlock, *, for_items: bool) -> tuple[UserFactors, VariationalSums]:
        assert block.traits is not None
        tiles, prior, noise, width = block.tiles, self.prior, F32(self.noise), len(self.prior.precision)
        vectors = _with_one_for_bias(self.item_mean)
        target = tiles.values - tiles.by_slot(self.stats.mean + self.stats.deviation * self.item_mean[:, 0])
        target /= F32(self.stats.deviation)

        totals = tiles.sum_rows_of(np.hstack([self.item_variance, np.square(self.item_mean[:, 1:])]))
        item_bias_variance = float(totals[:, 0].sum(dtype=np.float64))
        variances = totals[:, :width]  # of each user's items
        variances[:, 0] = 0
        energy = variances + np.column_stack([tiles.counts.astype(F32), totals[:, width:]])
        ridge, expected = prior.precision / noise, prior.mean(block.traits)
        penalty = Penalty(diagonal=variances + ridge, scale=energy + ridge, pull=ridge * expected)
        solution = solve_rows(tiles, vectors, target, None, penalty, Descent(self.steps), start=expected)
        mean, variance = solution.rows, 1 / (noise * energy + prior.precision)

        uncertain = (variance * energy + np.square(mean) * variances).sum(dtype=np.float64)
        error = solution.squares + float(uncertain) + item_bias_variance
        sums = VariationalSums(error, prior.divergence(mean, variance, expected))
        if for_items:
            users = PriorSums.of(block.traits, None, mean, variance, expected, noise * energy * variance)
            sums = replace(sums, users=users, items=_item_sums(tiles, mean, variance, solution.errors))
        # Users are published relative to a newcomer, whose taste moves into μ: an unknown user then has θ = 0.
        published = (mean - prior.of_newcomer()) * F32(self.stats.deviation)
        return UserFactors(published[:, 0].copy(), published[:, 1:].copy()), sums


def _with_one_for_bias(mean: np.ndarray) -> np.ndarray:
    """The first coordinate meets the other side's bias."""
    return np.column_stack([np.ones(len(mean), F32), mean[:, 1:]])


def _item_sums(tiles: Tiles, mean: np.ndarray, variance: np.ndarray, errors: np.ndarray) -> ItemSums:
    vectors = _with_one_for_bias(mean)
    squares, variances = np.hsplit(tiles.sum_by_column(np.hstack([np.square(mean[:, 1:]), variance[:, 1:]])), 2)
    return ItemSums(tiles.sum_by_column(vectors, errors), squares, variances, gram(vectors, tiles.counts))


class Variational(Objective[Posterior, VariationalSums]):
    # The prior's link extrapolates from where an item lands, and would magnify any overshoot.
    momentum = 0.0

    def __init__(self, data: Dataset, interest: np.ndarray, content: csr_matrix) -> None:
        self._data, self._interest, self._content = data, interest, content
        stats, rank = data.stats, interest.shape[1]
        precision = np.r_[_FIRST_BIAS_PRECISION, np.full(rank, _FIRST_PRECISION)].astype(F32)
        self._first_user_prior = Prior.first(precision, 0, stats.ratings / stats.raters)
        self._first_item_prior = Prior.first(
            precision, content.shape[1], stats.ratings / np.count_nonzero(data.catalog.counts)
        )

    def start(self, damping: float) -> Posterior:
        """Items start on the interest model's principal axes, with their biases at their damped means."""
        stats, interest = self._data.stats, self._interest
        on_axes = unit_rows(interest @ principal_axes(gram(interest))[1]) * F32(0.2 * interest.shape[1] ** 0.5)
        mean = np.column_stack([(self._data.item_means(damping) - stats.mean) / stats.deviation, on_axes]).astype(F32)
        return Posterior(mean, np.zeros_like(mean), self._first_user_prior, self._first_item_prior, _FIRST_NOISE)

    def expected_items(self, prior: Prior) -> np.ndarray:
        return prior.mean(prior.traits(self._interest, self._data.catalog.counts), self._content)

    def pack(self, state: Posterior) -> Callable[[UserBlock], PackedBlock]:
        return partial(pack_with_traits, state.user_prior)

    def solver(self, state: Posterior, steps: int) -> VariationalSolver:
        steps += _FURTHER_STEPS
        return VariationalSolver(self._data.stats, state.mean, state.variance, state.user_prior, state.noise, steps)

    def cost(self, state: Posterior, sums: VariationalSums) -> float:
        """The negative evidence bound."""
        misfit = (state.noise * sums.error - self._data.stats.ratings * np.log(state.noise / 2 / np.pi)) / 2
        return float(misfit + sums.divergence + state.item_divergence)

    def step(self, state: Posterior, sums: VariationalSums) -> Posterior:
        assert sums.users is not None and sums.items is not None
        counts, prior, items = self._data.catalog.counts, state.item_prior, sums.items
        noise = state.noise
        traits = prior.traits(self._interest, counts)
        ridge, expected = prior.precision / F32(noise), prior.mean(traits, self._content)
        squares = np.column_stack([counts.astype(F32), items.squares])
        variances = np.column_stack([np.zeros(len(counts), F32), items.variances])

        by_ratings = items.downhill - variances * state.mean
        downhill = by_ratings + ridge * (expected - state.mean)
        lengths = np.sqrt(items.gram.diagonal()) + 1e-12
        correlation = (items.gram / np.outer(lengths, lengths)).astype(F32)
        step = correlated_step(downhill, counts, squares, correlation, variances + ridge)
        mean = state.mean + step
        information = F32(noise) * (squares + variances)
        variance = 1 / (information + prior.precision)
        item_sums = PriorSums.of(traits, self._content, mean, variance, expected, information * variance)

        # The noise is learned from the error that is expected after this step, and so does not lag a sweep behind.
        scaled = step * np.sqrt(squares)
        change = scaled @ correlation * scaled + variances * np.square(step) - 2 * step * by_ratings
        change += (variance - state.variance) * (squares + variances)
        error = max(sums.error + float(change.sum(dtype=np.float64)), sums.error / 2)
        learned_noise = (self._data.stats.ratings + 1) / (error + 1)
        priors = state.user_prior.learned(sums.users), prior.learned(item_sums)
        return Posterior(mean, variance, *priors, learned_noise, prior.divergence(mean, variance, expected))

    def bytes_of_sums(self, state: Posterior) -> int:
        return 3 * state.mean.nbytes
