"""The interest model: implicit-feedback ALS on who picked what (Hu, Koren and Volinsky, 2008).

It minimises ½ Σ over all pairs c (p − θ·x)² + λ/2 (Σ‖θ‖² + Σ‖x‖²), where p is 1 for a picked item and otherwise 0,
and c is 1 + α × the pick's strength.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from recsys_spark.engine.cells import Cell
from recsys_spark.engine.layout import Side
from recsys_spark.engine.sweeps import Lookup, Objective, steps_from
from recsys_spark.ingest.dataset import Facts
from recsys_spark.kernels.arrays import F32, gram, principal_axes
from recsys_spark.kernels.hashing import hash_text, random_vectors
from recsys_spark.kernels.solve import Descent, Evidence
from recsys_spark.models.model import FOLD_IN_STEPS, Model, UserSolver, solve_unbiased
from recsys_spark.models.part import Part
from recsys_spark.models.scorers import FactorScorer, Regression, strength

_SWEEPS, _WARM_SWEEPS = 6, 2


@dataclass(frozen=True)
class Interest(Objective):
    facts: Facts
    confidence: float  # α
    penalty: float  # λ
    steps: int
    gram: np.ndarray  # Σ m·mᵀ over all rows of the side that was updated last
    rated_gram: np.ndarray  # its mean over all ratings
    targets: float = 0.0  # their sum, by which the squared errors of `terms` overstate the cost
    cost: float = np.inf

    def view(self, state: Cell) -> tuple[np.ndarray, None]:
        return state["factors"], None

    def basis(self) -> np.ndarray:
        return principal_axes(self.gram)[1]

    def terms(self, values: np.ndarray, of_item: Lookup) -> tuple[np.ndarray, np.ndarray]:
        # Every pair already counts once, with target 0, through `gram`; a pick adds the difference.
        weight = F32(self.confidence) * strength(values, self.facts)
        return np.divide(1 + weight, weight, out=np.zeros_like(weight), where=weight > 1e-6), weight

    def update(self, side: Side, evidence: Evidence, state: Cell | None, known: Cell | None) -> tuple[Cell, Cell]:
        energy, axes = principal_axes(self.gram)
        diagonal = energy + F32(self.penalty)
        rated_energy = (self.confidence * np.diag(axes.T @ self.rated_gram @ axes)).astype(F32)
        factors, error = evidence.solve(
            state["factors"] if state else np.zeros((len(evidence.counts), len(axes)), F32),
            diagonal=diagonal,
            scale=evidence.counts[:, None].astype(F32) * rated_energy + diagonal,
            descent=Descent(steps_from(state, self.steps)),
        )
        sums = {"error": error, "gram": gram(factors), "rated": gram(factors, evidence.counts)}
        return {"factors": factors}, sums | {"targets": evidence.target.sum(dtype=np.float64)}

    def learn(self, side: Side, sums: Cell) -> Self:
        learned = replace(self, gram=sums["gram"], rated_gram=sums["rated"] / self.facts.ratings)
        if side is Side.USERS:
            return replace(learned, targets=sums["targets"])
        cost = sums["error"] + np.vdot(self.gram, sums["gram"]) + self.penalty * np.trace(self.gram + sums["gram"])
        return replace(learned, cost=float(cost - self.targets) / 2)


def objective(model: Model, factors: np.ndarray, penalty: float) -> Interest:
    """Ready to update users against these item vectors."""
    data, settings = model.data, model.settings
    rated_gram = gram(factors, data.catalog.counts) / data.catalog.counts.sum()
    return Interest(data.facts, settings.interest.confidence, penalty, settings.model.steps, gram(factors), rated_gram)


def train(model: Model) -> Part:
    data, settings = model.data, model.settings
    catalog, penalty = data.catalog, model.chosen("interest.regularization")
    factors = random_vectors(hash_text(catalog.ids), settings.model.rank, settings.seed) * F32(0.05)
    sweeps = _SWEEPS
    if model.earlier and "interest" in model.earlier.parts:
        factors, sweeps = model.earlier.over(factors, model.earlier.parts["interest"].items["factors"]), _WARM_SWEEPS
    factors[catalog.counts == 0] = 0
    fit = model.alternate(objective(model, factors, penalty), {"factors": factors}, settings.interest.sweeps or sweeps)
    facts = {"costs": fit.costs, "new_item_mean": 0.0, "regularization": penalty}
    # The vector of a user who shares no item is only what is left of the random start.
    users = model.without_bias(fit.users, shared=catalog.counts > 1)
    return Part({"mean": np.zeros(len(catalog)), **fit.items}, users, facts)


def user_solver(model: Model) -> UserSolver:
    part = model.part("interest")
    fixed = replace(objective(model, part.items["factors"], part.facts["regularization"]), steps=FOLD_IN_STEPS)
    return partial(solve_unbiased, fixed, part.items["factors"])


def scorer(model: Model) -> FactorScorer:
    part = model.part("interest")
    factors = part.items["factors"]
    shared = gram(factors) + part.facts["regularization"] * np.eye(factors.shape[1])
    regression = Regression(factors, shared, confidence=(model.settings.interest.confidence, model.data.facts))
    return FactorScorer("interest", "interest", model.users_of("interest"), part.items["mean"], regression)
