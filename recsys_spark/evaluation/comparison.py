"""The methods side by side, with the baselines that they must beat."""

from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from recsys_spark.blocks.base import Blocks
from recsys_spark.blocks.table import Table
from recsys_spark.components.features import Features
from recsys_spark.components.model import FittedModel, Needs, Training
from recsys_spark.config.settings import Hybrid
from recsys_spark.data.merging import Unnumbered
from recsys_spark.errors import InputError
from recsys_spark.evaluation.metrics import METRICS, Candidate, Figures, measure
from recsys_spark.lists import lister, predictions
from recsys_spark.lists.lister import Lister
from recsys_spark.lists.predictions import Predictor
from recsys_spark.lists.rules import Rules
from recsys_spark.methods.registry import METHOD_NAMES, method_named
from recsys_spark.methods.scorers import SameForAll

Comparison = dict[str, list[Figures]]  # by method


def needs(name: str, model: FittedModel) -> Needs:
    yield from method_named(name).needs(model)
    yield from lister.needs(model)
    if not model.data.stats.implicit and (name == model.settings.recommend.method or method_named(name).predicts):
        yield from predictions.needs(model)


def measure_method(
    model: FittedModel, rules: Rules, test: Blocks[Unnumbered], name: str, training: Training
) -> tuple[FittedModel, list[Figures]]:
    """Also returns the model with what the method needed, which the next method may need too."""
    model = model.trained(partial(needs, name), training)
    scorer = method_named(name).scorer(model)
    predicts = not model.data.stats.implicit and (scorer.rates or name == model.settings.recommend.method)
    predictor = Predictor.of(model, scorer) if predicts else None
    candidate = Candidate(Lister.of(model, scorer, rules.items), predictor, exclusions=rules.exclusions)
    return model, _measured(model, test, name, candidate, training)


def compare(
    model: FittedModel, rules: Rules, test: Blocks[Unnumbered], training: Training
) -> tuple[FittedModel, Comparison]:
    settings, model = model.settings, model.trained(lambda _: [Features], training)
    suitable = [name for name in METHOD_NAMES if method_named(name).suits(model)]
    # The settings under `hybrid` are for the chosen method, or for those asked for by name.
    usual = settings if settings.evaluate.methods else replace(settings, hybrid=Hybrid())
    comparison = {}
    for name in dict.fromkeys(settings.evaluate.methods or [settings.recommend.method, *suitable]):
        own = replace(model, settings=settings if name == settings.recommend.method else usual)
        model, comparison[name] = measure_method(own, rules, test, name, training)
    model = replace(model, settings=settings)
    for name, baseline in _baselines(model, rules).items():
        comparison[name] = _measured(model, test, name, baseline, training)
    return model, comparison


def _baselines(model: FittedModel, rules: Rules) -> dict[str, Candidate]:
    data = model.data
    most_rated = SameForAll("popular", data.catalog.counts)
    by_count = Lister.of(model, most_rated, rules.items, fallback=most_rated)
    baselines = {"most_popular": Candidate(by_count, exclusions=rules.exclusions)}
    if not data.stats.implicit:
        baselines["item_mean"] = Candidate(item_means=np.append(data.item_means(0), data.stats.mean))
        baselines["global_mean"] = Candidate(item_means=np.full(len(data.catalog) + 1, data.stats.mean))
    return baselines


def _measured(
    model: FittedModel, test: Blocks[Unnumbered], name: str, candidate: Candidate, training: Training
) -> list[Figures]:
    with training.stages(f"measuring {name}"):
        figures = measure(model, test, candidate)
    if not figures[0].test_ratings:
        raise InputError("No held-out rating is left that training has not seen. Give more ratings, or another split.")
    return figures


def as_rows(comparison: Comparison) -> list[dict[str, Any]]:
    return [{"method": method, **asdict(group)} for method, groups in comparison.items() for group in groups]


def as_table(rows: list[dict[str, Any]]) -> Table[Any]:
    table = pa.Table.from_pylist(rows)
    schema = pa.schema([field.with_type(pa.float64()) if field.name in METRICS else field for field in table.schema])
    return Table.held({name: table[name].combine_chunks() for name in schema.names}, schema)
