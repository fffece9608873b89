"""`check`: what a run would make of the input, without training."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from operator import attrgetter

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from recsys_spark.blocks import planning
from recsys_spark.blocks.base import Blocks, Runtime
from recsys_spark.blocks.memory import MemoryNeed
from recsys_spark.components.features import Features
from recsys_spark.components.model import FittedModel, Training
from recsys_spark.config import loading
from recsys_spark.config.loading import Choices
from recsys_spark.config.settings import RULE_TABLES, Settings
from recsys_spark.data import requests
from recsys_spark.data.history import UserBlock
from recsys_spark.data.items import ItemTable
from recsys_spark.errors import InputError, explained
from recsys_spark.io.executors import executor_versions
from recsys_spark.io.names import label
from recsys_spark.io.session import stages_on
from recsys_spark.pipeline import training
from recsys_spark.pipeline.inputs import Inputs
from recsys_spark.pipeline.item_filter import rules_of
from recsys_spark.progress import Stages


@dataclass
class Checkup:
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
    settings, stages, checkup = loading.resolve(choices), stages_on(spark), Checkup()
    inputs = Inputs(spark, settings, stages, None)
    tables = _open_tables(inputs, checkup)
    if "items" in tables:
        items = tables.pop("items")
        with checkup.noting_problems():
            ItemTable.gather(items, settings)
            tables["items"] = items
    versions = {}
    with checkup.noting_problems(), stages("checking the executors"):
        versions = executor_versions(spark)
    if versions and "ratings" in tables:
        with (
            checkup.noting_problems(),
            closing(planning.runtime_for(spark, inputs.size, settings)) as runtime,
        ):
            need = MemoryNeed.of(inputs.size, settings, runtime, has_ratings="rating" in tables["ratings"].columns)
            checkup.lines += _about_plan(spark, runtime, need)
            with checkup.noting_problems():
                need.require_room(spark)
            if model := _prepare(runtime, tables, settings, stages, checkup):
                _profile(spark, model, tables, checkup)
    if versions:
        checkup.lines.append(("Executors", _pairs(versions, " ")))
    if checkup.problems:
        raise InputError(checkup.text())
    return checkup.text()


def _open_tables(inputs: Inputs, checkup: Checkup) -> dict[str, DataFrame]:
    tables = {}
    for name in ("ratings", "items", "pairs", "users", *RULE_TABLES):
        with checkup.noting_problems():
            if (frame := inputs.table(name)) is not None:
                tables[name], summary = frame, inputs.summaries[name]
                about = f"{_pairs(summary.columns, ' = ')}; {summary.rows:,} rows"
                checkup.lines.append((f"Columns of the {label(name)}", about))
    return tables


def _prepare(
    runtime: Runtime, tables: dict[str, DataFrame], settings: Settings, stages: Stages, checkup: Checkup
) -> FittedModel | None:
    """As a run would. Failing that, with less and less asked of the input, to find what lies behind a problem.

    Takes the items out of `tables` if the model is without them.
    """
    ratings, items = tables["ratings"], tables.get("items")
    tolerant = replace(settings, input=replace(settings.input, max_rejected=1.0))
    items_are_broken = items is None and settings.paths.items is not None
    if items_are_broken:  # a run would stop there, so what needs them is no further problem
        with checkup.noting_problems():
            return training.read(runtime, ratings, None, settings)
    else:
        with checkup.noting_problems():
            return training.prepare(runtime, ratings, items, settings, stages)
    if items is not None:
        with checkup.noting_problems():
            return training.prepare(runtime, ratings, items, tolerant, stages)
        del tables["items"]
    with checkup.noting_problems():
        return training.read(runtime, ratings, None, tolerant)
    return None


def _profile(spark: SparkSession, model: FittedModel, tables: dict[str, DataFrame], checkup: Checkup) -> None:
    checkup.lines += _about_ratings(model)
    if "items" in tables:
        with checkup.noting_problems():
            checkup.lines += _about_items(model)
    for name in (name for name in ("pairs", "users") if name in tables):
        with checkup.noting_problems():
            users, known = requests.count_known(
                _named_users(model, tables[name], name), model.users.map(requests.rater_ids)
            )
            checkup.lines.append((f"Overlap with the {name}", f"{known:,} of their {users:,} users have ratings"))
    _check_rules(spark, model, tables, checkup)


def _check_rules(spark: SparkSession, model: FittedModel, tables: dict[str, DataFrame], checkup: Checkup) -> None:
    settings = model.settings
    items_are_broken = settings.paths.items is not None and "items" not in tables
    if items_are_broken and (
        settings.rules.item_filter
        or settings.rules.category_column
        or settings.rules.match
        or settings.recommend.group_by
    ):
        return
    given = {name: tables[name] for name in (*RULE_TABLES, "users") if name in tables}
    paths_cleared = {name: None for name in RULE_TABLES if isinstance(getattr(settings.rules, name), str)}
    model = replace(model, settings=replace(settings, rules=replace(settings.rules, **paths_cleared)))  # type: ignore[arg-type]
    with checkup.noting_problems():
        allowed = np.count_nonzero(rules_of(spark, model, given).items.allowed)
        checkup.lines.append(("Rules", f"{allowed:,} items may be recommended"))
        return
    for name, frame in given.items():  # the first to fail has hidden the others
        with checkup.noting_problems():
            rules_of(spark, model, {name: frame})


def _pairs(values: dict[str, str], between: str) -> str:
    return ", ".join(f"{name}{between}{value}" for name, value in values.items())


def _about_ratings(model: FittedModel) -> list[tuple[str, str]]:
    data = model.data
    stats, account, counts = data.stats, data.account, np.sort(data.catalog.counts[data.catalog.counts > 0])
    assert account is not None
    longest, single = zip(*model.users.map(_activity).collect(), strict=True)
    top_share = counts[-max(1, len(counts) // 100) :].sum() / stats.ratings
    return [
        (
            "Rows",
            "{read:,} read, {used:,} used, {duplicates:,} duplicates, {rejected:,} rejected".format(**account.counts()),
        ),
        *(("  rejected", f"{count:,} × {reason}") for reason, count in account.reasons.items()),
        (
            "Ids",
            f"{stats.users:,} users ({stats.user_kind.name}), {len(counts):,} rated items ({stats.item_kind.name})",
        ),
        (
            "Feedback",
            "implicit" if stats.implicit else f"explicit, scale {stats.low:g} to {stats.high:g}, mean {stats.mean:.3g}",
        ),
        *(("  event", str(kind)) for kind in account.kinds),
        *[("Guests", f"{account.guests:,} rows")] * model.settings.events.guests,
        ("Times", "yes" if stats.timed else "none; positions give the order" if stats.positioned else "none"),
        (
            "Skew of items",
            f"the most rated has {counts[-1]:,} ratings; the top 1% have {top_share:.0%}; "
            f"{np.mean(counts == 1):.0%} have one",
        ),
        (
            "Skew of users",
            f"the most active has {max(longest):,} ratings; {sum(single) / stats.users:.0%} have one",
        ),
    ]


def _about_items(model: FittedModel) -> list[tuple[str, str]]:
    catalog, content = model.data.catalog, model.trained(lambda _: [Features], Training(Stages(quiet=True)))[Features]
    rated = catalog.counts > 0
    overlap = (
        f"{(rated & ~catalog.unlisted).sum():,} of {rated.sum():,} rated items are listed; "
        f"{(~rated).sum():,} listed items have no ratings"
    )
    return [
        ("Overlap with the items", overlap),
        ("Content", f"{content.features:,} features from {_pairs(content.columns, ' as ') or 'no columns'}"),
    ]


def _about_plan(spark: SparkSession, runtime: Runtime, need: MemoryNeed) -> list[tuple[str, str]]:
    for_tasks = f", {need.task / 2**30:.1f} GiB for each task" * bool(need.tasks)
    return [
        ("Plan", f"{runtime.blocks} block(s), in {'the driver' if runtime.name == 'memory' else 'Spark'}"),
        ("Python memory, roughly", f"{need.driver / 2**30:.1f} GiB for the driver{for_tasks}"),
        ("Spark settings", need.as_spark_settings(spark)),
    ]


def _activity(block: UserBlock) -> tuple[int, int]:
    """The most ratings that a user has, and how many users have one."""
    return int(block.history.counts.max(initial=0)), int(np.count_nonzero(block.history.counts == 1))


def _named_users(model: FittedModel, table: DataFrame, name: str) -> Blocks[pa.Array]:
    if name == "users":
        return requests.route_users(model.data, model.users.runtime, table, name).blocks
    return requests.route_pairs(model.data, model.users.runtime, table, name).blocks.map(attrgetter("users.ids"))
