"""The commands that hold ratings out: `evaluate` and `tune`."""

import tomli_w
from pyspark.sql import SparkSession

from recsys_spark.config import loading
from recsys_spark.config.loading import Choices
from recsys_spark.evaluation import comparison, splits, tuning
from recsys_spark.evaluation.metrics import liked_from
from recsys_spark.ingest.items import ItemTable
from recsys_spark.lists.rules import Rules
from recsys_spark.models.model import Model
from recsys_spark.models.registry import untrained
from recsys_spark.pipeline.job import Job, Outcome
from recsys_spark.redaction import redact


def evaluate(spark: SparkSession, choices: Choices, run_id: str | None) -> Outcome:
    """Compare the methods on held-out ratings."""
    with Job(spark, "evaluate", loading.resolve(choices), run_id) as job:
        model, rules, split = _held_out(job)
        figures = comparison.compare(model, rules, split.test)
        notes = {"split": split.name, "liked_from": round(liked_from(model), 9), "metrics": figures}
        return job.publish(model, {"metrics": comparison.as_rows(model, figures)}, notes=notes, report_rules=rules)


def tune(spark: SparkSession, choices: Choices, run_id: str | None) -> Outcome:
    """Search settings on held-out ratings, and write the best as a config file."""
    with Job(spark, "tune", loading.resolve(choices), run_id) as job:
        model, rules, split = _held_out(job)
        best, trials = tuning.search(model, rules, split.test, lambda changes: loading.resolve(choices, changes))
        kept = {key: value for key, value in choices.items() if not key.startswith(("paths.", "tune."))}
        config = tomli_w.dumps(loading.nested(redact(kept), best))
        notes = {"split": split.name, "best": best, "metrics": trials}
        return job.publish(
            model, {"trials": comparison.as_rows(model, trials)}, notes=notes, files={"best.toml": config}
        )


def _held_out(job: Job) -> tuple[Model, Rules, splits.Split]:
    ratings, test, items = job.inputs.table("ratings"), job.inputs.table("test"), job.inputs.table("items")
    rule_tables, engine = job.inputs.rule_tables(), job.engine()
    with job.stages("splitting the ratings"):
        split = splits.split(
            engine, ratings, test, None if items is None else ItemTable.gather(items, job.settings), job.settings
        )
    model = untrained(split.train, job.settings, job.stages)
    return model, Rules.of(model, rule_tables), split
