"""A search of settings on held-out ratings, one setting at a time. Every trial uses the same cleaned ratings."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from recsys_spark.components.model import FittedModel, Training
from recsys_spark.config.settings import Settings
from recsys_spark.errors import InputError
from recsys_spark.evaluation.comparison import measure_method
from recsys_spark.evaluation.metrics import METRICS, Figures
from recsys_spark.evaluation.splits import Split
from recsys_spark.kernels.search import climb
from recsys_spark.lists.rules import Rules
from recsys_spark.progress import log

_LOWER_IS_BETTER = ("rmse", "mae")
TUNABLE = ("model", "interest", "item_based", "user_based", "content", "hybrid", "recommend")

Changes = dict[str, Any]  # by dotted key


@dataclass(frozen=True)
class Trial:
    changes: Changes
    figures: Figures

    def as_row(self) -> dict[str, Any]:
        return {"changes": json.dumps(self.changes)} | {name: getattr(self.figures, name) for name in METRICS}


def default_grid(model: FittedModel, metric: str) -> dict[str, list[Any]]:
    settings = model.settings
    grid: dict[str, list[Any]] = {"model.rank": [16, 32, 64]}
    classic = settings.model.regularization != "auto" and not model.data.stats.implicit
    if classic:
        grid["model.regularization"] = [float(settings.model.regularization) * scale for scale in (0.25, 0.5, 2, 4)]
    if not (classic and (metric in _LOWER_IS_BETTER or settings.recommend.method == "collaborative")):
        grid |= {"interest.regularization": [5.0, 20.0, 80.0], "interest.confidence": [1.0, 2.0, 8.0]}
    return grid


def search(
    split: Split, rules: Rules, with_changes: Callable[[Changes], Settings], training: Training
) -> tuple[Changes, list[Trial]]:
    """The best changes to the model's settings, and every trial."""
    model, metric = split.model, _metric(split.model)
    grid = model.settings.tune.grid or default_grid(model, metric)
    for key, values in grid.items():  # refuse a bad value now, not after hours
        if not key.startswith(tuple(f"{section}." for section in TUNABLE)):
            raise InputError(f"tune.grid cannot search {key!r}, only settings under {', '.join(TUNABLE)}.")
        for value in values:
            with_changes({key: value})

    trials = []

    def merit(changes: Changes) -> float:
        settings = with_changes(changes)
        _, measured = measure_method(
            replace(model, settings=settings), rules, split.test, settings.recommend.method, training
        )
        value = getattr(measured.figures[0], metric)
        if value is None:
            raise InputError(f"No held-out rating is liked, so {metric} cannot be measured. Lower evaluate.liked.")
        trials.append(Trial(changes, measured.figures[0]))
        log.info("Trial %s: %s %.4f", changes or "as given", metric, value)
        return float(-value if metric in _LOWER_IS_BETTER else value)

    as_given: Changes = {}
    best, _ = climb(as_given, [partial(_other_values, model.settings, *setting) for setting in grid.items()], merit)
    return best, trials


def _metric(model: FittedModel) -> str:
    chosen, implicit = model.settings.tune.metric, model.data.stats.implicit
    if implicit and chosen in _LOWER_IS_BETTER:
        raise InputError(f"tune.metric = '{chosen}' needs ratings, and these are clicks or counts. Use 'ndcg'.")
    predicts = model.settings.recommend.method == "collaborative" and not implicit
    return chosen if chosen != "auto" else "rmse" if predicts else "ndcg"


def _other_values(settings: Settings, key: str, values: list[Any], best: Changes) -> Iterator[Changes]:
    section, _, name = key.partition(".")
    return (best | {key: value} for value in values if value != settings.as_dict()[section].get(name))
