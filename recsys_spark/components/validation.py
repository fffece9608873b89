"""Whatever the default must choose, chosen on a slice of the training rows."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_matrix

from recsys_spark.components import ease, eras, implicit_als
from recsys_spark.components.eras import Eras
from recsys_spark.components.features import Features, user_tastes
from recsys_spark.components.holdout import FEWEST_USERS, Holdout, Signal, hold_out
from recsys_spark.components.implicit_als import ImplicitAls
from recsys_spark.components.liking import chance_of_liking
from recsys_spark.components.links import Links
from recsys_spark.components.model import Component, FittedModel, Needs, Stored, Training
from recsys_spark.components.sweeps import Sweeps
from recsys_spark.data.history import UserFactors
from recsys_spark.kernels.arrays import F32
from recsys_spark.kernels.pairs import dense_product
from recsys_spark.kernels.search import climb
from recsys_spark.kernels.topn import NONE
from recsys_spark.progress import Stages

_HEADS = (1500, 4000)
_INTEREST_PENALTIES = (20.0, 60.0, 6.0)
_FIRST_BLEND = {"item_weights": 1.0, "links": 0.5, "interest": 0.25, "eras": 0.0, "content": 0.0, "popularity": 0.0}
_SHARES = (0, 0.125, 0.25, 0.5, 1, 2, 4)
_TILTS = {"content": (0, 0.5, 1, 2, 3, 4.5, 6), "popularity": (-0.3, -0.15, 0, 0.15, 0.3)}
_STORED_AS = {
    "interest_penalty": "interest.regularization",
    "head": "item_based.head",
    "weights_penalty": "item_based.regularization",
    "validation_users": "judges",
    "blend": "blend",
    "ndcg_at_30": "ndcg_at_30",
}


@dataclass(frozen=True)
class Choices(Component):
    name = "validation"
    stage = "choosing settings on a validation slice"

    interest_penalty: float
    head: int
    weights_penalty: float
    validation_users: int
    blend: dict[str, float]  # the weight of each signal
    ndcg_at_30: dict[str, float] | None = None  # of the blend and of each signal

    @classmethod
    def needs(cls, model: FittedModel) -> Needs:
        return [Features]

    @classmethod
    def fit(cls, model: FittedModel, training: Training) -> FittedModel:
        if saved := training.checkpoints.load(cls.name, model.settings):
            training.checkpoints.resumed_steps += 1
            return model.with_component(cls.from_stored(Stored({}, json.loads(str(saved[0])))))
        choices = _choose(model)
        training.checkpoints.save(cls.name, model.settings, [json.dumps(choices.stored().facts)])
        return model.with_component(choices)

    def stored(self) -> Stored:
        return Stored({}, {_STORED_AS[name]: value for name, value in vars(self).items() if value is not None})

    @classmethod
    def from_stored(cls, stored: Stored) -> Self:
        return cls(**{name: stored.facts[key] for name, key in _STORED_AS.items() if key in stored.facts})


@dataclass(frozen=True)
class _Trial:
    option: float
    signal: Signal
    ndcg: float


def _choose(model: FittedModel) -> Choices:
    holdout = hold_out(model, split=True)
    sampled = holdout.model.data.stats.ratings
    usual_penalty, users = 20 * (sampled / 1000) ** 0.5, len(holdout.rows)
    choices = Choices(_INTEREST_PENALTIES[0], _HEADS[-1], usual_penalty, users, _FIRST_BLEND | {"content": 1.0})
    if users >= FEWEST_USERS:
        interest = _choose_interest(holdout)
        weights, head = _choose_weights(holdout, usual_penalty)
        signals = {"item_weights": weights.signal, "interest": interest.signal} | _other_signals(holdout)
        blend, figures = _choose_blend(holdout, signals)
        choices = Choices(interest.option, head, weights.option, users, blend, figures)
    # The noise in XᵀX, which the penalty holds down, grows with the root of the data.
    return replace(choices, weights_penalty=choices.weights_penalty * (model.data.stats.ratings / sampled) ** 0.5)


def _liking(holdout: Holdout) -> np.ndarray:
    """The rating model is spared: an item's chance of being liked by anyone stands in."""
    return chance_of_liking(holdout.model.data)[holdout.items].astype(F32)


def _by_vectors(holdout: Holdout, users: np.ndarray, items: np.ndarray) -> Signal:
    scored, liking = items[holdout.items], _liking(holdout)
    return lambda batch: users[batch] @ scored.T * liking


def _by_weights(holdout: Holdout, weights: csr_matrix) -> Signal:
    strengths = holdout.model.data.stats.strengths(holdout.history.ratings)
    scored, liking = weights[:, holdout.items], _liking(holdout)
    return lambda batch: dense_product(strengths[batch], scored) * liking


