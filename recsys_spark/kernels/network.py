"""A small ranking network: score = linear·x + output·relu(hidden·x + bias).

Inputs are (features, users, candidates). It learns by a softmax over each user's candidates.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from recsys_spark.kernels.arrays import F32, slices
from recsys_spark.kernels.fields import each_field, leaves

_HIDDEN_UNITS = 40
_UNITS_AT_ONCE = 1 << 17  # so that they stay in the cache
_USERS_IN_A_STEP, _PASSES, _FEWEST_STEPS, _MOST_STEPS = 32, 12, 150, 2500
_FIRST_RATE = 0.02
_PRIOR_USERS, _FEW_USERS = 4, 750  # the pull towards the start is worth so many users, and more where they are few
_GRADIENT_MEMORY, _SQUARE_MEMORY = 0.9, 0.99  # Adam's (Kingma and Ba, 2015)


@dataclass(frozen=True)
class Network:
    linear: np.ndarray  # (features)
    hidden: np.ndarray  # (units, features)
    bias: np.ndarray  # (units)
    output: np.ndarray  # (units)

    @classmethod
    def only_linear(cls, weights: np.ndarray) -> Self:
        return cls(weights.astype(F32), np.zeros((0, len(weights)), F32), np.zeros(0, F32), np.zeros(0, F32))

    @classmethod
    def mean_of(cls, networks: list["Network"]) -> Self:
        """One whose score is the mean of theirs."""
        linear, hidden, bias, output = zip(*map(leaves, networks), strict=True)
        return cls(np.mean(linear, axis=0), np.vstack(hidden), np.hstack(bias), np.hstack(output) / F32(len(networks)))

    def units(self, columns: np.ndarray) -> np.ndarray:
        """From (features, n) to (units, n)."""
        units = self.hidden @ columns
        units += self.bias[:, None]
        return np.asarray(np.maximum(units, 0, out=units))

    def scores(self, inputs: np.ndarray) -> np.ndarray:
        columns = inputs.reshape(len(inputs), -1)
        scores = self.linear @ columns
        for part in slices(columns.shape[1], _UNITS_AT_ONCE // max(len(self.bias), 1)):
            scores[part] += self.output @ self.units(columns[:, part])
        return np.asarray(scores).reshape(inputs.shape[1:])

    def slopes(self, inputs: np.ndarray) -> np.ndarray:
        """∂ score / ∂ input, in the shape of the inputs."""
        active = self.units(inputs.reshape(len(inputs), -1)) > 0
        return np.asarray(self.linear[:, None] + (self.hidden.T * self.output) @ active).reshape(inputs.shape)


@dataclass(frozen=True)
class Examples:
    inputs: np.ndarray  # (users, candidates, features)
    offsets: np.ndarray  # (users, candidates): added to the scores; −inf for an empty place
    gains: np.ndarray  # (users, candidates): what each is worth if it comes first; 0 for most


def loss_gradient(network: Network, examples: Examples) -> Network:
    """Of the mean over users of −Σ gain · log softmax(score)."""
    rows = examples.inputs.reshape(-1, len(network.linear))
    units = network.units(rows.T)
    scores = (rows @ network.linear + network.output @ units).reshape(examples.gains.shape) + examples.offsets
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    odds *= examples.gains.sum(axis=1, keepdims=True) / odds.sum(axis=1, keepdims=True)
    errors = (odds - examples.gains).ravel() / F32(len(scores))
    output = units @ errors
    through_units = np.sign(units, out=units)
    through_units *= errors
    return Network(
        linear=errors @ rows,
        hidden=network.output[:, None] * (through_units @ rows),
        bias=network.output * (through_units @ np.ones(len(errors), F32)),
        output=output,
    )


def learn(examples: Examples, start: np.ndarray, seed: int) -> Network:
    """From the linear weights `start`, which it stays near where the examples are few."""
    rng, (users, _, features) = np.random.default_rng(seed), examples.inputs.shape
    sample = examples.inputs[:: 1 + users // 500].reshape(-1, features)
    centre, spread = sample.mean(axis=0, dtype=np.float64), sample.std(axis=0, dtype=np.float64)
    # A feature that never varies teaches nothing, and must not count later either.
    centre, scale = centre.astype(F32), np.divide(1, spread, out=np.zeros(features), where=spread > 1e-4).astype(F32)

    no_units, first = np.zeros(_HIDDEN_UNITS, F32), (start * spread).astype(F32)
    prior = Network(first, np.zeros((_HIDDEN_UNITS, features), F32), no_units, no_units)
    hidden = rng.normal(0, features**-0.5, prior.hidden.shape).astype(F32)
    network = Network(first.copy(), hidden, no_units.copy(), no_units.copy())
    means, squares = each_field(np.zeros_like, prior), each_field(np.zeros_like, prior)
    steps = int(np.clip(_PASSES * users // _USERS_IN_A_STEP, _FEWEST_STEPS, _MOST_STEPS))
    pull = _PRIOR_USERS / users * (1 + _FEW_USERS / users)
    for step in range(1, steps + 1):
        chosen = rng.integers(users, size=_USERS_IN_A_STEP)
        inputs = examples.inputs[chosen].astype(F32, copy=False)
        inputs -= centre
        inputs *= scale
        gradient = loss_gradient(network, Examples(inputs, examples.offsets[chosen], examples.gains[chosen]))
        rate = _FIRST_RATE * (1 - step / steps) * (1 - _SQUARE_MEMORY**step) ** 0.5 / (1 - _GRADIENT_MEMORY**step)
        for weight, slope, usual, mean, square in zip(
            *map(leaves, (network, gradient, prior, means, squares)), strict=True
        ):
            slope += pull * (weight - usual)
            mean += (1 - _GRADIENT_MEMORY) * (slope - mean)
            square += (1 - _SQUARE_MEMORY) * (slope**2 - square)
            weight -= rate * mean / (np.sqrt(square) + 1e-5)
    hidden = network.hidden * scale
    return Network(
        np.where(scale > 0, network.linear * scale, start).astype(F32),
        hidden,
        network.bias - hidden @ centre,
        network.output,
    )
