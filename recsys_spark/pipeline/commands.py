"""The commands. Each takes the session, the user's choices of settings and a run id, and publishes one run."""

from collections.abc import Iterator
from contextlib import contextmanager

from pyspark.sql import SparkSession

from recsys_spark.config import loading
from recsys_spark.config.loading import Choices
from recsys_spark.lists import neighbors as similar
from recsys_spark.lists import predictions, recommendations
from recsys_spark.models.model import Model
from recsys_spark.pipeline import training
from recsys_spark.pipeline.job import Job, Outcome
from recsys_spark.publish import store
from recsys_spark.publish.runs import find_model
from recsys_spark.storage import Folder


def run(spark: SparkSession, choices: Choices, run_id: str | None) -> Outcome:
    """Everything: train, predict, find neighbours and make lists."""
    with Job(spark, "run", loading.resolve(choices), run_id) as job:
        pairs, users = job.table("pairs"), job.table("users")
        model = _trained(job)
        lists = recommendations.recommend(model, users)
        tables = {
            "recommendations": lists.recommendations,
            "predictions": lists.predictions if pairs is None else predictions.predict(model, pairs),
            "item_neighbors": similar.neighbors(model),
            "item_stats": store.item_stats(model),
        }
        return job.publish(model, tables, with_model=True)


def train(spark: SparkSession, choices: Choices, run_id: str | None) -> Outcome:
    """Train, and publish the model only."""
    with Job(spark, "train", loading.resolve(choices), run_id) as job:
        model = _trained(job)
        return job.publish(model, {"item_stats": store.item_stats(model)}, with_model=True)


def predict(spark: SparkSession, choices: Choices, run_id: str | None) -> Outcome:
    """Score pairs with a saved model."""
    with _serving(spark, "predict", choices, run_id) as (job, stored):
        pairs = job.table("pairs")
        model = stored.load(job.engine(stored.rows), job.stages)
        return job.publish(model, {"predictions": predictions.predict(model, pairs)})


def recommend(spark: SparkSession, choices: Choices, run_id: str | None) -> Outcome:
    """Make lists from a saved model."""
    with _serving(spark, "recommend", choices, run_id) as (job, stored):
        users = job.table("users")
        model = stored.load(job.engine(stored.rows), job.stages)
        return job.publish(model, {"recommendations": recommendations.recommend(model, users).recommendations})


def neighbors(spark: SparkSession, choices: Choices, run_id: str | None) -> Outcome:
    """Find similar items with a saved model."""
    with _serving(spark, "neighbors", choices, run_id) as (job, stored):
        model = stored.load(job.engine(stored.rows), job.stages)
        return job.publish(model, {"item_neighbors": similar.neighbors(model)})


def _trained(job: Job) -> Model:
    ratings, items = job.table("ratings"), job.table("items")
    assert ratings is not None
    return training.train(training.prepare(job.engine(), ratings, items, job.settings, job.stages))


@contextmanager
def _serving(
    spark: SparkSession, command: str, choices: Choices, run_id: str | None
) -> Iterator[tuple[Job, training.StoredModel]]:
    location = str(loading.resolve(choices).paths.model)
    stored = training.StoredModel(spark, find_model(Folder.at(location, spark)), choices)
    with Job(spark, command, stored.settings, run_id) as job:
        job.keep_apart(stored.folder.uri, "model")
        yield job, stored
