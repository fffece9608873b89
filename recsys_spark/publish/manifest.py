"""What manifest.json says of a run."""

from dataclasses import dataclass, field
from typing import Any

from recsys_spark.data.event_kinds import KindCount
from recsys_spark.lists.figures import ListFigures, NeighborFigures, PairFigures
from recsys_spark.publish.changes import Changes, Extent, Recommended
from recsys_spark.ranking.ranker import RehearsalFigures


@dataclass(frozen=True)
class DataSummary:
    feedback: str
    rating_scale: list[float] | None
    ratings: int
    users: int
    items: int
    catalog: int
    seen: int = 0  # pairs that were seen but not rated, fully refunded or disliked by an event
    unlisted: int = 0  # rated items that the item table lacks
    guests: int = 0  # rows
    events: list[KindCount] = field(default_factory=list)
    first_time: str | None = None  # of the ratings; ISO 8601 if they are dates
    last_time: str | None = None


@dataclass(frozen=True)
class RowCounts:
    read: int
    used: int
    duplicates: int
    rejected: int
    rejected_by_reason: dict[str, int]


@dataclass(frozen=True)
class InputSummary:
    rows: int
    content: str  # a digest
    columns: dict[str, str] = field(default_factory=dict)  # the column of each role


@dataclass(frozen=True)
class EngineSummary:
    exchange: str
    blocks: int
    resumed_steps: int


@dataclass(frozen=True)
class HeldOutFigures:
    split: str
    rmse: float | None
    ndcg: float | None


@dataclass(frozen=True, kw_only=True)
class Findings:
    """What only some commands have to say."""

    lists: ListFigures | None = None
    pairs: PairFigures | None = None
    neighbors: NeighborFigures | None = None
    held_out: HeldOutFigures | None = None
    rehearsal: RehearsalFigures | None = None
    warm_start: str | None = None
    split: str | None = None
    liked_from: float | None = None
    metrics: list[dict[str, Any]] | None = None
    baselines: dict[str, str] | None = None  # the best for each metric, from which the differences are taken
    verdict: str | None = None
    best: dict[str, Any] | None = None


@dataclass(frozen=True, kw_only=True)
class Manifest(Findings):
    format_version: int
    command: str
    run_id: str
    started: str
    finished: str
    versions: dict[str, str]
    settings: dict[str, Any]
    engine: EngineSummary
    inputs: dict[str, InputSummary]
    input_fingerprint: str
    fingerprint: str
    data: DataSummary
    rows: RowCounts | None
    tables: dict[str, int]
    cost_per_sweep: dict[str, list[float]]
    chosen: dict[str, dict[str, Any]]
    seconds_per_stage: dict[str, float]
    failed_gates: list[str] = field(default_factory=list)
    most_recommended: list[Recommended] = field(default_factory=list)
    changes: Changes | None = None  # None if no run had been published

    @property
    def extent(self) -> Extent:
        data, rows = self.data, self.rows.read if self.rows else None
        return Extent(rows, data.ratings, data.users, data.items, data.first_time, data.last_time)

    @property
    def identity(self) -> tuple[str, str]:
        """What tells a run from every other, wherever its folder lies and however that is spelt."""
        return self.run_id, self.started
