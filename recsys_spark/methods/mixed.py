"""The mixed hybrid: members take turns, in proportion to their weights. An item goes to the first that offers it."""

from dataclasses import dataclass

import numpy as np

from recsys_spark.components.features import Features
from recsys_spark.components.model import FittedModel, Needs
from recsys_spark.data.history import Users
from recsys_spark.kernels.arrays import F32
from recsys_spark.kernels.topn import NONE, Limits
from recsys_spark.methods.members import list_member, member_weights, needs_of
from recsys_spark.methods.method import Method
from recsys_spark.methods.scoring import Hybrid, TopN

_USUAL_WEIGHTS = {"auto": 0.6, "content": 0.2, "interest": 0.2}


@dataclass(frozen=True)
class Mixed(Hybrid):
    source = "mixed"

    weights: np.ndarray

    def best(self, users: Users, n: int, limits: Limits) -> TopN:
        offered = TopN.side_by_side(*(member.best(users, n, limits) for member in self.members))
        turns = np.argsort(((np.arange(n) + 0.5) / self.weights[:, None]).ravel().round(9), kind="stable")
        top = TopN(*(values[:, turns] for values in offered)).first_distinct(n)
        return top._replace(scores=np.where(top.items == NONE, -np.inf, 1 / np.arange(1, n + 1)).astype(F32))


def _weights(model: FittedModel) -> dict[str, float]:
    return {name: weight for name, weight in member_weights(model, _USUAL_WEIGHTS).items() if weight}


def needs(model: FittedModel) -> Needs:
    yield Features
    yield from needs_of(model, (list_member(model, name) for name in _weights(model)))


def scorer(model: FittedModel) -> Mixed:
    weights = _weights(model)
    return Mixed([list_member(model, name).scorer(model) for name in weights], np.array([*weights.values()]))


METHOD = Method(scorer, needs)
