"""What training leaves behind, in one form that can be saved, loaded and folded in whatever the model."""

from dataclasses import dataclass, field
from typing import Any

from recsys_spark.engine.base import Channel
from recsys_spark.engine.cells import Cell


@dataclass(frozen=True)
class Part:
    items: Cell  # arrays with one row for each item number
    users: Channel | None = None  # in each block, arrays with one row for each user of its history
    facts: dict[str, Any] = field(default_factory=dict)  # JSON: what was learned or chosen
