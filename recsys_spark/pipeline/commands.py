"""The commands. Each takes the session, the user's choices of settings and a run id, and publishes one run."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from pyspark.sql import DataFrame, SparkSession

from recsys_spark.config import loading
from recsys_spark.config.loading import Choices
from recsys_spark.engine.base import Engine
from recsys_spark.errors import InputError
from recsys_spark.evaluation import comparison, splits
from recsys_spark.ingest.items import ItemTable
from recsys_spark.lists import neighbors as similar
from recsys_spark.lists import predictions, recommendations
from recsys_spark.lists.extras import extra_table
from recsys_spark.lists.figures import ListFigures, figures_of_pairs
from recsys_spark.lists.rules import Rules
from recsys_spark.models.fold_in import fold_in
from recsys_spark.models.model import Model
from recsys_spark.models.registry import untrained
from recsys_spark.pipeline import training
from recsys_spark.pipeline.job import Job, Product
from recsys_spark.progress import log
from recsys_spark.publish import gates, store
from recsys_spark.publish.manifest import Findings, HeldOutFigures
from recsys_spark.publish.pointer import find_model, latest_run
from recsys_spark.publish.publishing import Verdict
from recsys_spark.redaction import without_credentials
from recsys_spark.storage import Folder


def run(spark: SparkSession, choices: Choices, run_id: str | None) -> Verdict:
    job = Job(spark, "run", loading.resolve(choices), run_id)
    pairs, users = job.inputs.table("pairs"), job.inputs.table("users")

    def serve(model: Model, rules: Rules) -> Product:
        extra = job.settings.output.tables
        if "all_predictions" in extra:
            predictions.check_all_pairs(model)
        lists = recommendations.recommend(training.train(model), rules, users)
        predicted = lists.predictions if pairs is None else predictions.predict(model, pairs)
        pair_figures = None if pairs is None else figures_of_pairs(predicted)
        tables = {
            "recommendations": lists.recommendations,
            "predictions": predicted,
            "item_neighbors": similar.neighbors(model, rules),
            "item_stats": store.item_stats(model),
        }
        tables |= {name: extra_table(model, rules, name) for name in extra}
        return Product(
            model,
            tables,
            Findings(lists=ListFigures(**lists.figures), pairs=pair_figures),
            with_model=True,
            report_rules=rules,
        )

    return _from_ratings(job, serve)


def train(spark: SparkSession, choices: Choices, run_id: str | None) -> Verdict:
    job = Job(spark, "train", loading.resolve(choices), run_id)
    return _from_ratings(
        job, lambda model, _: Product(training.train(model), {"item_stats": store.item_stats(model)}, with_model=True)
    )


def predict(spark: SparkSession, choices: Choices, run_id: str | None) -> Verdict:
    job, stored = _with_model(spark, "predict", choices, run_id)
    pairs = job.inputs.table("pairs")

    def work(engine: Engine) -> Product:
        model = stored.load(engine, job.stages)
        predicted = predictions.predict(model, pairs)
        return Product(model, {"predictions": predicted}, Findings(pairs=figures_of_pairs(predicted)))

    return job.execute(work)


def recommend(spark: SparkSession, choices: Choices, run_id: str | None) -> Verdict:
    job, stored = _with_model(spark, "recommend", choices, run_id)
    ratings, users, rule_tables = job.inputs.table("ratings"), job.inputs.table("users"), job.inputs.rule_tables()

    def work(engine: Engine) -> Product:
        model = stored.load(engine, job.stages)
        model = model if ratings is None else fold_in(model, ratings)
        lists = recommendations.recommend(model, Rules.of(model, rule_tables), users)
        return Product(model, {"recommendations": lists.recommendations}, Findings(lists=ListFigures(**lists.figures)))

    return job.execute(work)


def neighbors(spark: SparkSession, choices: Choices, run_id: str | None) -> Verdict:
    job, stored = _with_model(spark, "neighbors", choices, run_id)
    rule_tables = job.inputs.rule_tables()

    def work(engine: Engine) -> Product:
        model = stored.load(engine, job.stages)
        return Product(model, {"item_neighbors": similar.neighbors(model, Rules.of(model, rule_tables))})

    return job.execute(work)


def _from_ratings(job: Job, make: Callable[[Model, Rules], Product]) -> Verdict:
    ratings, items, rule_tables = job.inputs.table("ratings"), job.inputs.table("items"), job.inputs.rule_tables()
    assert ratings is not None
    earlier = _warm_start(job)

    def work(engine: Engine) -> Product:
        model = training.prepare(engine, ratings, items, job.settings, job.stages)
        rules = Rules.of(model, rule_tables)  # before training, so that a bad rule costs no time
        if earlier:
            model.start_from(*earlier.item_parts())
        held_out = _held_out_figures(model, ratings, items) if gates.needs_held_out(job.settings.gates) else None
        product = make(model, rules)
        warm_start = without_credentials(earlier.folder.uri) if earlier else None
        return replace(product, findings=replace(product.findings, held_out=held_out, warm_start=warm_start))

    return job.execute(work, warm_from=earlier.fingerprint if earlier else "")


def _warm_start(job: Job) -> training.StoredModel | None:
    if (location := job.settings.paths.warm_start) is None:
        return None
    place = Folder.at(location, job.spark)
    if place.uri == job.output.uri and not latest_run(place):
        log.info("The output has no run yet, so this one starts cold")
        return None
    return training.StoredModel(job.spark, find_model(place), {})


def _held_out_figures(model: Model, ratings: DataFrame, items: DataFrame | None) -> HeldOutFigures:
    """From a second model, which starts cold and never sees the held-out rows."""
    settings = model.settings
    if model.data.facts.implicit and (settings.gates.max_rmse or settings.gates.max_rmse_rise is not None):
        raise InputError("The RMSE gates need ratings, and these are clicks or counts. Use gates.min_ndcg.")
    with model.stages("measuring on held-out ratings"):
        listed = None if items is None else ItemTable.gather(items, settings)
        split = splits.split(model.data.engine, ratings, None, listed, settings)
        trial, method = untrained(split.train, settings, model.stages), settings.recommend.method
        unruled = Rules(np.ones(len(trial.data.catalog), bool))
        figures = comparison.measured(trial, split.test, method, comparison.candidate(trial, unruled, method))[0]
    return HeldOutFigures(split.name, figures["rmse"], figures["ndcg"])


def _with_model(
    spark: SparkSession, command: str, choices: Choices, run_id: str | None
) -> tuple[Job, training.StoredModel]:
    stored = training.StoredModel(spark, find_model(Folder.at(choices["paths.model"], spark)), choices)
    job = Job(spark, command, stored.settings, run_id)
    job.inputs.keep_apart(stored.folder.uri, "model")
    job.inputs.facts["model"] = {"rows": 0, "content": stored.fingerprint}
    job.inputs.size = stored.size
    return job, stored
