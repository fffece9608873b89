"""A small sample of a set by its members' hashes, from which the overlap of two sets can be told."""

from dataclasses import dataclass
from typing import Self

import numpy as np

SIZE = 400  # an overlap is then right to about 0.05


@dataclass(frozen=True)
class Sketch:
    smallest: list[int]  # of the members' hashes

    @classmethod
    def of(cls, hashes: np.ndarray) -> Self:
        return cls(np.sort(hashes[smallest_places(hashes)] >> np.uint64(16)).tolist())

    def overlap(self, other: "Sketch") -> float | None:
        """The share of the smaller set that is also in the larger. None where too little was sampled to tell."""
        full = [sketch.smallest[-1] for sketch in (self, other) if len(sketch.smallest) == SIZE]
        bound = min(full, default=np.inf)
        mine, theirs = ({value for value in sketch.smallest if value <= bound} for sketch in (self, other))
        fewest = min(len(mine), len(theirs))
        return len(mine & theirs) / fewest if fewest >= 10 else None


def smallest_places(hashes: np.ndarray) -> np.ndarray:
    return np.argpartition(hashes, SIZE)[:SIZE] if len(hashes) > SIZE else np.arange(len(hashes))
