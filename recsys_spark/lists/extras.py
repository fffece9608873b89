"""The tables that are made on request."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from recsys_spark.blocks.table import Table
from recsys_spark.components.model import FittedModel, Needs
from recsys_spark.components.similar_users import SimilarUsers
from recsys_spark.errors import InputError
from recsys_spark.lists import also_liked, audiences, neighbors, predictions, vectors
from recsys_spark.lists.rules import Rules


@dataclass(frozen=True)
class Extra:
    make: Callable[[FittedModel, Rules], Table[Any]]
    needs: Callable[[FittedModel], Needs]
    check: Callable[[FittedModel, Rules], object] = lambda model, rules: None  # refuses what it can before training


_EXTRAS = {
    "also_liked": Extra(lambda model, rules: also_liked.also_liked(model, rules.items), also_liked.needs),
    "audiences": Extra(audiences.audiences, audiences.needs, audiences.wanted_items),
    "user_neighbors": Extra(lambda model, _: neighbors.user_neighbors(model), lambda model: [SimilarUsers]),
    "user_vectors": Extra(vectors.user_vectors, vectors.needs),
    "item_vectors": Extra(vectors.item_vectors, vectors.needs),
    "all_predictions": Extra(
        lambda model, _: predictions.predict_all(model),
        predictions.needs,
        lambda model, _: predictions.check_all_pairs(model),
    ),
}


def extra_named(name: str) -> Extra:
    if name not in _EXTRAS:
        raise InputError(f"There is no table {name!r}. Ask for one of: {', '.join(_EXTRAS)}.")
    return _EXTRAS[name]
