"""The variational model's prior for users, or for items, and how it is learned from them."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import linalg, sparse

from recsys_spark.kernels.arrays import F32, unit_rows
from recsys_spark.kernels.projection import dense

_LINK_PENALTY, _CONTENT_PENALTY = 3.0, 1.5
_BIAS_REACH, _FACTOR_REACH = 3, 10


@dataclass(frozen=True)
class PriorSums:
    """Over rows. Each counts by its share: how far its own ratings, and not the prior, determine it."""

    shares: np.ndarray
    scatter: np.ndarray  # around the prior's mean
    known_gram: np.ndarray  # KᵀWK, where K is the traits and the content side by side
    known_target: np.ndarray  # KᵀW · where the rows' ratings point

    @classmethod
    def of(
        cls,
        traits: np.ndarray,
        content: sparse.csr_matrix | None,
        mean: np.ndarray,
        variance: np.ndarray,
        expected: np.ndarray,
        share: np.ndarray,
    ) -> Self:
        # A row's ratings pull it only its share of the way from its prior. Regressing on where they point, rather
        # than on where the row got to, settles the link in a few sweeps where it would take dozens.
        weight = share[:, 1:].max(axis=1)
        reach = np.repeat(1 / weight.clip(1 / _FACTOR_REACH)[:, None], mean.shape[1], axis=1)
        reach[:, 0] = 1 / share[:, 0].clip(1 / _BIAS_REACH)
        target = expected + (mean - expected) * reach

        weighted = traits.astype(np.float64) * weight[:, None]
        known_gram, known_target = weighted.T @ traits, weighted.T @ target
        if content is not None:
            weighted_content = (sparse.diags(weight.astype(np.float64)) @ content).T
            cross = weighted_content @ traits
            known_gram = np.block([[known_gram, cross.T], [cross, dense(weighted_content @ content)]])
            known_target = np.vstack([known_target, weighted_content @ target])
        scatter = (share * (np.square(mean - expected) + variance)).sum(axis=0, dtype=np.float64)
        return cls(share.sum(axis=0, dtype=np.float64), scatter, known_gram, known_target)


@dataclass(frozen=True)
class Prior:
    precision: np.ndarray  # (k + 1)
    link: np.ndarray  # (traits + content features, k + 1)
    typical_size: float  # of log(1 + count), which the traits are centred on

    @classmethod
    def first(cls, precision: np.ndarray, features: int, mean_count: float) -> Self:
        link = np.zeros((len(precision) + 1 + features, len(precision)), F32)
        return cls(precision, link, float(np.log1p(mean_count) / 2))

    @property
    def trait_count(self) -> int:
        return len(self.precision) + 1

    def traits(self, interest: np.ndarray, counts: np.ndarray) -> np.ndarray:
        size = np.log1p(counts) - self.typical_size
        return np.column_stack([np.ones(len(counts)), size, unit_rows(interest)]).astype(F32)

    def mean(self, traits: np.ndarray, content: sparse.csr_matrix | None = None) -> np.ndarray:
        mean = traits @ self.link[: self.trait_count]
        return np.asarray(mean if content is None else mean + content @ self.link[self.trait_count :])

    def of_newcomer(self) -> np.ndarray:
        """The prior mean of a row of which nothing is known."""
        return np.asarray(self.mean(self.traits(np.zeros((1, len(self.precision) - 1), F32), np.zeros(1)))[0])

    def divergence(self, mean: np.ndarray, variance: np.ndarray, expected: np.ndarray) -> float:
        """Kullback and Leibler's, of the rows from this prior."""
        relative = variance * self.precision
        terms = self.precision * np.square(mean - expected) + relative - 1 - np.log(relative)
        return float(terms.sum(dtype=np.float64)) / 2

    def learned(self, sums: PriorSums) -> "Prior":
        penalty = np.full(len(self.link), _CONTENT_PENALTY)
        penalty[: self.trait_count] = _LINK_PENALTY
        link = linalg.cho_solve(linalg.cho_factor(sums.known_gram + np.diag(penalty)), sums.known_target)
        precision = (sums.shares + 1e-6 * self.precision) / (sums.scatter + 1e-6)
        return replace(self, precision=precision.astype(F32), link=link.astype(F32))

    def for_other_content(self, old: sparse.csr_matrix, new: sparse.csr_matrix) -> "Prior":
        """The link of the `new` features is fitted to what the `old` ones said of the same items."""
        said, content = old @ self.link[self.trait_count :], new.astype(float)
        link = np.linalg.solve(dense(content.T @ content) + 1e-3 * np.eye(content.shape[1]), content.T @ said)
        return replace(self, link=np.vstack([self.link[: self.trait_count], link]).astype(F32))

    def as_json(self) -> dict[str, Any]:
        return {"precision": self.precision.tolist(), "link": self.link.tolist(), "typical_size": self.typical_size}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        return cls(np.array(saved["precision"], F32), np.array(saved["link"], F32), saved["typical_size"])
