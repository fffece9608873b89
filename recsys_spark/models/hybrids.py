"""Hybrids of any methods: blend their scores, merge their lists, or switch between them."""

from dataclasses import dataclass

import numpy as np

from recsys_spark.errors import InputError
from recsys_spark.kernels.arrays import F32
from recsys_spark.kernels.topn import NONE
from recsys_spark.models import content, rating
from recsys_spark.models.model import Model
from recsys_spark.models.scoring import Limits, Picks, Scorer, Users, source_code

_USUAL_WEIGHTS = {
    "weighted": {"item_based": 0.5, "interest": 0.2, "collaborative": 0.25, "content": 0.05},
    "mixed": {"auto": 0.6, "content": 0.2, "interest": 0.2},
}


@dataclass
class Hybrid(Scorer):
    members: list[Scorer]

    def __post_init__(self) -> None:
        self.inputs = {name: channel for member in self.members for name, channel in member.inputs.items()}

    def scores(self, users: Users) -> np.ndarray:
        raise NotImplementedError("only a weighted hybrid has one score for every item")

    def credits(self, user: Users, items: np.ndarray, sources: np.ndarray) -> np.ndarray:
        credits = super().credits(user, items, sources)
        for member in self.members:
            if (own := sources == source_code(member.source)).any():
                credits[own] = member.credits(user, items[own], sources[own])
        return credits


def comparable(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each user's scores, moved so that the mean item has 0 and the best has 1; and the factor that did it."""
    scores -= scores.mean(axis=1, keepdims=True)
    best = scores.max(axis=1, keepdims=True)
    factor = np.divide(1, best, out=np.zeros_like(best), where=best > 1e-6)
    scores *= factor
    return scores, factor


@dataclass
class Weighted(Hybrid):
    """Predicted ratings are blended as they are. Beside any other score, all are made comparable first."""

    source = "weighted"

    weights: np.ndarray
    items: int

    def __post_init__(self) -> None:
        super().__post_init__()
        rating_members = np.array([member.rates for member in self.members])
        self._all_rate, self.rates = bool(rating_members.all()), bool(self.weights[rating_members].any())
        self._shares = self._shared_out(self.weights)
        self._rating_shares = self._shared_out(self.weights * rating_members) if self.rates else self._shares

    def _shared_out(self, weights: np.ndarray) -> np.ndarray:
        """(members, items): a member that knows nothing of an item leaves its weight to those that do."""
        known = weights[:, None] * np.array([np.broadcast_to(member.knows(), self.items) for member in self.members])
        shares = np.where(known.any(axis=0), known, weights[:, None])
        return (shares / shares.sum(axis=0)).astype(F32)

    def scores(self, users: Users) -> np.ndarray:
        total = np.zeros((len(users), self.items), F32)
        for member, share in zip(self.members, self._shares, strict=True):
            scores = member.scores(users) if self._all_rate else comparable(member.scores(users))[0]
            scores *= share
            total += scores
        return total

    def predict(self, users: Users, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        pairs = zip(self.members, self._rating_shares, strict=True)
        values = sum(member.predict(users, items)[0] * share[items] for member, share in pairs if member.rates)
        return np.asarray(values), np.full(len(items), source_code(self.source), np.uint8)

    def credits(self, user: Users, items: np.ndarray, sources: np.ndarray) -> np.ndarray:
        credits = np.zeros((len(items), user.ratings.nnz))
        for member, share in zip(self.members, self._shares, strict=True):
            factor = 1 if self._all_rate else comparable(member.scores(user))[1]
            credits += member.credits(user, items, sources) * share[items, None] * factor
        return credits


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
