"""The weighted hybrid's weights, learned on held-out ratings."""

from collections.abc import Callable
from itertools import permutations

import numpy as np

from recsys_spark.kernels.arrays import row_of_entry
from recsys_spark.models import hybrids, panel
from recsys_spark.models.model import Model
from recsys_spark.models.part import Part
from recsys_spark.models.weighted import comparable

_SHIFTS = (0.2, 0.2, 0.1, 0.05)


def train(model: Model) -> Part:
    """For the least squared error if all members predict ratings, and otherwise for the best lists."""
    first = hybrids.member_weights(model, "weighted")
    trial, judges = panel.hold_out(model)
    if len(judges.users) < panel.FEWEST_JUDGES:
        return Part({}, facts={"weights": first, "learned_for": "nothing: too few ratings"})
    trial.parts["validation"] = model.part("validation")
    members = [trial.scorer(name) for name in first]
    users = [judges.seen_by(trial, member) for member in members]

    if all(member.rates for member in members):
        held = judges.held_out
        predicted = np.array(
            [m.predict(u[row_of_entry(held)], held.indices)[0] for m, u in zip(members, users, strict=True)]
        )

        def merit(weights: np.ndarray) -> float:
            return -float(np.square(weights @ predicted - held.data).mean())
    else:
        signals = {
            name: lambda batch, m=member, u=known: comparable(m.scores(u[batch]))[0][:, judges.items]
            for name, member, known in zip(first, members, users, strict=True)
        }
        candidates = judges.candidates(signals, list(first))
        scores = np.array([candidates.values[name] for name in first])

        def merit(weights: np.ndarray) -> float:
            return candidates.ndcg(np.tensordot(weights, scores, 1))

    weights = _climb(np.array([*first.values()]) / sum(first.values()), merit)
    goal = "rmse" if all(member.rates for member in members) else "ndcg"
    return Part({}, facts={"weights": dict(zip(first, weights.round(3).tolist(), strict=True)), "learned_for": goal})


def _climb(weights: np.ndarray, merit: Callable[[np.ndarray], float]) -> np.ndarray:
    """Shift weight from one member to another, in ever smaller amounts, while that helps."""
    best, unit = merit(weights), np.eye(len(weights))
    for shift in _SHIFTS:
        for giver, taker in permutations(range(len(weights)), 2):
            trying = weights + min(shift, weights[giver]) * (unit[taker] - unit[giver])
            if (found := merit(trying)) > best:
                weights, best = trying, found
    return weights
