"""`check`: what a run would make of the input, without training."""

from collections.abc import Iterator
from contextlib import closing

import numpy as np
from pyspark.sql import SparkSession

from recsys_spark.config import loading
from recsys_spark.config.loading import Choices
from recsys_spark.engine import planning
from recsys_spark.engine.base import Letter, report
from recsys_spark.engine.cells import Cell
from recsys_spark.engine.executors import executor_versions
from recsys_spark.ingest import requests
from recsys_spark.lists.rules import Rules
from recsys_spark.models.model import Model
from recsys_spark.pipeline import training
from recsys_spark.pipeline.inputs import Inputs
from recsys_spark.progress import Stages


def check(spark: SparkSession, choices: Choices) -> str:
    settings, stages = loading.resolve(choices), Stages(spark)
    inputs = Inputs(spark, settings, stages, None)
    ratings, items, rule_tables = inputs.table("ratings"), inputs.table("items"), inputs.rule_tables()
    asking = {name: frame for name in ("pairs", "users") if (frame := inputs.table(name)) is not None}
    assert ratings is not None
    with stages("checking the executors"):
        versions = executor_versions(spark, planning.cluster_cores(spark))
    with closing(planning.start_engine(spark, inputs.size, settings, probed=True)) as engine:
        model = training.prepare(engine, ratings, items, settings, stages)
        lines = [(f"Columns of the {name}", _pairs(facts["columns"], " = ")) for name, facts in inputs.facts.items()]
        lines += _about_ratings(model)
        if items is not None:
            lines += _about_items(model)
        for name, frame in asking.items():
            users, known = requests.known_users(model.data, requests.route(model.data, frame, name).pieces)
            lines.append((f"Overlap with the {name}", f"{known:,} of their {users:,} users have ratings"))
        lines.append(("Rules", f"{np.count_nonzero(Rules.of(model, rule_tables).allowed):,} items may be recommended"))
        lines += [*_about_plan(model), ("Executors", _pairs(versions, " "))]
    return "\n".join([*(f"{heading + ':':<26}{text}" for heading, text in lines), "No problem found."])


def _pairs(values: dict[str, str], between: str) -> str:
    return ", ".join(f"{name}{between}{value}" for name, value in values.items())


def _about_ratings(model: Model) -> list[tuple[str, str]]:
    data = model.data
    facts, intake, counts = data.facts, data.intake, np.sort(data.catalog.counts[data.catalog.counts > 0])
    assert intake is not None
    blocks = list(data.engine.run(_block_sizes, history=data.history).reports())
    top_share = counts[-max(1, len(counts) // 100) :].sum() / facts.ratings
    return [
        (
            "Rows",
            "{read:,} read, {used:,} used, {duplicates:,} duplicates, {rejected:,} rejected".format(**intake.counts()),
        ),
        *(("  rejected", f"{count:,} × {reason}") for reason, count in intake.reasons.items()),
        (
            "Ids",
            f"{facts.users:,} users ({facts.user_kind.name}), {len(counts):,} rated items ({facts.item_kind.name})",
        ),
        (
            "Feedback",
            "implicit" if facts.implicit else f"explicit, scale {facts.low:g} to {facts.high:g}, mean {facts.mean:.3g}",
        ),
        ("Times", "yes" if facts.timed else "none"),
        (
            "Skew of items",
            f"the most rated has {counts[-1]:,} ratings; the top 1% have {top_share:.0%}; "
            f"{np.mean(counts == 1):.0%} have one",
        ),
        (
            "Skew of users",
            f"the most active has {max(b['longest'] for b in blocks):,} ratings; "
            f"{sum(b['single'] for b in blocks) / facts.users:.0%} have one",
        ),
    ]


def _about_items(model: Model) -> list[tuple[str, str]]:
    catalog, content = model.data.catalog, model.part("features").facts
    rated = catalog.counts > 0
    overlap = (
        f"{catalog.listed_and_rated:,} of {rated.sum():,} rated items are listed; "
        f"{(~rated).sum():,} listed items have no ratings"
    )
    return [
        ("Overlap with the items", overlap),
        ("Content", f"{content['features']:,} features from {_pairs(content['columns'], ' as ') or 'no columns'}"),
    ]


def _about_plan(model: Model) -> list[tuple[str, str]]:
    data = model.data
    task, driver = planning.memory_needed(
        data.facts.ratings, data.facts.users, len(data.catalog), model.settings.model.rank, data.engine.blocks
    )
    return [
        ("Plan", f"{data.engine.blocks} block(s) a side, exchange by {data.engine.name}"),
        ("Python memory, roughly", f"{task / 2**30:.1f} GiB for each task, {driver / 2**30:.1f} GiB for the driver"),
    ]


def _block_sizes(block: int, history: Cell) -> Iterator[Letter]:
    counts = np.diff(history["ratings"].indptr)
    yield report(longest=counts.max(initial=0), single=np.count_nonzero(counts == 1))
