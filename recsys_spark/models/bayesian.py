"""The self-tuning rating model: ALS with biases, as mean-field variational inference (Lim and Teh, 2007).

Ratings are standardised. Each row has a mean and a variance for each coordinate; coordinate 0 is its bias. A row's
prior mean is a learned linear function of what else is known of it. The prior's precision for each coordinate and the
precision of the noise are learned from the sweep's sums, so there is no λ, and unneeded dimensions fade.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import linalg, sparse

from recsys_spark.engine.cells import Cell
from recsys_spark.engine.layout import Side
from recsys_spark.engine.sweeps import Lookup, Objective, steps_from
from recsys_spark.ingest.dataset import Dataset
from recsys_spark.kernels.arrays import F32, gram, principal_axes, unit_rows
from recsys_spark.kernels.projection import dense
from recsys_spark.kernels.solve import Descent, Evidence

_LINK_PENALTY, _CONTENT_PENALTY = 3.0, 1.5
_BIAS_REACH, _FACTOR_REACH = 3, 10


@dataclass(frozen=True)
class Prior:
    precision: np.ndarray  # (k + 1)
    link: np.ndarray  # (traits + content features, k + 1)
    typical_size: float  # log(1 + count) of an average row
    divergence: float = 0.0  # of all rows from this prior

    def traits(self, interest: np.ndarray, counts: np.ndarray) -> np.ndarray:
        size = np.log1p(counts) - self.typical_size
        return np.column_stack([np.ones(len(counts)), size, unit_rows(interest)]).astype(F32)

    def mean(self, traits: np.ndarray, content: sparse.csr_matrix | None = None) -> np.ndarray:
        mean = traits @ self.link[: traits.shape[1]]
        return mean if content is None else mean + content @ self.link[traits.shape[1] :]

    def of_newcomer(self) -> np.ndarray:
        """The prior mean of a row of which nothing is known."""
        return self.mean(self.traits(np.zeros((1, len(self.precision) - 1), F32), np.zeros(1)))[0]

    def as_json(self) -> dict[str, Any]:
        return {"precision": self.precision.tolist(), "link": self.link.tolist(), "typical_size": self.typical_size}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Prior":
        return cls(np.array(saved["precision"], F32), np.array(saved["link"], F32), saved["typical_size"])


@dataclass(frozen=True)
class Bayesian(Objective):
    centre: float
    spread: float
    ratings: int
    steps: int
    priors: tuple[Prior, Prior]
    noise: float = 1.6
    cost: float = np.inf

    def view(self, state: Cell) -> tuple[np.ndarray, np.ndarray]:
        # The first column meets the other side's bias. The last is this side's bias, which meets a constant 1.
        mean = state["mean"]
        vectors = np.hstack([mean, mean[:, :1]])
        vectors[:, 0] = 1
        return vectors, np.hstack([state["variance"], np.square(mean[:, 1:])])

    def terms(self, values: np.ndarray, of_item: Lookup) -> tuple[np.ndarray, None]:
        return (values - F32(self.centre)) / F32(self.spread), None

    def update(self, side: Side, evidence: Evidence, state: Cell | None, known: Cell | None) -> tuple[Cell, Cell]:
        assert known is not None
        prior, noise, counts = self.priors[side], F32(self.noise), evidence.counts
        width, content = len(prior.precision), known.get("content")
        traits = prior.traits(known["factors"], counts)
        expected = prior.mean(traits, content)

        totals = evidence.totals()
        bias_doubt = totals[:, 0].sum(dtype=np.float64)
        doubt = totals[:, :width]  # Σ of the other side's variances
        doubt[:, 0] = 0
        energy = doubt + np.column_stack([counts.astype(F32), totals[:, width:]])
        ridge = prior.precision / noise

        def with_constant(values: np.ndarray, last: float) -> np.ndarray:
            return np.column_stack([values, np.full(len(values), last, F32)])

        solved, error = evidence.solve(
            with_constant(state["mean"] if state else expected, 1),
            diagonal=with_constant(doubt + ridge, 1),
            pull=with_constant(ridge * expected, 1),
            scale=with_constant(energy + ridge, np.inf),  # so the constant never moves
            descent=Descent(steps_from(state, self.steps)),
        )
        mean, variance = solved[:, :-1], 1 / (noise * energy + prior.precision)
        error += (variance * energy + np.square(mean) * doubt).sum(dtype=np.float64) + bias_doubt

        # A row counts toward the prior by how far its own ratings determine it.
        told = noise * energy * variance
        scatter = np.square(mean - expected) + variance
        sums = {
            "error": error,
            "told": told.sum(axis=0, dtype=np.float64),
            "scatter": (told * scatter).sum(axis=0, dtype=np.float64),
            "divergence": (prior.precision * scatter - 1 - np.log(variance * prior.precision)).sum(dtype=np.float64)
            / 2,
        }
        # A row's ratings pull it only the share `told` of the way from its prior. Regressing on where they point,
        # rather than on where the row got to, settles the link in a few sweeps where it would take dozens.
        weight = told[:, 1:].max(axis=1)
        reach = np.repeat(1 / weight.clip(1 / _FACTOR_REACH)[:, None], width, axis=1)
        reach[:, 0] = 1 / told[:, 0].clip(1 / _BIAS_REACH)
        sums |= _regression_sums(traits, content, weight, expected + (mean - expected) * reach)
        return {"mean": mean, "variance": variance}, sums

    def learn(self, side: Side, sums: Cell) -> Self:
        prior = self.priors[side]
        penalty = np.full(len(prior.link), _CONTENT_PENALTY)
        penalty[: len(prior.precision) + 1] = _LINK_PENALTY
        link = linalg.cho_solve(linalg.cho_factor(sums["known_gram"] + np.diag(penalty)), sums["known_mean"])
        precision = (sums["told"] + 1e-6 * prior.precision) / (sums["scatter"] + 1e-6)
        prior = Prior(precision.astype(F32), link.astype(F32), prior.typical_size, float(sums["divergence"]))
        if side is Side.USERS:
            return replace(self, priors=(prior, self.priors[1]))
        misfit = (self.noise * sums["error"] - self.ratings * np.log(self.noise / 2 / np.pi)) / 2
        cost = float(misfit + self.priors[0].divergence + prior.divergence)
        return replace(
            self, priors=(self.priors[0], prior), noise=float((self.ratings + 1) / (sums["error"] + 1)), cost=cost
        )


def _regression_sums(
    traits: np.ndarray, content: sparse.csr_matrix | None, weight: np.ndarray, mean: np.ndarray
) -> Cell:
    """KᵀWK and KᵀW·mean, where K is the traits and the content side by side."""
    weighted = traits.astype(np.float64) * weight[:, None]
    known_gram, known_mean = weighted.T @ traits, weighted.T @ mean
    if content is not None:
        scaled = (sparse.diags(weight.astype(np.float64)) @ content).T
        cross = scaled @ traits
        known_gram = np.block([[known_gram, cross.T], [cross, dense(scaled @ content)]])
        known_mean = np.vstack([known_mean, scaled @ mean])
    return {"known_gram": known_gram, "known_mean": known_mean}


def start(data: Dataset, steps: int, means: np.ndarray, interest: np.ndarray, features: int) -> tuple[Bayesian, Cell]:
    """Items start on the interest model's principal axes, with their biases at the damped `means`."""
    facts, rank = data.facts, interest.shape[1]
    on_axes = unit_rows(interest @ principal_axes(gram(interest))[1]) * F32(0.2 * rank**0.5)
    mean = np.column_stack([(means - facts.mean) / facts.deviation, on_axes]).astype(F32)
    precision = np.r_[5, np.full(rank, 15)].astype(F32)
    users, items = (
        Prior(precision, np.zeros((rank + 2 + extra, rank + 1), F32), float(np.log1p(facts.ratings / rows) / 2))
        for extra, rows in ((0, facts.raters), (features, np.count_nonzero(data.catalog.counts)))
    )
    objective = Bayesian(facts.mean, facts.deviation, facts.ratings, steps, (users, items))
    return objective, {"mean": mean, "variance": np.zeros_like(mean)}
