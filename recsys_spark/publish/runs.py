"""The output folder: a fresh folder for each run, and one pointer that is written last."""

import json
import re
from datetime import UTC, datetime
from typing import Any
from uuid import uuid4

from recsys_spark.errors import InputError
from recsys_spark.storage import Folder

POINTER, MANIFEST = "latest.json", "manifest.json"
_OWNER = ".recsys-spark.json"


def read_json(file: Folder) -> dict[str, Any] | None:
    return dict(json.loads(file.read_text())) if file.exists() else None


def latest_run(output: Folder) -> Folder | None:
    pointer = read_json(output / POINTER)
    return output / pointer["path"] if pointer else None


def find_model(place: Folder) -> Folder:
    """The model in an output folder's latest run, in one run's folder, or in a model's own folder."""
    for folder in ((latest_run(place) or place) / "model", place):
        if (folder / "model.json").exists():
            return folder
    raise InputError(
        f"There is no model at {place.uri}. Give the output folder of `run` or `train`, or one of its runs."
    )


class Run:
    def __init__(self, output: Folder, command: str, run_id: str | None) -> None:
        self.output, self.command, self.started = output, command, datetime.now(UTC)
        self.id = run_id or f"{self.started:%Y%m%dT%H%M%SZ}-{uuid4().hex[:6]}"
        if not re.fullmatch(r"[A-Za-z0-9][\w.+:-]{0,199}", self.id, re.ASCII):
            raise InputError(
                f"--run-id {self.id!r} must be up to 200 letters, digits and _ . + : -, from a letter or digit."
            )
        self._name = self.id.replace(":", "-")  # Hadoop allows no colon in a name
        self.scratch = output / "_scratch" / self._name

    def claim_output(self) -> None:
        """Check that the folder is this command's, and that it can be written, before any work is done."""
        owner = read_json(self.output / _OWNER)
        if owner and owner["command"] != self.command and (self.output / "runs").names():
            raise InputError(
                f"{self.output.uri} belongs to `{owner['command']}`. Give `{self.command}` an --output of its own."
            )
        try:
            (self.output / _OWNER).write_text(json.dumps({"command": self.command}))
        except Exception as error:  # each file system has errors of its own
            raise InputError(f"Cannot write to {self.output.uri}: {str(error).splitlines()[0]}") from None

    def fresh_path(self) -> str:
        taken = (self.output / "runs" / self._name).exists()
        return f"runs/{self._name}.{uuid4().hex[:8]}" if taken else f"runs/{self._name}"

    def point_to(self, path: str) -> bool:
        """Move the pointer, unless it names a run that started later."""
        current = latest_run(self.output)
        manifest = read_json(current / MANIFEST) if current else None
        if manifest and datetime.fromisoformat(manifest["started"]) > self.started:
            return False
        (self.output / POINTER).write_text(json.dumps({"run_id": self.id, "path": path}))
        return True
