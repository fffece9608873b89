"""latest.json, and finding runs and models by it."""

from dataclasses import dataclass

from recsys_spark.errors import InputError
from recsys_spark.io import jsonfile
from recsys_spark.io.storage import Folder
from recsys_spark.progress import log
from recsys_spark.publish import record
from recsys_spark.publish.manifest import Manifest
from recsys_spark.publish.runs import MANIFEST, Run, run_folders

POINTER = "latest.json"
_FIX = "Point it at a whole run with `recsys-spark promote --output DIR --run-id ID`."


@dataclass(frozen=True, kw_only=True)
class Pointer:
    run_id: str = ""  # for readers; the manifest says which run it is
    path: str


def latest_run(output: Folder) -> Run | None:
    pointer = jsonfile.read(output / POINTER, Pointer, _FIX)
    if pointer is None:
        return _last_published(output)
    manifest = jsonfile.read(output / pointer.path / MANIFEST, Manifest, _FIX)
    if manifest is None:
        raise InputError(f"{(output / POINTER).uri} names {pointer.path!r}, which is no whole run. {_FIX}")
    return Run(output, pointer.path, manifest)


def _last_published(output: Folder) -> Run | None:
    """Some stores replace a file by deleting and renaming, so for a moment, or after a crash, there is no pointer."""
    known = record.read(output)
    if not known or not known.baselines:
        return None
    last = known.baselines[-1]
    return next((f.run() for f in run_folders(output, last.run_id) if f.marker.started == last.started), None)


def point_to(run: Run) -> None:
    jsonfile.write(run.output / POINTER, Pointer(run_id=run.manifest.run_id, path=run.path))


def find_model(place: Folder) -> Folder:
    """The model in an output folder's latest run, in one run's folder, or in a model's own folder."""
    latest = latest_run(place)
    for folder in ((latest.folder if latest else place) / "model", place):
        if (folder / "model.json").exists() or (folder / "catalog").exists():
            manifest = jsonfile.read(place / MANIFEST, Manifest)
            if manifest and manifest.failed_gates:
                log.warning("This model's run failed its quality gates")
            return folder
    raise InputError(
        f"There is no model at {place.uri}. Give the output folder of `run` or `train`, or one of its runs."
    )
