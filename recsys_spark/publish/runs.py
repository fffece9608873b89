"""The output folder: a fresh folder for each run, and one pointer that is written last.

A run's folder gets a marker first, which says that this product made it, and the manifest last, which says that it is
whole. Nothing is ever written into a folder that exists.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any
from uuid import uuid4

from recsys_spark.errors import InputError
from recsys_spark.progress import log
from recsys_spark.storage import Folder

POINTER, MANIFEST, MARKER, SCRATCH = "latest.json", "manifest.json", "_run.json", "_scratch"
_OWNER, PUBLISHED = ".recsys-spark.json", "_published"


def read_json(file: Folder) -> dict[str, Any] | None:
    if not file.exists():
        return None
    try:
        return dict(json.loads(file.read_text()))
    except (ValueError, TypeError):
        raise InputError(f"{file.uri} is not the JSON that recsys-spark wrote. Restore or remove it.") from None


def latest_run(output: Folder) -> Folder | None:
    pointer = read_json(output / POINTER)
    if pointer and not (output / str(pointer.get("path")) / MANIFEST).exists():
        raise InputError(
            f"{(output / POINTER).uri} names {pointer.get('path')!r}, which is no whole run. Correct or remove it."
        )
    return output / pointer["path"] if pointer else None


def latest_manifest(output: Folder) -> dict[str, Any] | None:
    run = latest_run(output)
    return read_json(run / MANIFEST) if run else None


def find_model(place: Folder) -> Folder:
    """The model in an output folder's latest run, in one run's folder, or in a model's own folder."""
    for folder in ((latest_run(place) or place) / "model", place):
        if (folder / "model.json").exists():
            if (read_json(place / MANIFEST) or {}).get("failed_gates"):
                log.warning("This model's run failed its quality gates")
            return folder
    raise InputError(
        f"There is no model at {place.uri}. Give the output folder of `run` or `train`, or one of its runs."
    )


@dataclass(frozen=True)
class Written:
    """A run folder that this product made."""

    path: str
    run_id: str
    started: datetime
    manifest: dict[str, Any] | None  # none if the run is not whole


def written_runs(output: Folder, prefix: str = "") -> Iterator[Written]:
    for name in (output / "runs").names():
        if name.startswith(prefix) and (marker := read_json(output / "runs" / name / MARKER)):
            started = datetime.fromisoformat(marker["started"])
            yield Written(f"runs/{name}", marker["run_id"], started, read_json(output / "runs" / name / MANIFEST))


class Run:
    def __init__(self, output: Folder, command: str, run_id: str | None) -> None:
        self.output, self.command, self.started = output, command, datetime.now(UTC)
        self.id = run_id or f"{self.started:%Y%m%dT%H%M%SZ}-{uuid4().hex[:6]}"
        if not re.fullmatch(r"[A-Za-z0-9][\w.+:-]{0,199}", self.id, re.ASCII):
            raise InputError(
                f"--run-id {self.id!r} must be up to 200 letters, digits and _ . + : -, from a letter or digit."
            )
        self._name = self.id.replace(":", "-")  # Hadoop allows no colon in a name
        self.scratch = output / SCRATCH / self._name

    def claim_output(self) -> None:
        """Check that the folder is this command's, and that it can be written, before any work is done."""
        owner = read_json(self.output / _OWNER)
        if owner and owner["command"] != self.command and any(written_runs(self.output)):
            raise InputError(
                f"{self.output.uri} belongs to `{owner['command']}`. Give `{self.command}` an --output of its own."
            )
        latest_run(self.output)  # a broken or foreign pointer would turn the gates off, or be overwritten
        try:
            (self.output / _OWNER).write_text(json.dumps({"command": self.command}))
        except Exception as error:  # each file system has errors of its own
            raise InputError(f"Cannot write to {self.output.uri}: {str(error).splitlines()[0]}") from None

    def mark(self, folder: Folder) -> None:
        (folder / MARKER).write_text(json.dumps({"run_id": self.id, "started": self.started.isoformat()}))

    def attempts(self) -> list[Written]:
        """The folders of this run id, oldest first."""
        return sorted(
            (run for run in written_runs(self.output, self._name) if run.run_id == self.id), key=lambda run: run.started
        )

    def open_folder(self) -> str:
        """Make the run's folder. Returns its path within the output."""
        taken = (self.output / "runs" / self._name).exists()
        path = f"runs/{self._name}.{uuid4().hex[:8]}" if taken else f"runs/{self._name}"
        self.mark(self.output / path)
        return path

    def seal(self, path: str, manifest: dict[str, Any]) -> Written:
        marker = read_json(self.output / path / MARKER)
        if not marker or marker["started"] != self.started.isoformat():
            raise RuntimeError(f"Another attempt at run {self.id} has taken over. This one publishes nothing.")
        (self.output / path / MANIFEST).write_text(json.dumps(manifest, indent=1))
        return Written(path, self.id, self.started, manifest)


def point_to(output: Folder, run: Written) -> bool:
    """Move the pointer, once, unless it names a run that started later. Returns whether it now names this one."""
    with output.locked():
        pointer, current = {"run_id": run.run_id, "path": run.path}, latest_manifest(output)
        if current and datetime.fromisoformat(current["started"]) > run.started:
            return False
        if (output / run.path / PUBLISHED).exists():  # so a retry never undoes a rollback
            return (read_json(output / POINTER) or {}).get("path") == run.path
        (output / POINTER).write_text(json.dumps(pointer))
        (output / run.path / PUBLISHED).write_text("")
        return True
