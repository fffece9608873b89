"""The tables that are made on request."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from recsys_spark.blocks.table import Table
from recsys_spark.components.model import FittedModel, Needs
from recsys_spark.components.similar_users import SimilarUsers
from recsys_spark.errors import InputError
from recsys_spark.lists import also_liked, neighbors, predictions
from recsys_spark.lists.rules import ItemRules


@dataclass(frozen=True)
class Extra:
    make: Callable[[FittedModel, ItemRules], Table[Any]]
    needs: Callable[[FittedModel], Needs]


_EXTRAS = {
    "also_liked": Extra(also_liked.also_liked, lambda model: []),
    "user_neighbors": Extra(lambda model, _: neighbors.user_neighbors(model), lambda model: [SimilarUsers]),
    "all_predictions": Extra(lambda model, _: predictions.predict_all(model), predictions.needs),
}


def extra_named(name: str) -> Extra:
    if name not in _EXTRAS:
        raise InputError(f"There is no table {name!r}. Ask for one of: {', '.join(_EXTRAS)}.")
    return _EXTRAS[name]
