"""The classic model: J = ½ Σ (θ·x − (y − μ))² + λ/2 Σ‖x‖² + λ/2 Σ‖θ‖², with a fixed λ."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from recsys_spark.config.settings import Settings
from recsys_spark.engine.cells import Cell
from recsys_spark.engine.layout import Side
from recsys_spark.engine.sweeps import Lookup, Objective, steps_from
from recsys_spark.ingest.dataset import Dataset
from recsys_spark.kernels.arrays import F32, gram, principal_axes
from recsys_spark.kernels.hashing import hash_text, random_vectors
from recsys_spark.kernels.solve import Descent, Evidence

START_SIZE = 0.1
DAMPING = 5.0


@dataclass(frozen=True)
class Classic(Objective):
    means: np.ndarray  # μ
    penalty: float  # λ
    descent: Descent
    ratings: int
    gram: np.ndarray  # the mean of m·mᵀ over all ratings, for the side that was updated last
    user_squares: float = 0.0
    cost: float = np.inf

    def view(self, state: Cell) -> tuple[np.ndarray, None]:
        return state["factors"], None

    def basis(self) -> np.ndarray:
        # Along the axes of the other side's Gram matrix, a row's MᵀM is close to diagonal.
        return principal_axes(self.gram)[1]

    def terms(self, values: np.ndarray, of_item: Lookup) -> tuple[np.ndarray, None]:
        return values - of_item(self.means), None

    def update(self, side: Side, evidence: Evidence, state: Cell | None, known: Cell | None) -> tuple[Cell, Cell]:
        energy, axes = principal_axes(self.gram)
        counts, penalty = evidence.counts[:, None].astype(F32), F32(self.penalty)
        factors, error = evidence.solve(
            state["factors"] if state else np.zeros((len(counts), len(axes)), F32),
            diagonal=np.asarray(penalty),
            scale=counts * energy + penalty if self.descent.conjugate else np.ones(1, F32),
            descent=replace(self.descent, steps=steps_from(state, self.descent.steps)),
        )
        squares = np.square(factors).sum(dtype=np.float64)
        return {"factors": factors}, {"error": error, "squares": squares, "gram": gram(factors, evidence.counts)}

    def learn(self, side: Side, sums: Cell) -> Self:
        learned = replace(self, gram=sums["gram"] / self.ratings)
        if side is Side.USERS:
            return replace(learned, user_squares=sums["squares"])
        return replace(learned, cost=float(sums["error"] + self.penalty * (self.user_squares + sums["squares"])) / 2)


def item_means(data: Dataset, damping: float) -> np.ndarray:
    """μ, as if each item also had `damping` ratings at the global mean."""
    counts, mean = data.catalog.counts, data.facts.mean
    plain = np.where(counts > 0, data.catalog.means, mean)
    return plain + (mean - plain) * damping / np.maximum(counts + damping, 1e-9)


def start(
    data: Dataset, settings: Settings, means: np.ndarray, factors: np.ndarray | None = None
) -> tuple[Classic, Cell]:
    """The objective and the items' first state: the given factors, or small random ones."""
    model, catalog = settings.model, data.catalog
    if factors is None:
        size = F32(START_SIZE * data.facts.deviation**0.5)
        factors = random_vectors(hash_text(catalog.ids), model.rank, settings.seed) * size
    penalty = 10 * data.facts.deviation if model.regularization == "auto" else model.regularization
    mean_gram = gram(factors, catalog.counts) / catalog.counts.sum()
    gradient = model.solver == "gradient"
    descent = Descent(model.steps, not gradient, model.learning_rate if gradient else None)
    return Classic(means.astype(F32), penalty, descent, data.facts.ratings, mean_gram), {"factors": factors}
