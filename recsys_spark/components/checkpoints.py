"""What a retry resumes from: a few arrays that the driver writes to the scratch folder."""

import hashlib
import io
import json
import time
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from recsys_spark.config.settings import Settings

if TYPE_CHECKING:
    from recsys_spark.io.storage import Folder

_WORK_FOR_EACH_WRITE = 10  # times as long as the write takes


class Checkpoints:
    """Of one set of ratings. Without a folder nothing is kept."""

    def __init__(self, folder: "Folder | None" = None) -> None:
        self._folder = folder
        self._next_write = 0.0
        self.resumed_steps = 0

    def save(self, name: str, settings: Settings, arrays: Sequence[Any], *, final: bool = True) -> None:
        """One that is not final is skipped where writing is slow beside the work that it would save."""
        if self._folder is None or not (final or time.monotonic() >= self._next_write):
            return
        start, file = time.monotonic(), io.BytesIO()
        np.savez(file, *arrays)
        (self._folder / _file_name(name, settings)).write_bytes(file.getvalue())
        self._next_write = time.monotonic() + _WORK_FOR_EACH_WRITE * (time.monotonic() - start)

    def load(self, name: str, settings: Settings) -> list[np.ndarray] | None:
        if self._folder is not None and (file := self._folder / _file_name(name, settings)).exists():
            # A damaged checkpoint costs only the work that it stood for.
            with suppress(zipfile.BadZipFile, ValueError, EOFError), np.load(io.BytesIO(file.read_bytes())) as saved:
                return [saved[f"arr_{place}"] for place in range(len(saved))]
        return None


def _file_name(name: str, settings: Settings) -> str:
    """Each of `tune`'s trials has files of its own."""
    shaping = [settings.as_dict()[section] for section in ("model", "interest", "item_based", "content", "seed")]
    return f"{name}-{hashlib.sha256(json.dumps(shaping).encode()).hexdigest()[:12]}.npz"
