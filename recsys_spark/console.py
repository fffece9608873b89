"""What a command shows: a progress bar on a terminal, plain log lines elsewhere, and a closing summary."""

import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TaskProgressColumn, TextColumn
from tabulate import tabulate

from recsys_spark.progress import log
from recsys_spark.redaction import for_display

if TYPE_CHECKING:  # these imports are slow, and `--help` needs none of them
    from recsys_spark.publish.manifest import Manifest
    from recsys_spark.publish.publishing import Verdict


class _Redacting(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return for_display(super().format(record))


class _Bar(logging.Handler):
    def __init__(self, progress: Progress) -> None:
        super().__init__()
        self._progress = progress
        self._task = progress.add_task("Starting Spark", total=None)

    def emit(self, record: logging.LogRecord) -> None:
        facts = vars(record)
        if "stage" in facts:
            self._progress.remove_task(self._task)
            self._task = self._progress.add_task(facts["stage"], total=facts.get("of"), completed=facts.get("done", 0))
        else:
            self._progress.console.print(self.format(record).strip(), markup=False, highlight=False)


@contextmanager
def showing_progress() -> Iterator[None]:
    with ExitStack() as stack:
        handler: logging.Handler
        if sys.stderr.isatty():
            columns = SpinnerColumn(), TextColumn("{task.description}"), BarColumn(), TaskProgressColumn()
            bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty())
            handler = _Bar(stack.enter_context(bar))
            handler.setFormatter(_Redacting())
        else:
            handler = logging.StreamHandler()
            handler.setFormatter(_Redacting("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S"))
        log.addHandler(handler)
        log.setLevel(logging.INFO)
        stack.callback(log.removeHandler, handler)
        yield


def metrics_table(manifest: "Manifest") -> str:
    rows = manifest.metrics or []
    if "users" in rows[0]:
        groups = list(dict.fromkeys(row["users"] for row in rows))
        rows = sorted(rows, key=lambda row: groups.index(row["users"]))
    names = [name for name in rows[0] if name != "test_ratings" and any(row[name] is not None for row in rows)]
    cells = [
        [f"{row[n]:.4f}" if isinstance(row[n], float) else "" if row[n] is None else row[n] for n in names]
        for row in rows
    ]
    title = f"Split: {manifest.split}. Lists of {manifest.settings['recommend']['n']}."
    best = [f"Best changes: {manifest.best or 'none'}"] if manifest.best is not None else []
    return "\n".join([title, tabulate(cells, names, disable_numparse=True), *best, ""])


def summary(verdict: "Verdict") -> str:
    folder, manifest = verdict.run.folder, verdict.run.manifest
    data, rows = manifest.data, manifest.rows
    lines = [metrics_table(manifest)] if manifest.metrics else []
    lines += [f"Run {manifest.run_id} is in {folder.uri.removeprefix('file://')}"]
    lines += [f"  {name + '/':<18}{count:>13,} rows" for name, count in manifest.tables.items()]
    lines += [f"  {name}" for name in folder.names() if name not in manifest.tables and name[0] not in "._"]
    lines.append(f"From {data.ratings:,} {data.feedback} ratings by {data.users:,} users of {data.items:,} items.")
    if data.seen:
        lines.append(f"{data.seen:,} more pairs were seen but not rated: they are only hidden from lists.")
    if rows:
        lines.append(
            f"Rows: {rows.read:,} read, {rows.used:,} used, {rows.duplicates:,} duplicates, {rows.rejected:,} rejected."
        )
    if verdict.is_latest:
        lines.append("latest.json points to this run.")
    else:
        name = verdict.run.path.removeprefix("runs/")
        lines.append(f"latest.json was not moved: {verdict.why_not}. To move it, run `promote --run-id {name}`.")
    return "\n".join(lines)
