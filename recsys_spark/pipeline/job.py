"""One command's frame: its inputs, its engine, and publishing what it made."""

import json
import platform
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib import import_module
from typing import Any

from pyspark.sql import SparkSession

from recsys_spark.config.settings import Settings
from recsys_spark.engine.base import Engine
from recsys_spark.engine.planning import start_engine
from recsys_spark.engine.rows import Rows
from recsys_spark.lists import rules
from recsys_spark.models.model import Model
from recsys_spark.pipeline.inputs import Inputs, digest
from recsys_spark.progress import Stages
from recsys_spark.publish import report, store
from recsys_spark.publish.runs import MANIFEST, Run
from recsys_spark.redaction import redact
from recsys_spark.storage import Folder


@dataclass(frozen=True)
class Outcome:
    folder: Folder
    manifest: dict[str, Any]
    latest: bool


class Job:
    def __init__(self, spark: SparkSession, command: str, settings: Settings, run_id: str | None) -> None:
        self.spark, self.settings, self.stages = spark, settings, Stages(spark)
        self.run = Run(Folder.at(str(settings.paths.output), spark), command, run_id)
        self.inputs = Inputs(spark, settings, self.stages, self.run.output)
        self._engine: Engine | None = None

    def __enter__(self) -> "Job":
        return self

    def __exit__(self, *_: object) -> None:
        if self._engine:
            self._engine.close()
            self.run.scratch.delete()

    def engine(self, stored_rows: int = 0) -> Engine:
        """Call once the inputs are open: their size decides the engine."""
        self.run.claim_output()
        scratch = self.run.scratch / f"{self.run.started:%H%M%S%f}"
        self._engine = start_engine(self.spark, max(stored_rows, self.inputs.most_rows), self.settings.engine, scratch)
        return self._engine

    def publish(
        self,
        model: Model,
        tables: Mapping[str, Rows],
        *,
        with_model: bool = False,
        notes: Mapping[str, Any] | None = None,
        files: Mapping[str, str] | None = None,
        report_rules: rules.Rules | None = None,
    ) -> Outcome:
        """Write the tables, then the manifest, then the pointer."""
        path = self.run.fresh_path()
        folder, intake = self.run.output / path, model.data.intake
        if intake and intake.rejected.count:
            tables = {**tables, "rejected": intake.rejected}
        try:
            with self.stages("writing the tables"):
                for name, rows in tables.items():
                    rows.write(folder / name)
            if with_model:
                store.save(model, folder / "model")
            for name, text in (files or {}).items():
                (folder / name).write_text(text)
            manifest = redact(self._manifest(model, tables) | dict(notes or {}))
            if report_rules and model.settings.output.report:
                with self.stages("drawing the report"):
                    (folder / "report.html").write_text(report.page(model, report_rules, manifest))
            manifest["seconds_per_stage"] = self._seconds()
            (folder / MANIFEST).write_text(json.dumps(manifest, indent=1))
        except BaseException:
            folder.delete()
            raise
        return Outcome(folder, manifest, self.run.point_to(path))

    def _manifest(self, model: Model, tables: Mapping[str, Rows]) -> dict[str, Any]:
        data = model.data
        libraries = {name: import_module(name).__version__ for name in ("recsys_spark", "numpy", "scipy", "pyarrow")}
        return {
            "format_version": store.FORMAT_VERSION,
            "command": self.run.command,
            "run_id": self.run.id,
            "started": self.run.started.isoformat(),
            "finished": datetime.now(UTC).isoformat(),
            "versions": libraries | {"spark": self.spark.version, "python": platform.python_version()},
            "settings": model.settings.as_dict(),
            "engine": {"exchange": data.engine.name, "blocks": data.engine.blocks},
            "inputs": self.inputs.facts,
            "input_fingerprint": digest(self.inputs.facts),
            "data": {
                "feedback": "implicit" if data.facts.implicit else "explicit",
                "rating_scale": None if data.facts.implicit else [data.facts.low, data.facts.high],
                "ratings": data.facts.ratings,
                "users": data.facts.users,
                "items": int((data.catalog.counts > 0).sum()),
                "catalog": len(data.catalog),
            },
            "rows": data.intake and data.intake.counts() | {"rejected_by_reason": data.intake.reasons},
            "tables": {name: rows.count for name, rows in tables.items()},
            "cost_per_sweep": {
                name: part.facts["costs"] for name, part in model.parts.items() if "costs" in part.facts
            },
            "chosen": {
                name: chosen
                for name, part in model.parts.items()
                if (
                    chosen := {
                        key: value
                        for key, value in part.facts.items()
                        if key not in ("costs", "priors", "edges", "settings")
                    }
                )
            },
            "seconds_per_stage": self._seconds(),
        }

    def _seconds(self) -> dict[str, float]:
        return {name: round(seconds, 2) for name, seconds in self.stages.seconds.items()}
