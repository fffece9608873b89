"""Moving the pointer: by the gates' verdict, or at a person's word.

The pointer is written first and the record after it. Every decision starts by bringing the record up to the pointer,
so a run that was killed between the two, or a pointer that was edited by hand, needs no special case.
"""

from dataclasses import asdict, dataclass, field, replace

from recsys_spark.config.settings import Settings
from recsys_spark.errors import InputError, StorageError
from recsys_spark.io import jsonfile
from recsys_spark.io.storage import Folder
from recsys_spark.progress import log
from recsys_spark.publish import gates, pointer, record
from recsys_spark.publish.changes import Churn
from recsys_spark.publish.record import Record
from recsys_spark.publish.runs import MANIFEST, Attempt, Run, run_folders


@dataclass(frozen=True)
class Verdict:
    run: Run
    is_latest: bool
    why_not: str = ""  # of a run that failed no gate
    failed_gates: list[str] = field(default_factory=list)


def _current(output: Folder, command: str) -> tuple[Record, Run | None]:
    known, latest = record.read_or_rebuild(output, command), pointer.latest_run(output)
    return known.following(latest) if latest else known, latest


def announce(attempt: Attempt) -> None:
    """Before any work: check that the folder is this command's and can be written, and take a place in its order."""
    output = attempt.output
    try:
        with output.locked():
            known, _ = _current(output, attempt.command)
            if known.command != attempt.command and run_folders(output):
                raise InputError(
                    f"{output.uri} belongs to `{known.command}`. Give `{attempt.command}` an --output of its own."
                )
            record.write(output, replace(known, command=attempt.command).with_attempt(attempt.run_id, attempt.started))
    except (PermissionError, NotADirectoryError, FileExistsError) as error:
        raise InputError(f"Cannot write to {output.uri}: {error}") from None


def judge(run: Run, settings: Settings) -> Verdict:
    """Point to the run if it is next in order and passes the gates. A repeat is judged afresh."""
    with run.output.locked():
        known, latest = _current(run.output, run.manifest.command)
        if latest and latest.manifest.identity == run.manifest.identity:
            if not (run.output / pointer.POINTER).exists():
                pointer.point_to(run)
            return Verdict(run, is_latest=True)
        if not (run.folder / MANIFEST).exists():
            raise StorageError(f"Run {run.manifest.run_id} was removed before it could be published. Run it again.")
        why_not = _out_of_turn(run, latest, known) if settings.publish.latest else "publish.latest is false"
        # A run of another day is not compared with the recent ones.
        churn = Churn.of(run.lists_profile(), latest.lists_profile()) if latest and not why_not else None
        failed = gates.failures(settings.gates, run.profile(), [] if why_not else known.recent, churn)
        if why_not and not failed and run.manifest.failed_gates and settings.publish.latest:
            failed = run.manifest.failed_gates  # nothing has cleared it
        run = _with_verdict(run, failed, settings)
        if not failed and not why_not:
            _move_pointer(run, known)
        return Verdict(run, not failed and not why_not, why_not, failed)


def _out_of_turn(run: Run, latest: Run | None, known: Record) -> str:
    if latest is None:
        return ""
    own, current = run.manifest, latest.manifest
    if own.run_id == current.run_id:
        return "a later attempt at this run is published" if own.started < current.started else ""
    if known.place_of(*own.identity) < known.place_of(*current.identity):
        return f"run {current.run_id} is of a later night"
    return "a run of this id was rolled back" if own.run_id in known.published else ""


def _with_verdict(run: Run, failed: list[str], settings: Settings) -> Run:
    """The manifest gives the last verdict, and the settings under which it was made."""
    judged_by = {"gates": asdict(settings.gates), "publish": asdict(settings.publish)}
    manifest = replace(run.manifest, failed_gates=failed, settings=run.manifest.settings | judged_by)
    if manifest != run.manifest:
        jsonfile.write(run.folder / MANIFEST, manifest, indent=1)
    return replace(run, manifest=manifest)


def _move_pointer(run: Run, known: Record) -> None:
    pointer.point_to(run)
    record.write(run.output, known.following(run))


def run_to_promote(output: Folder, run_id: str) -> Run:
    """The last whole run of this id, or the one in this folder: `runs/NAME`, or just a NAME that is no id."""
    folders = run_folders(output)
    named = [
        folder for folder in folders if run_id in (folder.marker.run_id, folder.path.removeprefix("runs/"), folder.path)
    ]
    runs = [run for folder in named if (run := folder.run())]
    if not runs:
        whole = [run for folder in folders[-10:] if (run := folder.run())]
        others = (
            ", ".join(
                run.path.removeprefix("runs/") + " (failed a gate)" * bool(run.manifest.failed_gates) for run in whole
            )
            or "none"
        )
        raise InputError(f"{output.uri} has no whole run {run_id!r}. Its latest whole runs: {others}.")
    return runs[-1]


def promote(run: Run) -> None:
    """No gate is asked. This is also how a damaged pointer is mended."""
    with run.output.locked():
        if damage := run.damage():
            raise InputError(f"Run {run.manifest.run_id} is not whole: {damage} Promote another.")
        try:
            known, latest = _current(run.output, run.manifest.command)
        except InputError:
            known, latest = record.read_or_rebuild(run.output, run.manifest.command), None
        if latest:
            log.info("latest.json moves from %s to %s", latest.path, run.path)
        for complaint in run.manifest.failed_gates:
            log.warning("Accepted in spite of a gate: %s", complaint)
        record.write(run.output, known)  # first, so that the run which is rolled back is known to have been published
        _move_pointer(run, known)
