"""The folders of runs. Each is fresh: nothing is ever written into a folder that exists.

A run's folder gets a marker first, which says that this product made it, and the manifest last, which says that it is
whole.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from uuid import uuid4

from recsys_spark.errors import InputError
from recsys_spark.io import jsonfile
from recsys_spark.io.jsonfile import DamagedFile
from recsys_spark.io.storage import Folder
from recsys_spark.publish.changes import ListsProfile
from recsys_spark.publish.manifest import Manifest
from recsys_spark.publish.profile import Profile, RatingsProfile
from recsys_spark.store import inventory
from recsys_spark.store.description import read_description

MANIFEST, MARKER, SCRATCH = "manifest.json", "_run.json", "_scratch"
_PROFILE, _LISTS_PROFILE = "_profile.json", "_lists.json"


@dataclass(frozen=True)
class Marker:
    run_id: str
    started: str
    working_folder: str | None = None  # in a scratch folder's marker: the run's folder under `engine.scratch`


@dataclass(frozen=True)
class Run:
    """A sealed run."""

    output: Folder
    path: str  # within the output
    manifest: Manifest

    @property
    def folder(self) -> Folder:
        return self.output / self.path

    def profile(self) -> Profile:
        return Profile.of(self.manifest, jsonfile.read(self.folder / _PROFILE, RatingsProfile))

    def lists_profile(self) -> ListsProfile | None:
        with suppress(DamagedFile):  # it only serves a comparison, which must not stop later nights
            return jsonfile.read(self.folder / _LISTS_PROFILE, ListsProfile)
        return None

    def damage(self) -> str | None:
        """What storage has lost of it since it was sealed, if anything."""
        try:
            if not (self.folder / MANIFEST).exists():
                return "its manifest is gone"
            for table, rows in self.manifest.tables.items():
                if fault := inventory.mismatch(self.folder / table, rows):
                    return fault
            if self.manifest.command in ("run", "train"):
                read_description(self.folder / "model")
        except InputError as error:
            return str(error)
        return None


@dataclass(frozen=True)
class RunFolder:
    """A folder under `runs` that this product made, whole or not."""

    output: Folder
    path: str
    marker: Marker

    @property
    def folder(self) -> Folder:
        return self.output / self.path

    def is_sealed(self) -> bool:
        return (self.folder / MANIFEST).exists()

    def run(self) -> Run | None:
        """None if it is not sealed, or if its manifest is damaged."""
        with suppress(DamagedFile):
            if manifest := jsonfile.read(self.folder / MANIFEST, Manifest):
                return Run(self.output, self.path, manifest)
        return None


def read_marker(folder: Folder) -> Marker | None:
    with suppress(DamagedFile):  # a folder that cannot be shown to be ours is left alone
        return jsonfile.read(folder / MARKER, Marker)
    return None


def folder_name(run_id: str) -> str:
    return run_id.replace(":", "-")  # Hadoop allows no colon in a name


def run_folders(output: Folder, run_id: str | None = None) -> list[RunFolder]:
    """All of them, or those of one run id; oldest first."""

    def found() -> Iterator[RunFolder]:
        for name in (output / "runs").names():
            marker = name.startswith(folder_name(run_id or "")) and read_marker(output / "runs" / name)
            if marker and run_id in (None, marker.run_id):
                yield RunFolder(output, f"runs/{name}", marker)

    return sorted(found(), key=lambda folder: folder.marker.started)


class Attempt:
    """One try at making a run."""

    def __init__(self, output: Folder, command: str, run_id: str | None) -> None:
        now = datetime.now(UTC)
        self.output, self.command, self.started = output, command, now.isoformat(timespec="microseconds")
        self.run_id = run_id or f"{now:%Y%m%dT%H%M%SZ}-{uuid4().hex[:6]}"
        if not re.fullmatch(r"[A-Za-z0-9][\w.+:-]{0,199}", self.run_id, re.ASCII):
            raise InputError(
                f"--run-id {self.run_id!r} must be up to 200 letters, digits and _ . + : -, from a letter or digit."
            )
        self.scratch = output / SCRATCH / folder_name(self.run_id)

    def mark(self, folder: Folder, working_folder: str | None = None) -> None:
        jsonfile.write(folder / MARKER, Marker(self.run_id, self.started, working_folder))

    def open_folder(self) -> str:
        """Make the run's folder. Returns its path within the output."""
        path = f"runs/{folder_name(self.run_id)}"
        if (self.output / path).exists():
            path += f".{uuid4().hex[:8]}"
        self.mark(self.output / path)
        return path

    def seal(
        self, path: str, manifest: Manifest, ratings: RatingsProfile | None, lists: ListsProfile | None = None
    ) -> Run:
        folder = self.output / path
        marker = read_marker(folder)
        if not marker or marker.started != self.started:
            raise RuntimeError(f"Another attempt at run {self.run_id} has taken over. This one publishes nothing.")
        if ratings:
            jsonfile.write(folder / _PROFILE, ratings)
        if lists:
            jsonfile.write(folder / _LISTS_PROFILE, lists)
        jsonfile.write(folder / MANIFEST, manifest, indent=1)
        return Run(self.output, path, manifest)
