"""What manifest.json says of a run."""

import hashlib
import platform
from collections.abc import Mapping
from datetime import UTC, datetime
from importlib import import_module
from typing import Any

from pyspark.sql import SparkSession

from recsys_spark.engine.rows import Rows
from recsys_spark.models.model import Model
from recsys_spark.progress import Stages
from recsys_spark.publish.runs import Run
from recsys_spark.publish.store import FORMAT_VERSION

_NOT_CHOICES = ("costs", "priors", "edges", "settings")


def describe(spark: SparkSession, run: Run, model: Model, tables: Mapping[str, Rows]) -> dict[str, Any]:
    data, facts = model.data, model.data.facts
    libraries = {name: import_module(name).__version__ for name in ("recsys_spark", "numpy", "scipy", "pyarrow")}
    choices = {
        name: {k: v for k, v in part.facts.items() if k not in _NOT_CHOICES} for name, part in model.parts.items()
    }
    return {
        "format_version": FORMAT_VERSION,
        "command": run.command,
        "run_id": run.id,
        "started": run.started.isoformat(),
        "versions": libraries | {"spark": spark.version, "python": platform.python_version()},
        "settings": model.settings.as_dict(),
        "engine": {
            "exchange": data.engine.name,
            "blocks": data.engine.blocks,
            "resumed_steps": data.engine.resumed_steps,
        },
        "data": {
            "feedback": "implicit" if facts.implicit else "explicit",
            "rating_scale": None if facts.implicit else [facts.low, facts.high],
            "ratings": facts.ratings,
            "users": facts.users,
            "items": int((data.catalog.counts > 0).sum()),
            "catalog": len(data.catalog),
        },
        "rows": data.intake and data.intake.counts() | {"rejected_by_reason": data.intake.reasons},
        "tables": {name: rows.count for name, rows in tables.items()},
        "cost_per_sweep": {name: part.facts["costs"] for name, part in model.parts.items() if "costs" in part.facts},
        "chosen": {name: chosen for name, chosen in choices.items() if chosen},
    }


def item_totals(model: Model) -> str:
    """A digest of each item's count and mean, which tells inputs apart without a pass of its own."""
    catalog = model.data.catalog
    return hashlib.sha256(catalog.counts.tobytes() + catalog.means.astype("float32").tobytes()).hexdigest()


def timing(stages: Stages) -> dict[str, Any]:
    seconds = {name: round(value, 2) for name, value in stages.seconds.items()}
    return {"finished": datetime.now(UTC).isoformat(), "seconds_per_stage": seconds}
