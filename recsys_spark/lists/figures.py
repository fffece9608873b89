"""What the manifest and the gates are told of lists and predictions."""

from dataclasses import dataclass

import numpy as np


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
class Exposure:
    users: int
    lists_by_item: np.ndarray
    sample: dict[int, np.ndarray]  # the first items of some lists, padded with NONE, by a hash of the user's id


@dataclass(frozen=True)
class PairFigures:
    pairs: int
    unknown_pairs: int  # the model lacks the user, the item or both


@dataclass(frozen=True)
class NeighborFigures:
    exact: bool
    recall: float  # the share of the true neighbours that were found, on a sample of the items