def _best(holdout: Holdout, options: Sequence[float], signal_of: Callable[[float], Signal], margin: float) -> _Trial:
    """The first option is the usual one, and another must beat it by the margin."""
    trials = [_Trial(option, signal := signal_of(option), holdout.ndcg(signal)) for option in options]
    return max(trials, key=lambda trial: trial.ndcg * (margin if trial is trials[0] else 1))


def _choose_interest(holdout: Holdout) -> _Trial:
    model, given = holdout.model, holdout.model.settings.interest
    start = implicit_als.random_start(model.data, model.settings)

    def signal_of(penalty: float) -> Signal:
        sweeps = Sweeps("trial", ImplicitAls(model.data, given.confidence, penalty), start, model, _quietly())
        fit = sweeps.run(given.sweeps or implicit_als.SWEEPS)
        users = np.vstack([block.of("trial", UserFactors).factors for block in fit.users.collect()])
        return _by_vectors(holdout, users[holdout.rows], fit.state)

    options = _INTEREST_PENALTIES if given.regularization == "auto" else [given.regularization]
    # The rating model and the neighbours stand on these vectors too, so a change must be well clear of chance.
    return _best(holdout, options, signal_of, margin=1 + max(0.05, 2 / len(holdout.rows) ** 0.5))


def _choose_weights(holdout: Holdout, usual: float) -> tuple[_Trial, int]:
    """The best penalty, and the size of the head."""
    given, catalog = holdout.model.settings.item_based, holdout.model.data.catalog
    head = catalog.most_rated(_HEADS[-1] if given.head == "auto" else given.head)
    gram = ease.head_gram(holdout.model, head)

    def among(size: int) -> Callable[[float], Signal]:
        return lambda penalty: _by_weights(holdout, ease.weights(gram, head[:size], penalty, len(catalog)))

    size = _HEADS[0] if given.head == "auto" else len(head)
    options = (
        [usual * scale for scale in (1, 1 / 3, 3, 1 / 9)] if given.regularization == "auto" else [given.regularization]
    )
    best = _best(holdout, options, among(size), margin=1.005)
    if size < len(head) and (wider := _best(holdout, [best.option], among(len(head)), 1)).ndcg > 1.01 * best.ndcg:
        return wider, len(head)
    return best, size


def _other_signals(holdout: Holdout) -> dict[str, Signal]:
    stats = holdout.model.data.stats
    model = holdout.model.trained(lambda _: [Links, Eras] if stats.timed else [Links], _quietly())
    item_tastes = model[Features].item_tastes(model.data.catalog.counts)
    tastes, scored = user_tastes(stats.strengths(holdout.history.ratings), item_tastes), item_tastes[holdout.items]
    signals = {"links": _by_weights(holdout, model[Links].weights), "content": lambda batch: tastes[batch] @ scored.T}
    if stats.timed:
        signals["eras"] = _by_vectors(
            holdout, eras.user_periods(holdout.history, model[Eras].edges), model[Eras].shares
        )
    return signals


def _choose_blend(holdout: Holdout, signals: Mapping[str, Signal]) -> tuple[dict[str, float], dict[str, float]]:
    """The weights, and the nDCG of the blend and of each signal."""
    summed = [name for name in _FIRST_BLEND if name in signals and name not in _TILTS]
    candidates = holdout.candidates(signals, summed)
    popularity = np.log1p(holdout.model.data.catalog.counts[holdout.items], dtype=F32)[candidates.columns]
    scores, real = candidates.scores | {"popularity": popularity}, candidates.columns != NONE
    # Weights are searched in units of each signal's typical high score.
    units = {name: float(np.where(real, scores[name], 0).max(axis=1).clip(0).mean()) or 1.0 for name in summed}

    def ndcg(weights: Mapping[str, float]) -> float:
        total = sum(scores[name] * F32(weights[name] / units[name]) for name in summed)
        return candidates.ndcg(total * np.exp(sum(scores[name] * F32(weights[name]) for name in _TILTS)))

    def changes_of(name: str) -> Callable[[dict[str, float]], Iterable[dict[str, float]]]:
        return lambda weights: (weights | {name: value} for value in _TILTS.get(name, _SHARES))

    weights, best = climb(_FIRST_BLEND, 2 * [changes_of(name) for name in (*_TILTS, *summed[1:])], ndcg, gain=0.002)
    scales = {name: units[summed[0]] / unit for name, unit in units.items()}
    blend = {name: float(f"{weight * scales.get(name, 1):.3g}") for name, weight in weights.items()}
    alone = {name: round(candidates.ndcg(scores[name]), 4) for name in (*summed, "popularity")}
    return blend, {"blend": round(best, 4)} | alone


def _quietly() -> Training:
    return Training(Stages(quiet=True))
