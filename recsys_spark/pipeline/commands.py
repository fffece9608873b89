"""The commands. Each takes the session, the user's choices of settings and a run id, and publishes one run."""

from collections.abc import Iterator
from contextlib import contextmanager

from pyspark.sql import SparkSession

from recsys_spark.config import loading
from recsys_spark.config.loading import Choices
from recsys_spark.lists import neighbors as similar
from recsys_spark.lists import predictions, recommendations
from recsys_spark.lists.extras import extra_table
from recsys_spark.lists.rules import Rules
from recsys_spark.models.model import Model
from recsys_spark.pipeline import training
from recsys_spark.pipeline.job import Job, Outcome
from recsys_spark.publish import store
from recsys_spark.publish.runs import find_model
from recsys_spark.storage import Folder


def run(spark: SparkSession, choices: Choices, run_id: str | None) -> Outcome:
    """Everything: train, predict, find neighbours and make lists."""
    with Job(spark, "run", loading.resolve(choices), run_id) as job:
        pairs, users, extra = job.inputs.table("pairs"), job.inputs.table("users"), job.settings.output.tables
        model, rules = _prepared(job)
        if "all_predictions" in extra:
            predictions.check_all_pairs(model)
        training.train(model)
        lists = recommendations.recommend(model, rules, users)
        tables = {
            "recommendations": lists.recommendations,
            "predictions": lists.predictions if pairs is None else predictions.predict(model, pairs),
            "item_neighbors": similar.neighbors(model, rules),
            "item_stats": store.item_stats(model),
        }
        tables |= {name: extra_table(model, rules, name) for name in extra}
        return job.publish(model, tables, with_model=True, notes={"lists": lists.figures}, report_rules=rules)


def train(spark: SparkSession, choices: Choices, run_id: str | None) -> Outcome:
    """Train, and publish the model only."""
    with Job(spark, "train", loading.resolve(choices), run_id) as job:
        model = training.train(_prepared(job)[0])
        return job.publish(model, {"item_stats": store.item_stats(model)}, with_model=True)


def predict(spark: SparkSession, choices: Choices, run_id: str | None) -> Outcome:
    """Score pairs with a saved model."""
    with _serving(spark, "predict", choices, run_id) as (job, stored):
        pairs = job.inputs.table("pairs")
        model = stored.load(job.engine(stored.rows), job.stages)
        return job.publish(model, {"predictions": predictions.predict(model, pairs)})


def recommend(spark: SparkSession, choices: Choices, run_id: str | None) -> Outcome:
    """Make lists from a saved model."""
    with _serving(spark, "recommend", choices, run_id) as (job, stored):
        users, rule_tables = job.inputs.table("users"), job.inputs.rule_tables()
        model = stored.load(job.engine(stored.rows), job.stages)
        lists = recommendations.recommend(model, Rules.of(model, rule_tables), users)
        return job.publish(model, {"recommendations": lists.recommendations}, notes={"lists": lists.figures})


def neighbors(spark: SparkSession, choices: Choices, run_id: str | None) -> Outcome:
    """Find similar items with a saved model."""
    with _serving(spark, "neighbors", choices, run_id) as (job, stored):
        rule_tables = job.inputs.rule_tables()
        model = stored.load(job.engine(stored.rows), job.stages)
        return job.publish(model, {"item_neighbors": similar.neighbors(model, Rules.of(model, rule_tables))})


def _prepared(job: Job) -> tuple[Model, Rules]:
    """The rules come before training, so that a bad one costs no time."""
    ratings, items, rule_tables = job.inputs.table("ratings"), job.inputs.table("items"), job.inputs.rule_tables()
    assert ratings is not None
    model = training.prepare(job.engine(), ratings, items, job.settings, job.stages)
    return model, Rules.of(model, rule_tables)


@contextmanager
def _serving(
    spark: SparkSession, command: str, choices: Choices, run_id: str | None
) -> Iterator[tuple[Job, training.StoredModel]]:
    location = str(loading.resolve(choices).paths.model)
    stored = training.StoredModel(spark, find_model(Folder.at(location, spark)), choices)
    with Job(spark, command, stored.settings, run_id) as job:
        job.inputs.keep_apart(stored.folder.uri, "model")
        yield job, stored
