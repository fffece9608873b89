"""Whatever the default must choose, chosen on a slice of the training rows."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from recsys_spark.kernels.arrays import F32
from recsys_spark.kernels.pairs import dense_product
from recsys_spark.kernels.topn import NONE
from recsys_spark.models import blend, item_weights, popular
from recsys_spark.models.model import Model
from recsys_spark.models.panel import FEWEST_JUDGES, Panel, Signal, hold_out
from recsys_spark.models.part import Part

_HEADS = (1500, 4000)
_INTEREST_PENALTIES = (20.0, 60.0, 6.0)
_FIRST_BLEND = {"item_weights": 1.0, "links": 0.5, "interest": 0.25, "eras": 0.0, "content": 0.0, "popularity": 0.0}
_SHARES = (0, 0.125, 0.25, 0.5, 1, 2, 4)
_TILTS = {"content": (0, 0.5, 1, 2, 3, 4.5, 6), "popularity": (-0.3, -0.15, 0, 0.15, 0.3)}


def train(model: Model) -> Part:
    return Part({}, facts=model.data.engine.remembered(partial(_choose, model)))


def _choose(model: Model) -> dict[str, Any]:
    trial, panel = hold_out(model, split=True)
    usual_penalty = 20 * (trial.data.facts.ratings / 1000) ** 0.5
    chosen: dict[str, Any] = {"interest.regularization": _INTEREST_PENALTIES[0], "item_based.head": _HEADS[-1]}
    chosen |= {"item_based.regularization": usual_penalty, "judges": len(panel.users)}
    trial.parts["validation"] = Part({}, facts=chosen)
    if len(panel.users) < FEWEST_JUDGES:
        chosen["blend"] = _FIRST_BLEND | {"content": 1.0}
    else:
        _choose_interest(trial, panel, chosen)
        _choose_weights(trial, panel, chosen)
        _choose_blend(trial, panel, chosen)
    # The noise in XᵀX, which the penalty holds down, grows with the root of the data.
    chosen["item_based.regularization"] *= (model.data.facts.ratings / trial.data.facts.ratings) ** 0.5
    return chosen


def _signal(trial: Model, panel: Panel, name: str) -> Signal:
    """One term of the blend. The rating model is spared: an item's chance of being liked by anyone stands in."""
    scorer = blend.build(trial, {name: 1}, with_liking=False).only(panel.items)
    users, liking = panel.seen_by(trial, scorer), popular.chance_of_liking(trial.data)[panel.items].astype(F32)

    def scores(batch: slice) -> np.ndarray:
        picked, appeal, taste, _ = scorer.parts_of(users[batch])
        if name == "content":
            return np.asarray(taste @ scorer.tastes.T)
        return np.asarray(
            (appeal @ scorer.appeal.T if appeal.shape[1] else dense_product(picked, scorer.links)) * liking
        )

    return scores


def _best(
    options: Sequence[float], attempt: Callable[[float], tuple[float, Part]], margin: float
) -> tuple[float, float, Part]:
    """The best option. The first is the usual one, and another must beat it by the margin."""
    tried = [(option, *attempt(option)) for option in options]
    return max(tried, key=lambda entry: entry[1] * (margin if entry is tried[0] else 1))


def _choose_interest(trial: Model, panel: Panel, chosen: dict[str, Any]) -> None:
    def attempt(penalty: float) -> tuple[float, Part]:
        chosen["interest.regularization"] = penalty
        trial.parts.pop("interest", None)
        return panel.ndcg(_signal(trial, panel, "interest")), trial.parts["interest"]

    options = _INTEREST_PENALTIES[: None if trial.settings.interest.regularization == "auto" else 1]
    # The rating model and the neighbours stand on these vectors too, so a change must be well clear of chance.
    margin = 1 + max(0.05, 2 / len(panel.users) ** 0.5)
    chosen["interest.regularization"], _, trial.parts["interest"] = _best(options, attempt, margin)


def _choose_weights(trial: Model, panel: Panel, chosen: dict[str, Any]) -> None:
    given, catalog = trial.settings.item_based, trial.data.catalog
    head = item_weights.head_of(catalog.counts, trial.chosen("item_based.head"))
    gram = item_weights.head_gram(trial.data.facts, head, panel.users.cells["history"])

    def attempt(penalty: float, size: int) -> tuple[float, Part]:
        trial.put("item_weights", item_weights.learned(gram, head[:size], penalty, len(catalog)))
        return panel.ndcg(_signal(trial, panel, "item_weights")), trial.parts["item_weights"]

    usual, size = trial.chosen("item_based.regularization"), _HEADS[0] if given.head == "auto" else len(head)
    options = [usual * scale for scale in ((1, 1 / 3, 3, 1 / 9) if given.regularization == "auto" else (1,))]
    penalty, merit, part = _best(options, partial(attempt, size=size), margin=1.005)
    if size < len(head) and (wider := attempt(penalty, len(head)))[0] > 1.01 * merit:
        size, part = len(head), wider[1]
    chosen |= {"item_based.regularization": penalty, "item_based.head": size}
    trial.parts["item_weights"] = part


def _choose_blend(trial: Model, panel: Panel, chosen: dict[str, Any]) -> None:
    """One weight at a time, twice over."""
    names = [name for name in blend.SIGNALS if name != "eras" or trial.data.facts.timed]
    candidates = panel.candidates({name: _signal(trial, panel, name) for name in (*names, "content")}, names)
    values, real = candidates.values, candidates.columns != NONE
    values["popularity"] = np.log1p(trial.data.catalog.counts[panel.items], dtype=F32)[candidates.columns]
    # Weights are searched in units of each signal's typical high score.
    units = {name: float(np.where(real, values[name], 0).max(axis=1).clip(0).mean()) or 1.0 for name in names}

    def merit(weights: Mapping[str, float]) -> float:
        pick = sum(values[name] * F32(weights[name] / units[name]) for name in names)
        return candidates.ndcg(pick * np.exp(sum(values[name] * F32(weights[name]) for name in _TILTS)))

    weights, best = _FIRST_BLEND, merit(_FIRST_BLEND)
    for name in 2 * [*_TILTS, *names[1:]]:
        merits = {value: merit(weights | {name: value}) for value in _TILTS.get(name, _SHARES)}
        if merits[value := max(merits, key=merits.__getitem__)] > best * 1.002:
            weights, best = weights | {name: value}, merits[value]
    scales = {name: units[names[0]] / unit for name, unit in units.items()}
    chosen["blend"] = {name: float(f"{weight * scales.get(name, 1):.3g}") for name, weight in weights.items()}
    chosen["ndcg_at_30"] = {"blend": round(best, 4)} | {
        name: round(candidates.ndcg(values[name]), 4) for name in (*names, "popularity")
    }
