"""A search of settings on held-out ratings, one setting at a time. Every trial uses the same packed ratings."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from recsys_spark.config.settings import Settings
from recsys_spark.engine.base import Channel
from recsys_spark.errors import InputError
from recsys_spark.evaluation.comparison import Figures, candidate, measured
from recsys_spark.evaluation.metrics import METRICS
from recsys_spark.lists.rules import Rules
from recsys_spark.models.model import Model
from recsys_spark.progress import log

_LOWER_IS_BETTER = ("rmse", "mae")
TUNABLE = ("model", "interest", "item_based", "user_based", "content", "hybrid", "recommend")


def default_grid(model: Model, metric: str) -> dict[str, list[Any]]:
    settings = model.settings
    grid: dict[str, list[Any]] = {"model.rank": [16, 32, 64]}
    classic = settings.model.regularization != "auto" and not model.data.facts.implicit
    if classic:
        grid["model.regularization"] = [float(settings.model.regularization) * scale for scale in (0.25, 0.5, 2, 4)]
    if not (classic and (metric in _LOWER_IS_BETTER or settings.recommend.method == "collaborative")):
        grid |= {"interest.regularization": [5.0, 20.0, 80.0], "interest.confidence": [1.0, 2.0, 8.0]}
    return grid


def search(
    model: Model, rules: Rules, test: Channel, with_changes: Callable[[dict[str, Any]], Settings]
) -> tuple[dict[str, Any], Figures]:
    """The best changes to the model's settings, and the figures of every trial."""
    tune, implicit = model.settings.tune, model.data.facts.implicit
    predicts = model.settings.recommend.method == "collaborative" and not implicit
    metric = tune.metric if tune.metric != "auto" else "rmse" if predicts else "ndcg"
    if implicit and metric in _LOWER_IS_BETTER:
        raise InputError(f"tune.metric = '{metric}' needs ratings, and these are clicks or counts. Use 'ndcg'.")
    grid = tune.grid or default_grid(model, metric)
    for key, values in grid.items():  # refuse a bad value now, not after hours
        if not key.startswith(tuple(f"{section}." for section in TUNABLE)):
            raise InputError(f"tune.grid cannot search {key!r}, only settings under {', '.join(TUNABLE)}.")
        for value in values:
            with_changes({key: value})

    trials: Figures = []

    def merit(changes: dict[str, Any]) -> float:
        trial = replace(model, settings=with_changes(changes), parts={})
        method = trial.settings.recommend.method
        figures = measured(trial, test, method, candidate(trial, rules, method))[0]
        model.data.engine.release(*(part.users for part in trial.parts.values()))
        if figures[metric] is None:
            raise InputError(f"No held-out rating is liked, so {metric} cannot be measured. Lower evaluate.liked.")
        trials.append({"changes": json.dumps(changes)} | {name: figures[name] for name in METRICS})
        log.info("Trial %s: %s %.4f", changes or "as given", metric, figures[metric])
        return float(-figures[metric] if metric in _LOWER_IS_BETTER else figures[metric])

    best: dict[str, Any] = {}
    best_merit = merit(best)
    for key, values in grid.items():
        section, _, name = key.partition(".")
        given = model.settings.as_dict()[section].get(name)
        for changes in [best | {key: value} for value in values if value != given]:
            if (found := merit(changes)) > best_merit:
                best, best_merit = changes, found
    return best, trials
