"""The sequential hybrid: each user gets the member for their number of ratings."""

from dataclasses import dataclass

import numpy as np

from recsys_spark.components.features import Features
from recsys_spark.components.model import FittedModel, Needs
from recsys_spark.components.rating import Rating
from recsys_spark.data.history import Users
from recsys_spark.errors import InputError
from recsys_spark.kernels.topn import Limits
from recsys_spark.methods import collaborative
from recsys_spark.methods.content import has_content
from recsys_spark.methods.members import list_member, needs_of
from recsys_spark.methods.method import Method
from recsys_spark.methods.scoring import Hybrid, Scorer, TopN


@dataclass(frozen=True)
class Sequential(Hybrid):
    source = "sequential"

    switch_at: np.ndarray
    raters: list[Scorer]  # for each member, itself or the rating model; none on implicit feedback

    @property
    def rates(self) -> bool:  # type: ignore[override]
        return bool(self.raters)

    def _stages(self, users: Users) -> list[np.ndarray]:
        stage = np.searchsorted(self.switch_at, users.block.history.counts[users.rows], "right")
        return [np.flatnonzero(stage == number) for number in range(len(self.members))]

    def best(self, users: Users, n: int, limits: Limits) -> TopN:
        top = TopN.empty(len(users), n)
        for member, rows in zip(self.members, self._stages(users), strict=True):
            top.put(rows, member.best(users[rows], n, limits.for_rows(rows)))
        return top

    def predict(self, users: Users, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values, sources = np.zeros(len(items)), np.zeros(len(items), np.uint8)
        for rater, rows in zip(self.raters, self._stages(users), strict=True):
            values[rows], sources[rows] = rater.predict(users[rows], items[rows])
        return values, sources


def _members(model: FittedModel) -> list[Method]:
    settings = model.settings.hybrid
    names = settings.methods or ("content" if has_content(model) else "popular", "auto")
    switch_at = np.atleast_1d(settings.switch_at)
    if len(switch_at) != len(names) - 1 or (np.diff(switch_at) <= 0).any():
        raise InputError(f"hybrid.switch_at needs {len(names) - 1} rising count(s), to switch between {list(names)}.")
    return [list_member(model, name) for name in names]


def needs(model: FittedModel) -> Needs:
    yield Features
    yield from needs_of(model, _members(model))
    yield from [Rating] * (not model.data.stats.implicit)


def scorer(model: FittedModel) -> Sequential:
    members = [member.scorer(model) for member in _members(model)]
    raters = [] if model.data.stats.implicit else [m if m.rates else collaborative.scorer(model) for m in members]
    return Sequential(members, np.atleast_1d(model.settings.hybrid.switch_at), raters)


METHOD = Method(scorer, needs, predicts=True)
