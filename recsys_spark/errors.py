"""Failures that the user can fix, each with its exit status."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from recsys_spark.redaction import for_display

WORKING_FOLDER_PREFIX = "recsys-spark-"  # of our folders under `engine.scratch`


class InputError(ValueError):
    """Bad input or settings. The message names the cause and the fix; the commands exit with status 2."""

    def __init__(self, message: str) -> None:
        super().__init__(for_display(message))


class StorageError(RuntimeError):
    """Storage failed, and the input is not at fault. The commands exit with status 1, and a retry may succeed."""


class GateFailed(RuntimeError):
    """A run is whole but not good enough to become the latest; the commands exit with status 3."""


_WORKING_FILE = rf"\w+:/\S*/(?:_scratch|{WORKING_FOLDER_PREFIX}[0-9a-f]+)/[^\s'\"]*"
_DISK_FULL = r"No space left on device|Disk quota exceeded|QuotaExceededException"

# What Spark says when the fault is in the input, and what the user is told.
_CAUSES = {
    r"InputError: ([^\n]+)": "{0}",
    r"No module named '([\w.]+)'": "The executors cannot import {0}. Install it there, or ship it with --py-files.",
    r"[Cc]olumn:? \[([^\]]+)\][^\n]*?(?:Expected|physicalType)": (
        "The Parquet files do not agree on the type of column {0!r}. Rewrite them with one type."
    ),
    r"((?:file|\w+):/\S+) is not a Parquet file": (
        "{0} is not a whole Parquet file. Replace it or, if it has another format, read it as that (see `input`)."
    ),
    r"File (\w+:/\S+) does not exist": (
        "{0} has been removed since its table was opened. Run again once the table is complete."
    ),
    r"(?:CANNOT_READ_FILE_FOOTER|FAILED_READ_FILE|error while reading file)[^\n]*?(\w+:/\S+?)\.?\s": (
        "Spark cannot read {0}: it is damaged, or it changed during the run. Replace it, and run again."
    ),
    r"No value found for '([^'\n]*)'": "Spark does not take {0!r} for a reader option or a setting. Correct it.",
    r"\[CAST_INVALID_INPUT\] ([^\n]*? malformed\.)": "A filter compares values of different types. {0}",
}


@contextmanager
def explained(doing: str | None = None) -> Iterator[None]:
    """Turn Spark's errors into InputErrors: those known to come from the input and, with `doing`, any other."""
    try:
        yield
    except (InputError, StorageError):
        raise
    except Exception as error:
        text = str(error)
        if re.search(_DISK_FULL, text):
            raise StorageError("No space is left on a disk that the job writes to. Free some, and retry.") from None
        if isinstance(error, OSError):
            raise StorageError(f"{doing or 'Storage failed'}: {text}") from None
        if not type(error).__module__.startswith(("pyspark", "py4j")):
            raise
        for pattern, message in _CAUSES.items():
            if found := re.search(pattern, text):
                if re.match(_WORKING_FILE, found[1]):
                    raise StorageError(f"The working file {found[1]} is lost or damaged. Retry the run.") from None
                raise InputError(_as_our_uris(message.format(*found.groups()))) from None
        if doing is None:
            raise
        lines = [
            line.lstrip(": ") for line in text.splitlines() if line.strip() and not line.startswith("An error occurred")
        ]
        cause = for_display(lines[0]).split(" SQLSTATE")[0][:400] if lines else type(error).__name__
        raise InputError(f"{doing}: {_as_our_uris(cause)}") from None


def _as_our_uris(text: str) -> str:
    """Hadoop writes file:/a where every other message has file:///a."""
    return re.sub(r"\bfile:/(?!/)", "file:///", text)
