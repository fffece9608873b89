"""The tables that are made on request."""

from recsys_spark.engine.rows import Rows
from recsys_spark.errors import InputError
from recsys_spark.lists import also_liked, neighbors, predictions
from recsys_spark.lists.rules import Rules
from recsys_spark.models.model import Model


def extra_table(model: Model, rules: Rules, name: str) -> Rows:
    match name:
        case "also_liked":
            return also_liked.also_liked(model, rules)
        case "user_neighbors":
            return neighbors.user_neighbors(model)
        case "all_predictions":
            return predictions.predict_all(model)
    raise InputError(f"There is no table {name!r}. Ask for also_liked, user_neighbors or all_predictions.")
