"""A batch recommender on Apache Spark."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from recsys_spark.errors import InputError

if TYPE_CHECKING:
    from recsys_spark.api import Recommender, RecommenderModel, evaluate, read_latest

__version__ = "0.4.0"
__all__ = ["InputError", "Recommender", "RecommenderModel", "evaluate", "read_latest"]


def __getattr__(name: str) -> Any:
    # Executors import this package too, and must not need the libraries that only the driver uses.
    if name in __all__:
        return getattr(import_module("recsys_spark.api"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
