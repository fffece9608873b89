"""Hybrids of any methods: blend their scores, merge their lists, or switch between them."""

from dataclasses import dataclass

import numpy as np

from recsys_spark.errors import InputError
from recsys_spark.kernels.arrays import F32
from recsys_spark.kernels.topn import NONE
from recsys_spark.models import content, rating
from recsys_spark.models.model import Model
from recsys_spark.models.scoring import Hybrid, Limits, Picks, Scorer, Users
from recsys_spark.models.weighted import Weighted

_USUAL_WEIGHTS = {
    "weighted": {"item_based": 0.5, "interest": 0.2, "collaborative": 0.25, "content": 0.05},
    "mixed": {"auto": 0.6, "content": 0.2, "interest": 0.2},
}


@dataclass
class Mixed(Hybrid):
    """The members take turns, in proportion to their weights. An item goes to the first that offers it."""

    source = "mixed"

    weights: np.ndarray

    def shortlist(self, users: Users, n: int, limits: Limits) -> Picks:
        offered = Picks.side_by_side(*(member.shortlist(users, n, limits) for member in self.members))
        turns = np.argsort(((np.arange(n) + 0.5) / self.weights[:, None]).ravel().round(9), kind="stable")
        picks = Picks(*(values[:, turns] for values in offered)).first_distinct(n)
        return picks._replace(scores=np.where(picks.items == NONE, -np.inf, 1 / np.arange(1, n + 1)).astype(F32))


@dataclass
class Sequential(Hybrid):
    """Each user gets the member for their number of ratings."""

    source = "sequential"

    switch_at: np.ndarray
    raters: list[Scorer]  # for each member, itself or the rating model; none on implicit feedback

    def __post_init__(self) -> None:
        self.inputs = {
            name: channel for scorer in self.members + self.raters for name, channel in scorer.inputs.items()
        }
        self.rates = bool(self.raters)

    def _stages(self, users: Users) -> list[np.ndarray]:
        stage = np.searchsorted(self.switch_at, np.diff(users.cells["history"]["ratings"].indptr)[users.rows], "right")
        return [np.flatnonzero(stage == number) for number in range(len(self.members))]

    def shortlist(self, users: Users, n: int, limits: Limits) -> Picks:
        picks = Picks.empty(len(users), n)
        for member, rows in zip(self.members, self._stages(users), strict=True):
            picks.put(rows, member.shortlist(users[rows], n, limits.for_rows(rows)))
        return picks

    def predict(self, users: Users, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values, sources = np.zeros(len(items)), np.zeros(len(items), np.uint8)
        for rater, rows in zip(self.raters, self._stages(users), strict=True):
            values[rows], sources[rows] = rater.predict(users[rows], items[rows])
        return values, sources


def has_content(model: Model) -> bool:
    return bool(model.part("features").facts["features"])


def member_weights(model: Model, hybrid: str) -> dict[str, float]:
    """The members that the settings name, or the usual ones that the data allows, with the given or usual weights."""
    settings = model.settings.hybrid
    usual: dict[str, float] = (
        dict(_USUAL_WEIGHTS[hybrid]) if not settings.methods else dict.fromkeys(settings.methods, 1.0)
    )
    if not settings.methods:
        if not has_content(model):
            del usual["content"]
        if model.data.facts.implicit:
            usual.pop("collaborative", None)
    if isinstance(settings.weights, tuple):
        return dict(zip(usual, settings.weights, strict=True))
    return usual


def _member(model: Model, name: str) -> Scorer:
    """Unless the settings name it, `content` ranks among popular items: by predicted rating it finds obscure ones."""
    return (
        content.among_popular(model) if name == "content" and not model.settings.hybrid.methods else model.scorer(name)
    )


def weighted(model: Model) -> Weighted:
    learned = model.settings.hybrid.weights == "learned"
    weights = model.part("hybrid_weights").facts["weights"] if learned else member_weights(model, "weighted")
    weights = {name: weight for name, weight in weights.items() if weight}
    return Weighted([model.scorer(name) for name in weights], np.array([*weights.values()]), len(model.data.catalog))


def mixed(model: Model) -> Mixed:
    weights = {name: weight for name, weight in member_weights(model, "mixed").items() if weight}
    return Mixed([_member(model, name) for name in weights], np.array([*weights.values()]))


def sequential(model: Model) -> Sequential:
    settings = model.settings.hybrid
    names = settings.methods or ("content" if has_content(model) else "popular", "auto")
    switch_at = np.atleast_1d(settings.switch_at)
    if len(switch_at) != len(names) - 1 or (np.diff(switch_at) <= 0).any():
        raise InputError(f"hybrid.switch_at needs {len(names) - 1} rising count(s), to switch between {list(names)}.")
    members = [_member(model, name) for name in names]
    raters = [] if model.data.facts.implicit else [m if m.rates else rating.scorer(model) for m in members]
    return Sequential(members, switch_at, raters)
