"""The methods side by side, with the baselines that they must beat."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from recsys_spark.config.settings import Hybrid
from recsys_spark.engine.base import Channel
from recsys_spark.engine.rows import Rows
from recsys_spark.errors import InputError
from recsys_spark.evaluation.metrics import METRICS, Candidate, measure
from recsys_spark.lists.lister import Lister
from recsys_spark.lists.predictions import Forecast
from recsys_spark.lists.rules import Rules
from recsys_spark.models.classic import item_means
from recsys_spark.models.model import Model
from recsys_spark.models.registry import possible_methods
from recsys_spark.models.scorers import SameForAll

Figures = list[dict[str, Any]]


def candidate(model: Model, rules: Rules, method: str) -> Candidate:
    scorer = model.scorer(method)
    predicts = not model.data.facts.implicit and (scorer.rates or method == model.settings.recommend.method)
    return Candidate(Lister.of(model, scorer, rules), Forecast.of(model, scorer) if predicts else None)


def _baselines(model: Model, rules: Rules) -> dict[str, Candidate]:
    data = model.data
    most_rated = SameForAll("popular", data.catalog.counts)
    baselines = {"most_popular": Candidate(Lister.of(model, most_rated, rules, fallback=most_rated))}
    if not data.facts.implicit:
        baselines["item_mean"] = Candidate(item_means=np.append(item_means(data, 0), data.facts.mean))
        baselines["global_mean"] = Candidate(item_means=np.full(len(data.catalog) + 1, data.facts.mean))
    return baselines


def measured(model: Model, test: Channel, name: str, contender: Candidate) -> Figures:
    with model.stages(f"measuring {name}"):
        figures = [{"method": name, **row} for row in measure(model, test, contender)]
    if not figures[0]["test_ratings"]:
        raise InputError("No held-out rating is left that training has not seen. Give more ratings, or another split.")
    return figures


def compare(model: Model, rules: Rules, test: Channel) -> Figures:
    settings = model.settings
    methods = dict.fromkeys(settings.evaluate.methods or [settings.recommend.method, *possible_methods(model)])
    # The settings under `hybrid` are for the chosen method, or for those asked for by name.
    usual = model if settings.evaluate.methods else replace(model, settings=replace(settings, hybrid=Hybrid()))
    figures = []
    for name in methods:
        own = model if name == settings.recommend.method else usual
        figures += measured(own, test, name, candidate(own, rules, name))
    return figures + [
        row for name, base in _baselines(model, rules).items() for row in measured(model, test, name, base)
    ]


def as_rows(model: Model, figures: Figures) -> Rows:
    table = pa.Table.from_pylist(figures)
    schema = pa.schema([field.with_type(pa.float64()) if field.name in METRICS else field for field in table.schema])
    return Rows.held(model.data.engine, {name: table[name].combine_chunks() for name in schema.names}, schema)
