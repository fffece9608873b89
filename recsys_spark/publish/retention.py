"""Removing what this product wrote and no longer needs. A folder without its marker is never touched."""

from collections import Counter
from datetime import UTC, datetime, timedelta

from recsys_spark.progress import log
from recsys_spark.publish.runs import MANIFEST, MARKER, POINTER, PUBLISHED, SCRATCH, Written, read_json, written_runs
from recsys_spark.storage import Folder

_ABANDONED_AFTER = timedelta(days=7)


def _remove(output: Folder, run: Written) -> None:
    (output / run.path / MANIFEST).delete()  # first, so that what is left of an interrupted removal is not whole
    (output / run.path).delete()


def remove_unfinished(output: Folder, runs: list[Written]) -> None:
    for run in runs:
        if not run.manifest:
            (output / run.path / MARKER).delete()  # first, so that an attempt that is still alive cannot seal it
            (output / run.path).delete()


def remove_abandoned(output: Folder) -> None:
    """What killed runs left, once no retry can be expected."""
    before = datetime.now(UTC) - _ABANDONED_AFTER
    for scratch in (output / SCRATCH / name for name in (output / SCRATCH).names()):
        if (marker := read_json(scratch / MARKER)) and datetime.fromisoformat(marker["started"]) < before:
            attempts = [run for run in written_runs(output) if run.run_id == marker["run_id"] and run.started < before]
            remove_unfinished(output, attempts)
            scratch.delete()


def keep_newest(output: Folder, count: int, current: str) -> None:
    """Keep the latest run, the current one, and the `count` newest of each kind: nightly, backfill and failed."""
    with output.locked():
        kept = {current, (read_json(output / POINTER) or {}).get("path")}
        runs = sorted(written_runs(output), key=lambda run: run.started, reverse=True)
        for run in runs:
            if not run.manifest and (output / run.path / PUBLISHED).exists():  # an interrupted removal left it
                _remove(output, run)
        whole = [run for run in runs if run.manifest]
        seen: Counter[tuple[bool, bool]] = Counter()
        for run in whole:
            assert run.manifest is not None
            seen[kind := (bool(run.manifest["failed_gates"]), run.manifest["settings"]["publish"]["latest"])] += 1
            if seen[kind] > count and run.path not in kept:
                log.info("Removing the old run %s", run.path)
                _remove(output, run)
