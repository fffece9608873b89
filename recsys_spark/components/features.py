"""Item content, as numbers."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix

from recsys_spark.components.model import Component, FittedModel, Training
from recsys_spark.data import content
from recsys_spark.errors import InputError
from recsys_spark.kernels.projection import project

_DENSE_WIDTH = 64


@dataclass(frozen=True)
class Features(Component):
    name = "features"
    stage = "reading the item content"

    sparse: csr_matrix  # items × features
    dense: np.ndarray  # the same, or their strongest axes if they are many
    columns: dict[str, str]  # how each item column was read
    features: int

    @classmethod
    def fit(cls, model: FittedModel, training: Training) -> FittedModel:
        catalog = model.data.catalog
        found = content.features(catalog.table, len(catalog), model.settings.content)
        return model.with_component(
            cls(found.matrix, project(found.matrix, _DENSE_WIDTH), found.kinds, found.matrix.shape[1])
        )

    def required(self) -> np.ndarray:
        """The dense features, for a use that makes no sense without any."""
        if not self.features:
            raise InputError(
                "These settings need item content, and there is none. Give --items with columns such as genres, tags "
                "or year; a value counts only if at least two items share it."
            )
        return self.dense
