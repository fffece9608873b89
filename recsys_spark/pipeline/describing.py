"""A run's manifest, from what its command made."""

import hashlib
import platform
from dataclasses import replace
from datetime import UTC, datetime
from importlib import import_module

import numpy as np
from pyspark.sql import SparkSession

from recsys_spark.components.model import FittedModel, Training
from recsys_spark.config import stored
from recsys_spark.data.dataset import EARLIEST_DATE, Statistics
from recsys_spark.pipeline.inputs import Inputs, digest
from recsys_spark.publish.changes import Changes, ListsProfile
from recsys_spark.publish.manifest import DataSummary, EngineSummary, Findings, Manifest, RowCounts
from recsys_spark.publish.runs import Attempt, Run
from recsys_spark.ranking.ranker import ranker_kind
from recsys_spark.store.description import FORMAT_VERSION

_NOT_CHOICES = ("costs", "priors", "times", "network", "rehearsal", "lead")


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
            first_time=_shown_time(stats.earliest_time, stats),
            last_time=_shown_time(stats.latest_time, stats),
        ),
        rows=RowCounts(**data.account.counts(), rejected_by_reason=data.account.reasons) if data.account else None,
        tables=tables,
        cost_per_sweep={name: own["costs"] for name, own in facts.items() if "costs" in own},
        chosen={name: chosen for name, chosen in choices.items() if chosen},
        seconds_per_stage=training.stages.rounded_seconds(),
        **vars(replace(findings, rehearsal=model[ranker].figures if model.has(ranker) else None)),
    )


def _shown_time(seconds: float | None, stats: Statistics) -> str | None:
    if seconds is None:
        return None
    are_dates = (stats.latest_time or 0) >= EARLIEST_DATE
    return f"{np.datetime64(int(seconds), 's')}Z" if are_dates else f"{seconds:.10g}"


def with_changes(manifest: Manifest, lists: ListsProfile | None, last: Run | None) -> Manifest:
    """`last` is the run that is published now."""
    before, changes = None, None
    if last:
        before = last.lists_profile()
        changes = Changes.of(last.manifest.run_id, (last.manifest.extent, manifest.extent), before, lists)
    return replace(manifest, most_recommended=lists.most_recommended(before) if lists else [], changes=changes)
