"""Methods by name. The names are declared in `config/settings.py`."""

from importlib import import_module
from typing import get_args

from recsys_spark.config import settings
from recsys_spark.methods.method import Method

METHOD_NAMES: tuple[str, ...] = get_args(settings.Method)


def method_named(name: str) -> Method:
    """A method, or a value of `recommend.fallback`."""
    method: Method = import_module(f"recsys_spark.methods.{name}").METHOD
    return method
