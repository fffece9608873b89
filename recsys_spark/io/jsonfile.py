"""The product's own JSON files, read into and written from dataclasses."""

import json
from collections.abc import Callable
from dataclasses import asdict
from functools import cache
from typing import Any, TypeVar, cast

from recsys_spark.errors import InputError
from recsys_spark.io.storage import Folder

T = TypeVar("T")


@cache
def _validator(kind: Any) -> Callable[[Any], Any]:
    from pydantic import TypeAdapter  # executors import this module, and have no pydantic

    return TypeAdapter(kind).validate_python


class DamagedFile(InputError):
    pass


def read(file: Folder, kind: type[T], fix: str = "Restore it from a copy.") -> T | None:
    """None if there is no such file."""
    if not file.exists():
        return None
    try:
        content: T = _validator(cast(Any, kind))(json.loads(file.read_text()))
    except ValueError:
        raise DamagedFile(f"{file.uri} is not what recsys-spark wrote there. {fix}") from None
    return content


def write(file: Folder, content: Any, indent: int | None = None) -> None:
    file.write_text(json.dumps(asdict(content), indent=indent))
