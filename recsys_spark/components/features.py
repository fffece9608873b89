"""Item content, as numbers."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_matrix

from recsys_spark.components.model import Component, FittedModel, Training
from recsys_spark.config.settings import Settings
from recsys_spark.data import content
from recsys_spark.errors import InputError
from recsys_spark.kernels.projection import project

DENSE_WIDTH = 64


@dataclass(frozen=True)
class Features(Component):
    name = "features"
    stage = "reading the item content"

    sparse: csr_matrix  # items × features
    dense: np.ndarray  # the same, or their strongest axes if they are many
    columns: dict[str, str]  # how each item column was read
    features: int
    widths: dict[str, int] = field(default_factory=dict)  # the features from each column; formats 1 and 2 lack it

    @classmethod
    def of(cls, table: pa.Table | None, items: int, settings: Settings) -> Self:
        found = content.features(table, items, settings.content)
        return cls(found.matrix, project(found.matrix, DENSE_WIDTH), found.kinds, found.matrix.shape[1], found.widths)

    @classmethod
    def fit(cls, model: FittedModel, training: Training) -> FittedModel:
        return model.with_component(cls.of(model.data.catalog.table, len(model.data.catalog), model.settings))

    def required(self) -> np.ndarray:
        """The dense features, for a use that makes no sense without any."""
        if not self.features:
            raise InputError(
                "These settings need item content, and there is none. Give --items with columns such as genres, tags "
                "or year; a value counts only if at least two items share it."
            )
        return self.dense
