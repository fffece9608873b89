"""Rows that cannot be used, and the account of every row."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import pyarrow as pa

from recsys_spark.blocks.table import Table
from recsys_spark.data import ids
from recsys_spark.data.event_kinds import KindCount
from recsys_spark.data.spread import Spread
from recsys_spark.errors import InputError

REJECTED = pa.schema([(name, pa.string()) for name in ("user_id", "item_id", "rating", "reason")])
_FIXES = {  # by a word of the reason
    "outside": "If a value means 'seen, not rated', set input.unrated; if they are real ratings, train with a "
    "rating_scale that holds them.",
    "missing user_id": "If rows without a user are guests', set events.guests = true.",
    "missing rating": "If the rows are kinds of event, of which only some have a rating, set columns.rating = ''.",
    "not a number": "If the numbers group their thousands, set input.decimal.",
    "time": "If the times are dates of another form, set input.time_format.",
    "fields": "Quote cells that hold the separator.",
}


@dataclass(frozen=True)
class RejectCount:
    reason: str
    count: int
    example: str


@dataclass(frozen=True)
class Rejects:
    """Rows that were set aside for one reason, as text."""

    users: pa.Array
    items: pa.Array
    ratings: pa.Array
    reason: str

    @classmethod
    def of(cls, users: pa.Array, items: pa.Array, ratings: pa.Array | None, reason: str) -> Self:
        ratings = pa.nulls(len(users)) if ratings is None else ratings
        return cls(ids.as_text(users), ids.as_text(items), ids.as_text(ratings), reason)

    def counted(self, at_fault: pa.Array | None = None) -> RejectCount:
        """The example shows the column `at_fault`, by default the rating."""
        columns = self.users, self.items, self.ratings if at_fault is None else ids.as_text(at_fault)
        return RejectCount(self.reason, len(self.users), ", ".join(str(column[0].as_py())[:40] for column in columns))

    def columns(self) -> dict[str, pa.Array]:
        reasons = pa.repeat(self.reason, len(self.users))
        return dict(zip(REJECTED.names, (self.users, self.items, self.ratings, reasons), strict=True))


@dataclass(frozen=True)
class RowAccount:
    """What became of the rows that were read."""

    read: int
    duplicates: int
    reasons: dict[str, int]
    rejected: Table[Any] | None  # None if there are no such rows
    spread: Spread
    kinds: list[KindCount]  # empty without an event column
    guests: int

    def counts(self) -> dict[str, int]:
        rejected = sum(self.reasons.values())
        used = self.read - self.duplicates - rejected
        return {"read": self.read, "used": used, "duplicates": self.duplicates, "rejected": rejected}


def count_rejected(groups: Iterable[RejectCount], rows: int, most: float) -> dict[str, int]:
    """Rejected rows by reason. Refuses the input if there are too many."""
    counts: Counter[str] = Counter()
    examples: dict[str, str] = {}
    for group in groups:
        counts[group.reason] += group.count
        examples[group.reason] = group.example
    if counts.total() == rows or counts.total() > max(most * rows, most > 0):
        lines = [f"  {count:,} × {why}, such as ({examples[why]})" for why, count in counts.most_common(4)]
        fixes = ["Correct them.", *(fix for word, fix in _FIXES.items() if any(word in why for why in counts))]
        if counts.total() < rows:
            fixes.append(f"To go on without them, raise input.max_rejected (now {most:g}).")
        heading = f"{counts.total():,} of {rows:,} rating rows cannot be used:"
        raise InputError("\n".join([heading, *lines, " ".join(fixes)]))
    return dict(counts)
