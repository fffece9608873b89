"""Spark's errors quote reader options and filters, which may hold secrets. These errors do not."""

import logging
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import pyspark

from recsys_spark.errors import InputError


@contextmanager
def without_traces() -> Iterator[None]:
    """Spark 4 logs each failed query, with its text and a Java trace, before it raises the error."""
    with ExitStack() as muted:
        if not pyspark.__version__.startswith("3."):
            from pyspark.logger import PySparkLogger

            for logger in map(PySparkLogger.getLogger, ("DataFrameQueryContextLogger", "SQLQueryContextLogger")):
                logger.addFilter(nothing := logging.Filter("no logger has this name"))
                muted.callback(logger.removeFilter, nothing)
        yield


@contextmanager
def withheld(doing: str, fix: str) -> Iterator[None]:
    """Turn Spark's errors into InputErrors that give the kind of fault, but none of Spark's own words."""
    try:
        with without_traces():
            yield
    except Exception as error:
        if not type(error).__module__.startswith(("pyspark", "py4j")):
            raise
        raise InputError(f"{doing}: {_kind_of(error)}. {fix}") from None


def _kind_of(error: Exception) -> str:
    text = str(error)
    if column := re.match(r"\[UNRESOLVED_COLUMN[^\n]*? name `([^`\n]+)`", text):
        return f"there is no column {column[1]!r}"
    condition = re.search(r"(?:^|Exception: )\[([A-Z_.]+)\]", text)
    java_class = re.search(r"^: [\w.]+\.(\w+(?:Exception|Error))\b", text, re.MULTILINE)
    found = condition or java_class
    return f"Spark reports {found[1] if found else type(error).__name__}"
