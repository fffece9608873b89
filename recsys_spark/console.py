"""What a command shows: a progress bar on a terminal, plain log lines elsewhere, and a closing summary."""

import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from recsys_spark.progress import log
from recsys_spark.redaction import redact


class _Redacting(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return str(redact(super().format(record)))


class _Bar(logging.Handler):
    def __init__(self, progress: Progress) -> None:
        super().__init__()
        self._progress = progress
        self._task = progress.add_task("Starting Spark", total=None)

    def emit(self, record: logging.LogRecord) -> None:
        facts = vars(record)
        if "stage" in facts:
            self._progress.remove_task(self._task)
            self._task = self._progress.add_task(record.getMessage(), total=None)
        elif "done" in facts:
            self._progress.update(self._task, completed=facts["done"], total=facts["of"])
        else:
            self._progress.console.print(self.format(record).strip(), markup=False, highlight=False)


@contextmanager
def showing_progress() -> Iterator[None]:
    with ExitStack() as stack:
        handler: logging.Handler
        if sys.stderr.isatty():
            columns = SpinnerColumn(), TextColumn("{task.description}"), BarColumn(), TimeElapsedColumn()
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


def summary(uri: str, manifest: dict[str, Any], others: list[str], latest: bool) -> str:
    data, rows = manifest["data"], manifest["rows"]
    lines = [f"Run {manifest['run_id']} is in {uri.removeprefix('file://')}"]
    lines += [f"  {name + '/':<18}{count:>13,} rows" for name, count in manifest["tables"].items()]
    lines += [f"  {name}" for name in others if name not in manifest["tables"]]
    lines.append(
        f"From {data['ratings']:,} {data['feedback']} ratings by {data['users']:,} users of {data['items']:,} items."
    )
    if rows:
        lines.append(
            "Rows: {read:,} read, {used:,} used, {duplicates:,} duplicates, {rejected:,} rejected.".format(**rows)
        )
    lines.append("latest.json points to this run." if latest else "latest.json was not moved.")
    return str(redact("\n".join(lines)))
