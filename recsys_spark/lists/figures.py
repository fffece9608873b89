"""What the manifest and the gates are told of lists and predictions."""

from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow.compute as pc

from recsys_spark.engine.base import Letter, report
from recsys_spark.engine.cells import Cell
from recsys_spark.engine.rows import Rows


@dataclass(frozen=True)
class ListFigures:
    users: int
    unknown_users: int
    users_without_list: int
    coverage: float
    rows_by_source: dict[str, int]

    @property
    def rows(self) -> int:
        return sum(self.rows_by_source.values())


@dataclass(frozen=True)
class PairFigures:
    pairs: int
    unknown_pairs: int  # the model lacks the user, the item or both


def figures_of_pairs(predictions: Rows) -> PairFigures:
    sums = predictions.engine.run(_count_unknown, cells=predictions.channel).sums()
    return PairFigures(predictions.count, int(sums["unknown"]))


def _count_unknown(block: int, cells: list[Cell]) -> Iterator[Letter]:
    yield report(unknown=sum(pc.ends_with(cell["source"], "_mean").true_count for cell in cells))
