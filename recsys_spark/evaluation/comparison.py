"""The methods side by side, with the baselines that they must beat."""

from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from recsys_spark.blocks.base import Blocks, Source
from recsys_spark.blocks.table import Table
from recsys_spark.components.features import Features
from recsys_spark.components.model import FittedModel, Needs, Training
from recsys_spark.config.settings import Hybrid
from recsys_spark.data.merging import Unnumbered
from recsys_spark.errors import InputError
from recsys_spark.evaluation.differences import Difference, Metric, differences
from recsys_spark.evaluation.given import route_lists
from recsys_spark.evaluation.metrics import METRICS, Candidate, Figures, Fullness, Measured, measure
from recsys_spark.lists import lister, predictions
from recsys_spark.lists.lister import Lister
from recsys_spark.lists.predictions import Predictor
from recsys_spark.lists.rules import Rules
from recsys_spark.methods.registry import METHOD_NAMES, method_named
from recsys_spark.methods.scorers import SameForAll
from recsys_spark.methods.scoring import Scorer

GIVEN = "given"
_BASELINES: dict[Metric, tuple[str, ...]] = {"ndcg": ("trending", "most_popular"), "rmse": ("item_mean", "global_mean")}
_GAP_COLUMNS = {metric: [f"{metric}_{part}" for part in ("difference", "low", "high")] for metric in _BASELINES}


@dataclass(frozen=True)
class Comparison:
    figures: dict[str, list[Figures]]  # by method
    baselines: dict[Metric, str]  # the best for each metric that could be measured
    differences: dict[Metric, dict[str, dict[str, Difference]]]  # from those, by method and by group of users
    ahead_of_given: Difference | None = None  # of `ours`, in nDCG
    given: Fullness | None = None

    def ours(self, chosen: str) -> str:
        """The method of the settings or, if that was left out, the first that was asked for."""
        return chosen if chosen in self.figures else next(iter(self.figures))

    def rows(self) -> list[dict[str, Any]]:
        rows = []
        for method, groups in self.figures.items():
            for group in groups:
                rows.append({"method": method, **asdict(group)})
                for metric, columns in _GAP_COLUMNS.items():
                    gap = self.differences.get(metric, {}).get(method, {}).get(group.users)
                    rows[-1] |= zip(columns, gap or [None] * len(columns), strict=True)
        return rows


def needs(name: str, model: FittedModel) -> Needs:
    yield from method_named(name).needs(model)
    yield from lister.needs(model)
    if not model.data.stats.implicit and (name == model.settings.recommend.method or method_named(name).predicts):
        yield from predictions.needs(model)


def measure_method(
    model: FittedModel, rules: Rules, test: Blocks[Unnumbered], name: str, training: Training
) -> tuple[FittedModel, Measured]:
    """Also returns the model with what the method needed, which the next method may need too."""
    model = model.trained(partial(needs, name), training)
    scorer = method_named(name).scorer(model)
    predicts = not model.data.stats.implicit and (scorer.rates or name == model.settings.recommend.method)
    predictor = Predictor.of(model, scorer) if predicts else None
    candidate = Candidate(_lister(model, scorer, rules), predictor, rules=rules)
    return model, _measured(model, test, name, candidate, training)


def compare(
    model: FittedModel, rules: Rules, test: Blocks[Unnumbered], training: Training, given: "Source | None" = None
) -> tuple[FittedModel, Comparison]:
    """`given` has someone else's lists, with the standard column names."""
    theirs = (
        {} if given is None else {GIVEN: _measure_given(model, test, given, training)}
    )  # first, as it may be refused
    settings, model = model.settings, model.trained(lambda _: [Features], training)
    suitable = [name for name in METHOD_NAMES if method_named(name).suits(model)]
    # The settings under `hybrid` are for the chosen method, or for those asked for by name.
    usual = settings if settings.evaluate.methods else replace(settings, hybrid=Hybrid())
    measured = {}
    for name in dict.fromkeys([*(settings.evaluate.methods or [settings.recommend.method, *suitable]), "trending"]):
        own = replace(model, settings=settings if name == settings.recommend.method else usual)
        model, measured[name] = measure_method(own, rules, test, name, training)
    model = replace(model, settings=settings)
    for name, baseline in _baselines(model, rules).items():
        measured[name] = _measured(model, test, name, baseline, training)
    return model, _compared(measured | theirs, settings.recommend.method)


def _measure_given(model: FittedModel, test: Blocks[Unnumbered], given: Source, training: Training) -> Measured:
    measured = _measured(model, test, "the given lists", Candidate(given=route_lists(model, given)), training)
    if not (measured.fullness and measured.fullness.entries):
        users = measured.figures[0].test_users
        raise InputError(
            f"None of the {users:,} held-out user(s) is in the lists. Check that the lists have rows, and that they "
            "spell the user ids as the ratings do."
        )
    return measured


def _compared(measured: dict[str, Measured], chosen: str) -> Comparison:
    compared = Comparison({name: own.figures for name, own in measured.items()}, {}, {})
    for metric, baselines in _BASELINES.items():
        values = {
            name: value for name, own in measured.items() if (value := getattr(own.figures[0], metric)) is not None
        }
        if rivals := [name for name in baselines if name in values]:
            best = compared.baselines[metric] = (max if metric == "ndcg" else min)(rivals, key=values.__getitem__)
            compared.differences[metric] = {
                name: differences(measured[name], measured[best], metric) for name in values if name != best
            }
    if GIVEN not in measured:
        return compared
    gaps = differences(measured[compared.ours(chosen)], measured[GIVEN], "ndcg")
    return replace(compared, ahead_of_given=gaps.get("all"), given=measured[GIVEN].fullness)


def _lister(model: FittedModel, scorer: Scorer, rules: Rules, fallback: Scorer | None = None) -> Lister:
    """Each user is judged by one list."""
    return replace(Lister.of(model, scorer, rules.items, fallback), grouping=None)


def _baselines(model: FittedModel, rules: Rules) -> dict[str, Candidate]:
    data = model.data
    most_rated = SameForAll("popular", data.catalog.counts)
    by_count = _lister(model, most_rated, rules, fallback=most_rated)
    baselines = {"most_popular": Candidate(by_count, rules=rules)}
    if not data.stats.implicit:
        baselines["item_mean"] = Candidate(item_means=np.append(data.item_means(0), data.stats.mean))
        baselines["global_mean"] = Candidate(item_means=np.full(len(data.catalog) + 1, data.stats.mean))
    return baselines


def _measured(
    model: FittedModel, test: Blocks[Unnumbered], name: str, candidate: Candidate, training: Training
) -> Measured:
    with training.stages(f"measuring {name}"):
        measured = measure(model, test, candidate)
    if not measured.figures[0].test_ratings:
        raise InputError("No held-out rating is left that training has not seen. Give more ratings, or another split.")
    return measured


def as_table(rows: list[dict[str, Any]]) -> Table[Any]:
    table = pa.Table.from_pylist(rows)
    schema = pa.schema([f.with_type(pa.float64()) if f.name.startswith(METRICS) else f for f in table.schema])
    return Table.held({name: table[name].combine_chunks() for name in schema.names}, schema)
