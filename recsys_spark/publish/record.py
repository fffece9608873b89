"""The lasting record of an output folder: the order of its nights, and what was published. Retention leaves it."""

from dataclasses import dataclass, field, replace

from recsys_spark.io import jsonfile
from recsys_spark.io.storage import Folder
from recsys_spark.publish import gates
from recsys_spark.publish.gates import Baseline
from recsys_spark.publish.runs import Run, run_folders

_FILE = ".recsys-spark.json"
_COMPARED_RUNS = 5
_KEPT_BASELINES = 10  # so that some are left after a rollback


@dataclass(frozen=True)
class Record:
    command: str  # the folder belongs to it
    first_started: dict[str, str] = field(default_factory=dict)  # by run id; a retry keeps its night's place
    published: list[str] = field(default_factory=list)  # the ids of all runs that the pointer has named
    standing: list[str] = field(default_factory=list)  # when each of those runs started, less those rolled back
    baselines: list[Baseline] = field(default_factory=list)  # the last runs that it named, less those rolled back

    @property
    def recent(self) -> list[Baseline]:
        return self.baselines[-_COMPARED_RUNS:]

    def place_of(self, run_id: str, started: str) -> str:
        return self.first_started.get(run_id, started)

    def with_attempt(self, run_id: str, started: str) -> "Record":
        return replace(self, first_started={run_id: started} | self.first_started)

    def following(self, run: Run) -> "Record":
        """The record once the pointer names this run, whoever moved it. A rollback forgets the runs after it."""
        known = [(baseline.run_id, baseline.started) for baseline in self.baselines]
        standing = [*(started for started in self.standing if started < run.manifest.started), run.manifest.started]
        if run.manifest.identity in known:
            return replace(self, standing=standing, baselines=self.baselines[: known.index(run.manifest.identity) + 1])
        run_id, profile = run.manifest.run_id, run.profile()
        # A run that was accepted in spite of the gates, or one from long ago, is the new normal.
        is_new_normal = bool(run.manifest.failed_gates) or any(started > run.manifest.started for _, started in known)
        earlier = [] if is_new_normal else [baseline for baseline in self.baselines if baseline.run_id != run_id]
        others = [baseline for baseline in self.recent if baseline.run_id != run_id]
        baseline = Baseline(run_id, run.manifest.started, profile, gates.agreement(profile, others))
        return replace(
            self,
            published=list(dict.fromkeys([*self.published, run_id])),
            standing=standing,
            baselines=[*earlier, baseline][-_KEPT_BASELINES:],
        )


def read(output: Folder) -> Record | None:
    return jsonfile.read(output / _FILE, Record, "Remove it, and the next run rebuilds it from the runs that are left.")


def read_or_rebuild(output: Folder, command: str) -> Record:
    """An output of format 1 has a record that names only its command. Its runs tell the rest."""
    record = read(output)
    if record and record.first_started:
        return record
    folders = run_folders(output)
    runs = [run for folder in folders if (run := folder.run())]
    record = Record(runs[-1].manifest.command if runs else command)
    for folder in folders:
        record = record.with_attempt(folder.marker.run_id, folder.marker.started)
    for run in runs:
        if not run.manifest.failed_gates and run.manifest.settings["publish"]["latest"]:
            record = record.following(run)
    return record


def write(output: Folder, record: Record) -> None:
    jsonfile.write(output / _FILE, record)
