"""`promote`: point readers at a whole run, to roll back or to accept one that failed a gate."""

from contextlib import suppress

from pyspark.sql import SparkSession

from recsys_spark.config import loading
from recsys_spark.config.loading import Choices
from recsys_spark.errors import InputError
from recsys_spark.io.storage import Folder
from recsys_spark.publish import pointer, publishing, views
from recsys_spark.publish.publishing import Verdict
from recsys_spark.publish.runs import Run


def promote(spark: SparkSession, choices: Choices, run_id: str | None) -> Verdict:
    if not run_id:
        raise InputError("`promote` needs --run-id: the run that latest.json is to name.")
    settings = loading.resolve(choices)
    run = publishing.run_to_promote(Folder.at(str(settings.paths.output), spark), run_id)
    prefix = _view_prefix_in_use(run) if settings.publish.views is None else settings.publish.views
    if prefix is not None:
        views.check(spark, prefix)
    publishing.promote(run)
    if prefix is not None:
        views.follow(spark, prefix, run)
    return Verdict(run, is_latest=True)


def _view_prefix_in_use(run: Run) -> str | None:
    with suppress(InputError):  # the pointer may be what is being mended
        run = pointer.latest_run(run.output) or run
    prefix: str | None = run.manifest.settings["publish"]["views"]
    return prefix
