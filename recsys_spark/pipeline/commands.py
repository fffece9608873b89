"""The commands. Each takes the session, the user's choices of settings and a run id, and publishes one run."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from recsys_spark.blocks.base import Runtime
from recsys_spark.blocks.table import Table
from recsys_spark.components.fold_in import fold_in
from recsys_spark.components.model import FittedModel, Training
from recsys_spark.config import loading
from recsys_spark.config.loading import Choices
from recsys_spark.data.items import ItemTable
from recsys_spark.errors import InputError
from recsys_spark.evaluation import comparison, splits
from recsys_spark.io.storage import Folder
from recsys_spark.lists import neighbors as nearest
from recsys_spark.lists import predictions, recommendations
from recsys_spark.lists.extras import extra_named
from recsys_spark.lists.figures import NeighborFigures
from recsys_spark.lists.rules import Rules
from recsys_spark.pipeline import training as train_steps
from recsys_spark.pipeline.item_filter import rules_of
from recsys_spark.pipeline.job import Job, Product
from recsys_spark.pipeline.saved_model import SavedModel
from recsys_spark.progress import Stages, log
from recsys_spark.publish import gates
from recsys_spark.publish.manifest import Findings, HeldOutFigures
from recsys_spark.publish.pointer import latest_run
from recsys_spark.publish.publishing import Verdict
from recsys_spark.ranking.reusing import with_earlier_choices
from recsys_spark.redaction import without_credentials
from recsys_spark.store.exporting import item_stats


def run(spark: SparkSession, choices: Choices, run_id: str | None) -> Verdict:
    job = Job(spark, "run", loading.resolve(choices), run_id)
    tables_in = job.inputs.table("ratings"), job.inputs.table("items")
    pairs, users, stages = job.inputs.table("pairs"), job.inputs.table("users"), job.stages

    def serve(model: FittedModel, rules: Rules, training: Training) -> Product:
        extras = {name: extra_named(name) for name in job.settings.output.tables}
        rules.require_segments()
        for extra in extras.values():
            extra.check(model, rules)
        for needs in (train_steps.needs, *(extra.needs for extra in extras.values())):
            model = model.trained(needs, training)
        with stages("making lists"):
            lists, list_figures = recommendations.recommend(model, rules, users).counted()
        tables: dict[str, Table[Any]] = {"recommendations": lists.recommendations, "predictions": lists.predictions}
        pair_figures = None
        if pairs is not None:
            with stages("predicting"):
                tables["predictions"], pair_figures = predictions.counted(predictions.predict(model, pairs))
        tables["item_neighbors"], neighbor_figures = _neighbors(model, rules, stages)
        tables["item_stats"] = item_stats(model.data)
        for name, extra in extras.items():
            with stages(f"making {name}"):
                tables[name] = extra.make(model, rules).counted()
        findings = Findings(lists=list_figures, pairs=pair_figures, neighbors=neighbor_figures)
        return Product(model, tables, findings, rules=rules, exposure=lists.exposure, with_model=True, with_report=True)

    return _from_ratings(job, *tables_in, serve, users)


def train(spark: SparkSession, choices: Choices, run_id: str | None) -> Verdict:
    def only_train(model: FittedModel, rules: Rules, training: Training) -> Product:
        model = model.trained(train_steps.needs, training)
        return Product(model, {"item_stats": item_stats(model.data)}, rules=rules, with_model=True)

    job = Job(spark, "train", loading.resolve(choices), run_id)
    return _from_ratings(job, job.inputs.table("ratings"), job.inputs.table("items"), only_train)


def predict(spark: SparkSession, choices: Choices, run_id: str | None) -> Verdict:
    job, saved = _with_model(spark, "predict", choices, run_id)
    pairs = job.inputs.table("pairs")

    def work(runtime: Runtime, training: Training) -> Product:
        model = saved.load(runtime, job.stages).trained(predictions.needs, training)
        with job.stages("predicting"):
            table, figures = predictions.counted(predictions.predict(model, pairs))
        return Product(model, {"predictions": table}, Findings(pairs=figures))

    return job.execute(work)


def recommend(spark: SparkSession, choices: Choices, run_id: str | None) -> Verdict:
    job, saved = _with_model(spark, "recommend", choices, run_id)
    ratings, items, users = map(job.inputs.table, ("ratings", "items", "users"))
    rule_tables = job.inputs.rule_tables(users)

    def work(runtime: Runtime, training: Training) -> Product:
        # What the model lacks is trained first, on the history that the catalogue's counts describe.
        model = saved.load(runtime, job.stages).trained(recommendations.needs, training)
        model = train_steps.with_items(model, items, training).trained(recommendations.needs, training)
        if ratings is not None:
            with job.stages("folding in the new ratings"):
                model = fold_in(model, ratings).trained(recommendations.needs, training)
        with job.stages("making lists"):
            lists, figures = recommendations.recommend(model, rules_of(spark, model, rule_tables), users).counted()
        return Product(
            model, {"recommendations": lists.recommendations}, Findings(lists=figures), exposure=lists.exposure
        )

    return job.execute(work)


def neighbors(spark: SparkSession, choices: Choices, run_id: str | None) -> Verdict:
    job, saved = _with_model(spark, "neighbors", choices, run_id)
    items, rule_tables = job.inputs.table("items"), job.inputs.rule_tables()

    def work(runtime: Runtime, training: Training) -> Product:
        model = train_steps.with_items(saved.load(runtime, job.stages), items, training).trained(
            nearest.needs, training
        )
        table, figures = _neighbors(model, rules_of(spark, model, rule_tables), job.stages)
        return Product(model, {"item_neighbors": table}, Findings(neighbors=figures))

    return job.execute(work)


def _neighbors(model: FittedModel, rules: Rules, stages: Stages) -> tuple[Table[Any], NeighborFigures]:
    with stages("finding neighbours"):
        table, figures = nearest.neighbors(model, rules.items)
        return table.counted(), figures


def _from_ratings(
    job: Job,
    ratings: DataFrame | None,
    items: DataFrame | None,
    make: Callable[[FittedModel, Rules, Training], Product],
    users: DataFrame | None = None,
) -> Verdict:
    rule_tables, earlier = job.inputs.rule_tables(users), _earlier_model(job)

    def work(runtime: Runtime, training: Training) -> Product:
        model = train_steps.prepare(runtime, ratings, items, job.settings, job.stages)
        rules = rules_of(job.spark, model, rule_tables)  # before training, so that a bad rule costs no time
        held_out = _held_out_figures(job, model, ratings, items) if gates.needs_held_out(job.settings.gates) else None
        if earlier:
            with job.stages("opening the earlier model"):
                training = replace(training, warm_start=earlier.as_start_of(model))
        product = make(with_earlier_choices(model, training), rules, training)
        warm_start = without_credentials(earlier.folder.uri) if earlier else None
        return replace(product, findings=replace(product.findings, held_out=held_out, warm_start=warm_start))

    return job.execute(work, warm_from=earlier.fingerprint if earlier else "")


def _earlier_model(job: Job) -> SavedModel | None:
    if (location := job.settings.paths.warm_start) is None:
        return None
    if Folder.at(location, job.spark).uri == job.output.uri and not latest_run(job.output):
        log.info("The output has no run yet, so this one starts cold")
        return None
    return SavedModel(job.spark, location, {})


def _held_out_figures(
    job: Job, model: FittedModel, ratings: DataFrame | None, items: DataFrame | None
) -> HeldOutFigures:
    """From a second model, which starts cold and never sees the held-out rows."""
    settings = job.settings
    if model.data.stats.implicit and (settings.gates.max_rmse or settings.gates.max_rmse_rise is not None):
        raise InputError("The RMSE gates need ratings, and these are clicks or counts. Use gates.min_ndcg.")
    with job.stages("measuring on held-out ratings"):
        listed = None if items is None else ItemTable.gather(items, settings)
        split = splits.split(model.users.runtime, ratings, None, listed, settings)
        method = settings.recommend.method
        _, measured = comparison.measure_method(
            split.model, Rules.none(split.model), split.test, method, Training(job.stages)
        )
    figures = measured.figures[0]
    log.info("Held out: RMSE %s, nDCG %s", figures.rmse, figures.ndcg)
    return HeldOutFigures(split.name, figures.rmse, figures.ndcg)


def _with_model(spark: SparkSession, command: str, choices: Choices, run_id: str | None) -> tuple[Job, SavedModel]:
    saved = SavedModel(spark, choices["paths.model"], choices)
    job = Job(spark, command, saved.settings, run_id)
    job.inputs.add_model(saved.folder.uri, saved.fingerprint, saved.size)
    return job, saved
