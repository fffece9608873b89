"""The weighted hybrid's weights, learned on held-out ratings."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import permutations

import numpy as np

from recsys_spark.components.features import Features
from recsys_spark.components.holdout import FEWEST_USERS, Holdout, hold_out
from recsys_spark.components.model import Component, FittedModel, Needs, Training
from recsys_spark.components.validation import InterestChoice, WeightChoices
from recsys_spark.data.history import Users
from recsys_spark.kernels.arrays import row_of_entry
from recsys_spark.kernels.search import climb
from recsys_spark.methods.members import member_weights, needs_of
from recsys_spark.methods.registry import method_named
from recsys_spark.methods.scorers import comparable
from recsys_spark.methods.scoring import Scorer

USUAL_WEIGHTS = {"item_based": 0.5, "interest": 0.2, "collaborative": 0.25, "content": 0.05}
_SHIFTS = (0.2, 0.2, 0.1, 0.05)

Merit = Callable[[np.ndarray], float]


@dataclass(frozen=True)
class HybridWeights(Component):
    name = "hybrid_weights"
    stage = "learning the hybrid's weights"
    settings = ("hybrid.methods",)

    weights: dict[str, float]
    learned_for: str

    @classmethod
    def needs(cls, model: FittedModel) -> Needs:
        return [Features, InterestChoice, WeightChoices]

    @classmethod
    def fit(cls, model: FittedModel, training: Training) -> FittedModel:
        """For the least squared error if all members predict ratings, and otherwise for the best lists."""
        first, holdout = member_weights(model, USUAL_WEIGHTS), hold_out(model)
        if len(holdout.rows) < FEWEST_USERS:
            return model.with_component(cls(first, "nothing: too few ratings"))
        methods = [method_named(name) for name in first]
        smaller = holdout.model.with_component(model[InterestChoice]).with_component(model[WeightChoices])
        smaller = smaller.trained(partial(needs_of, members=methods), Training.quiet())
        members, users = [method.scorer(smaller) for method in methods], Users(smaller.users.first(), holdout.rows)

        all_rate = all(member.rates for member in members)
        merit = (_by_error if all_rate else _by_lists)(holdout, members, users)
        moves = [partial(_shifted, shift, *pair) for shift in _SHIFTS for pair in permutations(range(len(first)), 2)]
        weights, _ = climb(np.array([*first.values()]) / sum(first.values()), moves, merit)
        learned = dict(zip(first, weights.round(3).tolist(), strict=True))
        return model.with_component(cls(learned, "rmse" if all_rate else "ndcg"))


def _by_error(holdout: Holdout, members: list[Scorer], users: Users) -> Merit:
    held = holdout.held_out
    predicted = np.array([member.predict(users[row_of_entry(held)], held.indices)[0] for member in members])
    return lambda weights: -float(np.square(weights @ predicted - held.data).mean())


def _by_lists(holdout: Holdout, members: list[Scorer], users: Users) -> Merit:
    def signal(member: Scorer, batch: slice) -> np.ndarray:
        return comparable(member.scores(users[batch]))[0][:, holdout.items]

    signals = {member.source: partial(signal, member) for member in members}
    candidates = holdout.candidates(signals, list(signals))
    scores = np.array([candidates.scores[name] for name in signals])
    return lambda weights: candidates.ndcg(np.tensordot(weights, scores, 1))


def _shifted(shift: float, giver: int, taker: int, weights: np.ndarray) -> list[np.ndarray]:
    moved, amount = weights.copy(), min(shift, weights[giver])
    moved[giver] -= amount
    moved[taker] += amount
    return [moved]
