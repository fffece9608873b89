"""Spark's errors quote reader options and filters, which may hold secrets. These errors do not."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from recsys_spark.errors import InputError


@contextmanager
def withheld(doing: str, fix: str) -> Iterator[None]:
    """Turn Spark's errors into InputErrors that give the kind of fault, but none of Spark's own words."""
    try:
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
