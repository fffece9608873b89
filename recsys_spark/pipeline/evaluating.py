"""The commands that hold ratings out: `evaluate` and `tune`."""

from collections.abc import Callable

import tomli_w
from pyspark.sql import DataFrame, SparkSession

from recsys_spark.blocks.base import Runtime
from recsys_spark.components.model import FittedModel, Training
from recsys_spark.config import loading, stored
from recsys_spark.config.loading import Choices
from recsys_spark.config.settings import Settings
from recsys_spark.data.items import ItemTable
from recsys_spark.evaluation import comparison, splits, tuning
from recsys_spark.evaluation.metrics import liked_from
from recsys_spark.evaluation.splits import Split
from recsys_spark.evaluation.verdict import verdict
from recsys_spark.lists.rules import Rules
from recsys_spark.pipeline.item_filter import rules_of
from recsys_spark.pipeline.job import Job, Product
from recsys_spark.pipeline.training import needs as needs_of_a_run
from recsys_spark.progress import Stages, log
from recsys_spark.publish.manifest import Findings
from recsys_spark.publish.publishing import Verdict


def evaluate(spark: SparkSession, choices: Choices, run_id: str | None) -> Verdict:
    def compare(split: Split, rules: Rules, training: Training) -> Product:
        model, findings = judge(split, rules, training, given)
        if model.settings.output.report:  # it shows sample lists and neighbours
            model = model.trained(needs_of_a_run, training)
        return Product(
            model, {"metrics": comparison.as_table(findings.metrics or [])}, findings, rules=rules, with_report=True
        )

    job = Job(spark, "evaluate", loading.resolve(choices), run_id)
    tables, given = _open_tables(job), job.inputs.table("lists")
    return _on_held_out(job, tables, compare)


def judge(split: Split, rules: Rules, training: Training, given: DataFrame | None) -> tuple[FittedModel, Findings]:
    """The API shares this."""
    if given is not None and split.name != "given":
        log.warning(
            "The given lists are judged on rows that we held out. If their makers saw those rows, the verdict is "
            "unfair: train both on the same rows, and give the later ones as the test ratings."
        )
    model, compared = comparison.compare(split.model, rules, split.test, training, given)
    settings = model.settings.recommend
    findings = Findings(
        split=split.name,
        liked_from=round(liked_from(model), 9),
        metrics=compared.rows(),
        baselines={str(metric): name for metric, name in compared.baselines.items()},
        verdict=verdict(compared, settings.method, settings.n),
    )
    return model, findings


def tune(spark: SparkSession, choices: Choices, run_id: str | None) -> Verdict:
    def search(split: Split, rules: Rules, training: Training) -> Product:
        best, trials = tuning.search(split, rules, lambda changes: loading.resolve(choices, changes), training)
        rows, config = [trial.as_row() for trial in trials], {"best.toml": _config_file(choices, best)}
        findings = Findings(split=split.name, best=best, metrics=rows)
        return Product(split.model, {"trials": comparison.as_table(rows)}, findings, config)

    job = Job(spark, "tune", loading.resolve(choices), run_id)
    return _on_held_out(job, _open_tables(job), search)


def _config_file(choices: Choices, best: Choices) -> str:
    kept, withheld = stored.for_config_file({k: v for k, v in choices.items() if not k.startswith(("paths.", "tune."))})
    if withheld:
        log.warning("best.toml leaves out %s, which may hold secrets. Give them again", ", ".join(withheld))
    notes = "".join(f"# Not stored, so give it again: {key!r}\n" for key in withheld)
    return notes + tomli_w.dumps(loading.nested(kept, best))


def _open_tables(job: Job) -> list[DataFrame | None]:
    return [job.inputs.table(name) for name in ("ratings", "test", "items")]


def _on_held_out(
    job: Job, tables: list[DataFrame | None], make: Callable[[Split, Rules, Training], Product]
) -> Verdict:
    ratings, test, items = tables
    rule_tables = job.inputs.rule_tables()

    def work(runtime: Runtime, training: Training) -> Product:
        split = split_and_warn(runtime, ratings, test, items, job.settings, job.stages)
        return make(split, rules_of(job.spark, split.model, rule_tables), training)

    return job.execute(work)


def split_and_warn(
    runtime: Runtime,
    ratings: DataFrame | None,
    test: DataFrame | None,
    items: DataFrame | None,
    settings: Settings,
    stages: Stages,
) -> Split:
    with stages("splitting the ratings"):
        split = splits.split(
            runtime, ratings, test, None if items is None else ItemTable.gather(items, settings), settings
        )
        if split.share_of_new_users() > 0.5:
            log.warning(
                "Most held-out users have no training rows, so they measure only the fallback. "
                "To compare the methods, see the light and heavy rows, or set evaluate.split = 'last'."
            )
    return split
