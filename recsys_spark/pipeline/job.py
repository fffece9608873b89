"""One command's frame: its engine, its retries, and publishing what it made."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from pyspark.sql import SparkSession

from recsys_spark import __version__
from recsys_spark.config.settings import Settings
from recsys_spark.engine.base import Engine
from recsys_spark.engine.planning import start_engine
from recsys_spark.engine.rows import Rows
from recsys_spark.errors import GateFailed, InputError, explained
from recsys_spark.lists.rules import Rules
from recsys_spark.models.model import Model
from recsys_spark.pipeline.inputs import Inputs, digest
from recsys_spark.progress import Stages, log
from recsys_spark.publish import gates, manifest, report, retention, runs, store, views
from recsys_spark.redaction import redact
from recsys_spark.storage import Folder


@dataclass(frozen=True)
class Product:
    """What a command made."""

    model: Model
    tables: Mapping[str, Rows]
    notes: Mapping[str, Any] = field(default_factory=dict)  # for the manifest
    files: Mapping[str, str] = field(default_factory=dict)
    with_model: bool = False
    report_rules: Rules | None = None  # with these, a report is drawn


@dataclass(frozen=True)
class Outcome:
    folder: Folder
    manifest: dict[str, Any]
    latest: bool


class Job:
    def __init__(self, spark: SparkSession, command: str, settings: Settings, run_id: str | None) -> None:
        self.spark, self.settings, self.stages = spark, settings, Stages(spark)
        with explained(f"Cannot use the output {settings.paths.output}"):
            self.run = runs.Run(Folder.at(str(settings.paths.output), spark), command, run_id)
        self.inputs = Inputs(spark, settings, self.stages, self.run.output, checksums=run_id is not None)
        self._may_be_retried = run_id is not None

    def execute(self, work: Callable[[Engine], Product], warm_from: str = "") -> Outcome:
        """Do the work and publish it, unless this run is already whole. Call once the inputs are open."""
        run, settings = self.run, self.settings
        run.claim_output()
        if settings.publish.views is not None:
            views.check(self.spark, settings.publish.views)
        shaping = {key: value for key, value in settings.as_dict().items() if key not in ("paths", "publish", "engine")}
        fingerprint = digest([self.inputs.fingerprint, redact(shaping)])
        with run.scratch.locked():  # a twin waits here, and then finds the run whole
            whole = [attempt for attempt in run.attempts() if attempt.manifest][-1:]
            if whole and whole[0].manifest and whole[0].manifest["fingerprint"] == fingerprint:
                log.info("Run %s is already complete, with the same input and settings", run.id)
                written = whole[0]
            else:
                name = digest([fingerprint, warm_from, settings.as_dict()["engine"], __version__])
                written = self._attempt(work, fingerprint, name)
            self._clear_scratch()
        return self._announce(written)

    def _attempt(self, work: Callable[[Engine], Product], fingerprint: str, name: str) -> runs.Written:
        run = self.run
        retention.remove_unfinished(run.output, run.attempts())
        run.mark(run.scratch)
        engine = None
        try:
            engine = start_engine(self.spark, self.inputs.size, self.settings, self._working_folder() / name)
            with explained():
                written = self._write(work(engine), fingerprint)
        except BaseException as error:
            retention.remove_unfinished(run.output, [own for own in run.attempts() if own.started == run.started])
            # Finished steps stay for a retry, unless none can come or the same input would fail again.
            if isinstance(error, InputError) or not self._may_be_retried:
                self._clear_scratch()
            raise
        finally:
            if engine:
                engine.drop_caches()
        engine.close()
        return written

    def _working_folder(self) -> Folder:
        chosen = self.settings.engine.scratch
        return (
            Folder.at(chosen, self.spark) / f"recsys-spark-{digest(self.run.scratch.uri)}"
            if chosen
            else self.run.scratch
        )

    def _clear_scratch(self) -> None:
        self._working_folder().delete()
        self.run.scratch.delete()
        if parent := (self.run.output / runs.SCRATCH).local:
            with suppress(OSError):  # another run is using it
                parent.rmdir()

    def _write(self, product: Product, fingerprint: str) -> runs.Written:
        """The tables first and the manifest last."""
        model, tables, intake = product.model, dict(product.tables), product.model.data.intake
        if intake and intake.rejected.count:
            tables["rejected"] = intake.rejected
        path = self.run.open_folder()
        folder = self.run.output / path
        with self.stages("writing the tables"):
            for name, rows in tables.items():
                rows.write(folder / name)
        if product.with_model:
            store.save(model, folder / "model")
        for name, text in product.files.items():
            (folder / name).write_text(text)

        facts = manifest.describe(self.spark, self.run, model, tables) | dict(product.notes)
        facts |= {
            "inputs": self.inputs.facts,
            "input_fingerprint": digest([self.inputs.fingerprint, manifest.item_totals(model)]),
            "fingerprint": fingerprint,
        }
        # A backfill is of another day, so it is not compared with the latest run.
        before = runs.latest_manifest(self.run.output) if self.settings.publish.latest else None
        facts = redact(facts | {"failed_gates": gates.failures(self.settings.gates, facts, before)})
        if product.report_rules and model.settings.output.report:
            with self.stages("drawing the report"):
                (folder / "report.html").write_text(
                    report.page(model, product.report_rules, facts | manifest.timing(self.stages))
                )
        return self.run.seal(path, facts | manifest.timing(self.stages))

    def _announce(self, written: runs.Written) -> Outcome:
        """Every act here can be repeated, so a retry finishes what a killed run left undone."""
        output, publish, facts = self.run.output, self.settings.publish, written.manifest
        assert facts is not None
        folder = output / written.path
        if facts["failed_gates"]:
            reasons = "".join(f"\n  {reason}" for reason in facts["failed_gates"])
            raise GateFailed(
                f"Run {written.run_id} failed its quality gates:{reasons}\nlatest.json is unchanged. "
                f"The run is kept in {folder.uri}."
            )
        latest = publish.latest and runs.point_to(output, written)
        if latest and publish.views is not None:
            views.replace(self.spark, publish.views, folder, facts["tables"])
        retention.remove_abandoned(output)
        if publish.keep_runs:
            retention.keep_newest(output, publish.keep_runs, written.path)
        return Outcome(folder, facts, latest)
