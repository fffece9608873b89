"""Item content as a part of the model."""

import numpy as np

from recsys_spark.errors import InputError
from recsys_spark.ingest.content import features
from recsys_spark.kernels.projection import project
from recsys_spark.models.model import Model
from recsys_spark.models.part import Part

_DENSE_WIDTH = 64


def train(model: Model) -> Part:
    """`sparse` has every feature; `dense` has them too, or their strongest axes if they are many."""
    catalog = model.data.catalog
    found = features(catalog.table, len(catalog), model.settings.content)
    facts = {"columns": found.kinds, "features": found.matrix.shape[1]}
    return Part({"sparse": found.matrix, "dense": project(found.matrix, _DENSE_WIDTH)}, facts=facts)


def required(model: Model) -> np.ndarray:
    """The dense features, for a use that makes no sense without any."""
    if not model.part("features").facts["features"]:
        raise InputError(
            "These settings need item content, and there is none. Give --items with columns such as genres, tags or "
            "year; a value counts only if at least two items share it."
        )
    return np.asarray(model.part("features").items["dense"])
