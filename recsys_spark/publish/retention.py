"""Removing what this product wrote and no longer needs. A folder without its marker is never touched."""

from collections import Counter
from datetime import UTC, datetime, timedelta

from recsys_spark.errors import WORKING_FOLDER_PREFIX
from recsys_spark.io.storage import Folder
from recsys_spark.progress import log
from recsys_spark.publish import pointer, record
from recsys_spark.publish.record import Record
from recsys_spark.publish.runs import MANIFEST, MARKER, SCRATCH, Run, RunFolder, folder_name, read_marker, run_folders

_ABANDONED_AFTER = timedelta(days=7)


def _remove(run: RunFolder) -> None:
    """The manifest first and the marker last, so that an interrupted removal leaves nothing whole and nothing lost."""
    (run.folder / MANIFEST).delete()
    for name in run.folder.names():
        if name != MARKER:
            (run.folder / name).delete()
    run.folder.delete()


def remove_unfinished(folders: list[RunFolder]) -> None:
    for run in folders:
        if not run.is_sealed():
            (run.folder / MARKER).delete()  # first, so that an attempt that is still alive cannot seal it
            run.folder.delete()


def remove_scratch(scratch: Folder) -> None:
    """A run's scratch folder, and the folder under `engine.scratch` that its marker names."""
    marker = read_marker(scratch)
    if marker and marker.working_folder and marker.working_folder.rpartition("/")[2].startswith(WORKING_FOLDER_PREFIX):
        scratch.elsewhere(marker.working_folder).delete()
    scratch.delete()


def remove_abandoned(output: Folder) -> None:
    """What killed runs left, once no retry can be expected."""
    long_ago = (datetime.now(UTC) - _ABANDONED_AFTER).isoformat()
    for scratch in (output / SCRATCH / name for name in (output / SCRATCH).names()):
        marker = read_marker(scratch)
        if marker and marker.started < long_ago:
            remove_unfinished([run for run in run_folders(output, marker.run_id) if run.marker.started < long_ago])
            remove_scratch(scratch)


def keep_newest(current: Run, count: int) -> None:
    """Keep the latest run, the current one, and the `count` newest of each kind."""
    output = current.output
    with output.locked():
        known, latest = record.read_or_rebuild(output, current.manifest.command), pointer.latest_run(output)
        protected = {run.manifest.identity for run in (current, latest) if run}
        newest_first = sorted(
            run_folders(output), key=lambda run: known.place_of(run.marker.run_id, run.marker.started)
        )[::-1]
        seen: Counter[str] = Counter()
        for run in newest_first:
            # A run has its scratch folder until it is sealed, so that is looked at before the manifest.
            may_go_on = (output / SCRATCH / folder_name(run.marker.run_id)).exists()
            if not run.is_sealed():
                if not may_go_on:
                    _remove(run)
                continue
            kind = _kind(run, known)
            seen[kind] += 1
            if seen[kind] > count and (run.marker.run_id, run.marker.started) not in protected:
                log.info("Removing the old run %s", run.path)
                _remove(run)


def _kind(folder: RunFolder, known: Record) -> str:
    """Runs that cannot be served must not push out those that readers may still use, or that one may roll back to."""
    run = folder.run()
    if run and run.manifest.started in known.standing:
        return "published"
    if run is None or run.manifest.failed_gates:
        return "failed"
    return "rolled back or out of turn" if run.manifest.settings["publish"]["latest"] else "backfill"
