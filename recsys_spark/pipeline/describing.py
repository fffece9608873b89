"""A run's manifest, from what its command made."""

import hashlib
import platform
from dataclasses import replace
from datetime import UTC, datetime
from importlib import import_module

from pyspark.sql import SparkSession

from recsys_spark.components.model import FittedModel, Training
from recsys_spark.config import stored
from recsys_spark.pipeline.inputs import Inputs, digest
from recsys_spark.publish.manifest import DataSummary, EngineSummary, Findings, Manifest, RowCounts
from recsys_spark.publish.runs import Attempt
from recsys_spark.ranking.ranker import ranker_kind
from recsys_spark.store.description import FORMAT_VERSION

_NOT_CHOICES = ("costs", "priors", "times", "network", "rehearsal")


def describe(
    spark: SparkSession,
    attempt: Attempt,
    inputs: Inputs,
    fingerprint: str,
    model: FittedModel,
    training: Training,
    tables: dict[str, int],
    findings: Findings,
) -> Manifest:
    data, stats, catalog, runtime = model.data, model.data.stats, model.data.catalog, model.users.runtime
    ranker = ranker_kind(model)
    libraries = {name: import_module(name).__version__ for name in ("recsys_spark", "numpy", "scipy", "pyarrow")}
    facts = {name: component.stored().facts for name, component in model.components.items()}
    choices = {name: {k: v for k, v in own.items() if k not in _NOT_CHOICES} for name, own in facts.items()}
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
        engine=EngineSummary(runtime.name, runtime.blocks, training.checkpoints.resumed_steps),
        inputs=inputs.summaries,
        input_fingerprint=digest([inputs.fingerprint, item_totals]),
        fingerprint=fingerprint,
        data=DataSummary(
            feedback="implicit" if stats.implicit else "explicit",
            rating_scale=None if stats.implicit else [stats.low, stats.high],
            ratings=stats.ratings,
            users=stats.users,
            items=int((catalog.counts > 0).sum()),
            catalog=len(catalog),
            seen=stats.seen,
            unlisted=int((catalog.unlisted & (catalog.counts > 0)).sum()),
            guests=data.account.guests if data.account else 0,
            events=data.account.kinds if data.account else [],
        ),
        rows=RowCounts(**data.account.counts(), rejected_by_reason=data.account.reasons) if data.account else None,
        tables=tables,
        cost_per_sweep={name: own["costs"] for name, own in facts.items() if "costs" in own},
        chosen={name: chosen for name, chosen in choices.items() if chosen},
        seconds_per_stage=training.stages.rounded_seconds(),
        **vars(replace(findings, rehearsal=model[ranker].figures if model.has(ranker) else None)),
    )
