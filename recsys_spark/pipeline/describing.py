"""A run's manifest, from what its command made."""

import hashlib
import platform
from datetime import UTC, datetime
from importlib import import_module

from pyspark.sql import SparkSession

from recsys_spark.config import stored
from recsys_spark.models.model import Model
from recsys_spark.pipeline.inputs import Inputs, digest
from recsys_spark.publish.manifest import DataSummary, EngineSummary, Findings, Manifest, RowCounts
from recsys_spark.publish.runs import Attempt
from recsys_spark.publish.store import FORMAT_VERSION

_NOT_CHOICES = ("costs", "priors", "edges", "settings")


def describe(
    spark: SparkSession,
    attempt: Attempt,
    inputs: Inputs,
    fingerprint: str,
    model: Model,
    tables: dict[str, int],
    findings: Findings,
) -> Manifest:
    data, facts, catalog = model.data, model.data.facts, model.data.catalog
    libraries = {name: import_module(name).__version__ for name in ("recsys_spark", "numpy", "scipy", "pyarrow")}
    choices = {
        name: {k: v for k, v in part.facts.items() if k not in _NOT_CHOICES} for name, part in model.parts.items()
    }
    # Each item's count and mean tell inputs apart without a pass of their own.
    item_totals = hashlib.sha256(catalog.counts.tobytes() + catalog.means.astype("float32").tobytes()).hexdigest()
    return Manifest(
        format_version=FORMAT_VERSION,
        command=attempt.command,
        run_id=attempt.run_id,
        started=attempt.started,
        finished=datetime.now(UTC).isoformat(),
        versions=libraries | {"spark": spark.version, "python": platform.python_version()},
        settings=stored.for_manifest(model.settings),
        engine=EngineSummary(data.engine.name, data.engine.blocks, data.engine.resumed_steps),
        inputs=inputs.facts,
        input_fingerprint=digest([inputs.fingerprint, item_totals]),
        fingerprint=fingerprint,
        data=DataSummary(
            feedback="implicit" if facts.implicit else "explicit",
            rating_scale=None if facts.implicit else [facts.low, facts.high],
            ratings=facts.ratings,
            users=facts.users,
            items=int((catalog.counts > 0).sum()),
            catalog=len(catalog),
        ),
        rows=RowCounts(**data.intake.counts(), rejected_by_reason=data.intake.reasons) if data.intake else None,
        tables=tables,
        cost_per_sweep={name: part.facts["costs"] for name, part in model.parts.items() if "costs" in part.facts},
        chosen={name: chosen for name, chosen in choices.items() if chosen},
        seconds_per_stage=model.stages.rounded_seconds(),
        **vars(findings),
    )
