"""`check`: what a run would make of the input, without training."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace

import numpy as np
from pyspark.sql import DataFrame, SparkSession

from recsys_spark.config import loading
from recsys_spark.config.loading import Choices
from recsys_spark.config.settings import Settings
from recsys_spark.engine import planning
from recsys_spark.engine.base import Engine, Letter, report
from recsys_spark.engine.cells import Cell
from recsys_spark.engine.executors import executor_versions
from recsys_spark.errors import InputError, explained
from recsys_spark.ingest import requests
from recsys_spark.ingest.dataset import ingest
from recsys_spark.ingest.items import ItemTable
from recsys_spark.ingest.names import label
from recsys_spark.lists import rules
from recsys_spark.lists.rules import Rules
from recsys_spark.models.model import Model
from recsys_spark.models.registry import untrained
from recsys_spark.pipeline import training
from recsys_spark.pipeline.inputs import Inputs
from recsys_spark.progress import Stages


@dataclass
class Findings:
    """The profile so far, and every problem that was met on the way."""

    lines: list[tuple[str, str]] = field(default_factory=list)
    problems: dict[str, str] = field(default_factory=dict)  # by first line, since a second attempt may repeat one

    @contextmanager
    def noting_problems(self) -> Iterator[None]:
        try:
            with explained():
                yield
        except InputError as error:
            self.problems.setdefault(str(error).partition("\n")[0], str(error))

    def text(self) -> str:
        profile = [f"{heading + ':':<25} {text}" for heading, text in self.lines]
        if not self.problems:
            return "\n".join([*profile, "No problem found."])
        numbered = [f"{number}. {problem}" for number, problem in enumerate(self.problems.values(), 1)]
        return "\n".join([f"The check found {len(numbered)} problem(s).", *profile, "Problems:", *numbered])


def check(spark: SparkSession, choices: Choices) -> str:
    """The profile of the input. If there are problems, an InputError has the profile and all of them."""
    settings, stages, findings = loading.resolve(choices), Stages(spark), Findings()
    inputs = Inputs(spark, settings, stages, None)
    tables = _open_tables(inputs, findings)
    if "items" in tables:
        items = tables.pop("items")
        with findings.noting_problems():
            ItemTable.gather(items, settings)
            tables["items"] = items
    versions = {}
    with findings.noting_problems(), stages("checking the executors"):
        versions = executor_versions(spark, planning.cluster_cores(spark))
    if versions and "ratings" in tables:
        with (
            findings.noting_problems(),
            closing(planning.start_engine(spark, inputs.size, settings, probed=True)) as engine,
        ):
            if model := _prepare(engine, tables, settings, stages, findings):
                _profile(model, tables, findings)
    if versions:
        findings.lines.append(("Executors", _pairs(versions, " ")))
    if findings.problems:
        raise InputError(findings.text())
    return findings.text()


def _open_tables(inputs: Inputs, findings: Findings) -> dict[str, DataFrame]:
    tables = {}
    for name in ("ratings", "items", "pairs", "users", *rules.TABLES):
        with findings.noting_problems():
            if (frame := inputs.table(name)) is not None:
                tables[name], facts = frame, inputs.facts[name]
                about = f"{_pairs(facts['columns'], ' = ')}; {facts['rows']:,} rows"
                findings.lines.append((f"Columns of the {label(name)}", about))
    return tables


def _prepare(
    engine: Engine, tables: dict[str, DataFrame], settings: Settings, stages: Stages, findings: Findings
) -> Model | None:
    """As a run would. Failing that, with less and less asked of the input, to find what lies behind a problem.

    Takes the items out of `tables` if the model is without them.
    """
    ratings, items = tables["ratings"], tables.get("items")
    tolerant = replace(settings, input=replace(settings.input, max_rejected=1.0))
    items_are_broken = items is None and settings.paths.items is not None
    if items_are_broken:  # a run would stop there, so what needs them is no further problem
        with findings.noting_problems():
            return untrained(ingest(engine, ratings, None, settings), settings, stages)
    else:
        with findings.noting_problems():
            return training.prepare(engine, ratings, items, settings, stages)
    if items is not None:
        with findings.noting_problems():
            return training.prepare(engine, ratings, items, tolerant, stages)
        del tables["items"]
    with findings.noting_problems():
        return untrained(ingest(engine, ratings, None, tolerant), tolerant, stages)
    return None


def _profile(model: Model, tables: dict[str, DataFrame], findings: Findings) -> None:
    findings.lines += _about_ratings(model)
    if "items" in tables:
        with findings.noting_problems():
            findings.lines += _about_items(model)
    for name in (name for name in ("pairs", "users") if name in tables):
        with findings.noting_problems():
            users, known = requests.known_users(model.data, requests.route(model.data, tables[name], name).pieces)
            findings.lines.append((f"Overlap with the {name}", f"{known:,} of their {users:,} users have ratings"))
    _check_rules(model, tables, findings)
    findings.lines += _about_plan(model)


def _check_rules(model: Model, tables: dict[str, DataFrame], findings: Findings) -> None:
    settings = model.settings
    items_are_broken = settings.paths.items is not None and "items" not in tables
    if items_are_broken and (settings.rules.item_filter or settings.rules.category_column):
        return
    given = {name: tables[name] for name in rules.TABLES if name in tables}
    paths_cleared = {name: None for name in rules.TABLES if isinstance(getattr(settings.rules, name), str)}
    model = replace(model, settings=replace(settings, rules=replace(settings.rules, **paths_cleared)))  # type: ignore[arg-type]
    with findings.noting_problems():
        allowed = np.count_nonzero(Rules.of(model, given).allowed)
        findings.lines.append(("Rules", f"{allowed:,} items may be recommended"))
        return
    for name, frame in given.items():  # the first to fail has hidden the others
        with findings.noting_problems():
            Rules.of(model, {name: frame})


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
