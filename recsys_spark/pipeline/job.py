"""One command's frame: its runtime, its retries, and publishing what it made."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from pyspark.sql import SparkSession

from recsys_spark import __version__
from recsys_spark.blocks.base import Runtime
from recsys_spark.blocks.memory import MemoryNeed
from recsys_spark.blocks.planning import runtime_for
from recsys_spark.blocks.table import Table
from recsys_spark.components.checkpoints import Checkpoints
from recsys_spark.components.model import FittedModel, Training
from recsys_spark.config.settings import Settings
from recsys_spark.errors import WORKING_FOLDER_PREFIX, GateFailed, InputError, explained
from recsys_spark.io.executors import require_packages, require_shared
from recsys_spark.io.session import stages_on
from recsys_spark.io.storage import Folder
from recsys_spark.lists.figures import Exposure
from recsys_spark.lists.rules import Rules
from recsys_spark.pipeline.describing import describe, with_changes
from recsys_spark.pipeline.inputs import Inputs, digest
from recsys_spark.progress import log
from recsys_spark.publish import gates, pointer, publishing, report, retention, runs, views
from recsys_spark.publish.changes import ListsProfile
from recsys_spark.publish.manifest import Findings
from recsys_spark.publish.profile import profile_ratings
from recsys_spark.publish.publishing import Verdict
from recsys_spark.publish.runs import Attempt, Run
from recsys_spark.redaction import without_credentials
from recsys_spark.store import saving


@dataclass(frozen=True)
class Product:
    """What a command made."""

    model: FittedModel
    tables: Mapping[str, Table[Any]]
    findings: Findings = field(default_factory=Findings)
    files: Mapping[str, str] = field(default_factory=dict)
    rules: Rules | None = None  # for the stored model and the report
    exposure: Exposure | None = None  # of its lists
    with_model: bool = False
    with_report: bool = False


Work = Callable[[Runtime, Training], Product]


class Job:
    def __init__(self, spark: SparkSession, command: str, settings: Settings, run_id: str | None) -> None:
        self.spark, self.settings, self.stages = spark, settings, stages_on(spark)
        with explained(f"Cannot use the output {settings.paths.output}"):
            self.output = Folder.at(str(settings.paths.output), spark)
        self.attempt = Attempt(self.output, command, run_id)
        self.inputs = Inputs(spark, settings, self.stages, self.output, checksums=run_id is not None)
        self._may_be_retried = run_id is not None

    def execute(self, work: Work, warm_from: str = "") -> Verdict:
        """Do the work and publish it, unless this run is already whole. Call once the inputs are open."""
        attempt, settings = self.attempt, self.settings
        with explained(f"Cannot write to {self.output.uri}"):
            publishing.announce(attempt)
        if settings.publish.views is not None:
            views.check(self.spark, settings.publish.views)
        fingerprint = self._fingerprint()
        with attempt.scratch.locked():  # a twin waits here, and then finds the run whole
            run = self._finished_run(fingerprint)
            if run:
                log.info("Run %s is already complete, with the same input and settings", attempt.run_id)
            else:
                name = digest([fingerprint, warm_from, __version__])
                run = self._make_run(work, fingerprint, name)
            self._tidy(self._clear_scratch)
        return self._publish(run)

    def _fingerprint(self) -> str:
        """Of all that shapes the tables. The rows' checksums stand for how they were found and opened."""
        shaping = self.settings.as_dict()
        for section in ("paths", "publish", "engine", "gates"):
            del shaping[section]
        for key in ("ratings", "items", "others", "filter"):
            del shaping["input"][key]
        shaping["rules"] = {
            rule: value for rule, value in shaping["rules"].items() if rule not in self.inputs.summaries
        }
        return digest([self.inputs.fingerprint, shaping, gates.needs_held_out(self.settings.gates)])

    def _finished_run(self, fingerprint: str) -> Run | None:
        sealed = [run for folder in runs.run_folders(self.output, self.attempt.run_id) if (run := folder.run())]
        if not sealed or sealed[-1].manifest.fingerprint != fingerprint:
            return None
        if damage := sealed[-1].damage():
            log.warning("The earlier attempt is no longer whole, so the run is made again: %s", damage)
            return None
        return sealed[-1]

    def _make_run(self, work: Work, fingerprint: str, name: str) -> Run:
        attempt, working = self.attempt, self._working_folder()
        retention.remove_unfinished(runs.run_folders(self.output, attempt.run_id))
        attempt.mark(attempt.scratch, without_credentials(working.uri))
        # Checkpoints are of no use where no retry can come.
        training = Training(self.stages, Checkpoints(working / name if self._may_be_retried else None))
        runtime = runtime_for(self.spark, self.inputs.size, self.settings, cache(self._shared_working_folder))
        try:
            with explained():
                if ratings := self.inputs.summaries.get("ratings"):
                    need = MemoryNeed.of(
                        self.inputs.size, self.settings, runtime, has_ratings="rating" in ratings.columns
                    )
                    need.require_room(self.spark)
                with self.stages("checking the executors"):
                    require_packages(self.spark)
                    within = f"{runs.SCRATCH}/{runs.folder_name(attempt.run_id)}"
                    require_shared(self.spark, str(self.settings.paths.output), "--output", within)
                return self._write(work(runtime, training), training, fingerprint)
        except BaseException as error:
            keep_work = self._may_be_retried and not isinstance(error, InputError)
            self._tidy(lambda: self._abandon(keep_work=keep_work))
            raise
        finally:
            self._tidy(runtime.close)

    def _abandon(self, *, keep_work: bool) -> None:
        """Checkpoints stay for a retry, unless none can come or the same input would fail again."""
        folders = runs.run_folders(self.output, self.attempt.run_id)
        retention.remove_unfinished([folder for folder in folders if folder.marker.started == self.attempt.started])
        if not keep_work:
            self._clear_scratch()

    def _working_folder(self) -> Folder:
        if not self.settings.engine.scratch:
            return self.attempt.scratch
        name = WORKING_FOLDER_PREFIX + digest(self.attempt.scratch.uri)
        return Folder.at(self.settings.engine.scratch, self.spark) / name

    def _shared_working_folder(self) -> Folder:
        if self.settings.engine.scratch:
            require_shared(self.spark, self.settings.engine.scratch, "engine.scratch")
        return self._working_folder()

    def _clear_scratch(self) -> None:
        retention.remove_scratch(self.attempt.scratch)
        self._working_folder().delete()
        if parent := (self.output / runs.SCRATCH).local:
            with suppress(OSError):  # another run is using it
                parent.rmdir()

    def _write(self, product: Product, training: Training, fingerprint: str) -> Run:
        """The tables first and the manifest last."""
        model, tables, account = product.model, dict(product.tables), product.model.data.account
        if account and account.rejected:
            tables["rejected"] = account.rejected
        path = self.attempt.open_folder()
        folder = self.output / path
        with self.stages("writing the tables"):
            counts = {
                name: files.rows for name, files in saving.write_tables(self.spark, tables, folder, self.stages).items()
            }
        ratings = None
        if product.with_model:
            saving.save(self.spark, model, folder / "model", self.stages, product.rules)
            with self.stages("profiling the ratings"):
                ratings = profile_ratings(model)
        for name, text in product.files.items():
            (folder / name).write_text(text)

        manifest = describe(
            self.spark, self.attempt, self.inputs, fingerprint, model, training, counts, product.findings
        )
        lists = ListsProfile.of(product.exposure, model.data.catalog) if product.exposure else None
        manifest = with_changes(manifest, lists, pointer.latest_run(self.output))
        if product.with_report and product.rules and model.settings.output.report:
            with self.stages("drawing the report"):
                (folder / "report.html").write_text(report.page(model, product.rules, manifest))
        return self.attempt.seal(
            path, replace(manifest, seconds_per_stage=self.stages.rounded_seconds()), ratings, lists
        )

    def _publish(self, run: Run) -> Verdict:
        """Every act here can be repeated, so a retry finishes what a killed run left undone."""
        publish = self.settings.publish
        verdict = publishing.judge(run, self.settings)
        if verdict.is_latest and publish.views is not None:
            views.follow(self.spark, publish.views, run)
        self._tidy(lambda: retention.remove_abandoned(self.output))
        if count := publish.keep_runs:
            self._tidy(lambda: retention.keep_newest(run, count))
        if verdict.failed_gates:
            reasons = "".join(f"\n  {reason}" for reason in verdict.failed_gates)
            raise GateFailed(
                f"Run {run.manifest.run_id} failed its quality gates:{reasons}\n"
                f"latest.json is unchanged. The run is kept in {run.folder.uri}, and its manifest says what changed. "
                "If the change is meant, accept it:\n"
                f"  recsys-spark promote --output {self.settings.paths.output} --run-id {run.manifest.run_id}"
            )
        return verdict

    @staticmethod
    def _tidy(clean_up: Callable[[], None]) -> None:
        """Clean-up never changes how a run ends. What it leaves, a later run removes."""
        try:
            clean_up()
        except Exception as error:  # each file system has errors of its own
            log.warning("Could not clean up: %s", str(error).partition("\n")[0])
