"""What a command shows: a progress bar on a terminal, plain log lines elsewhere, and a closing summary."""

import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TaskProgressColumn, TextColumn
from tabulate import tabulate

from recsys_spark.progress import log
from recsys_spark.redaction import for_display

if TYPE_CHECKING:  # these imports are slow, and `--help` needs none of them
    from recsys_spark.publish.manifest import Findings, Manifest
    from recsys_spark.publish.publishing import Verdict
    from recsys_spark.ranking.ranker import RehearsalFigures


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


def _number(value: object) -> str:
    return f"{value:.4f}" if isinstance(value, float) else "" if value is None else str(value)


def _gap(row: dict[str, Any], metric: str, baseline: str) -> str:
    value, low, high = (row[f"{metric}_{part}"] for part in ("difference", "low", "high"))
    if value is None:
        return "baseline" * (row["method"] == baseline)
    return f"{value:+.4f}" + ("" if low is None else f" ({low:+.4f}, {high:+.4f})")


def comparison_table(findings: "Findings", n: int) -> str:
    """All users together, the best lists first. The groups of users and the other metrics are in the report."""
    rows = [row for row in findings.metrics or [] if row["users"] == "all"]
    rows.sort(key=lambda row: (row["ndcg"] is None, -(row["ndcg"] or 0), row["rmse"] or 0))
    columns = {"method": [row["method"] for row in rows]}
    for metric, baseline in (findings.baselines or {}).items():
        columns[f"nDCG@{n}" if metric == "ndcg" else "RMSE"] = [_number(row[metric]) for row in rows]
        columns[f"minus {baseline} (95%)"] = [_gap(row, metric, baseline) for row in rows]
    title = f"Split: {findings.split}. {rows[0]['test_ratings']:,} held-out rows of {rows[0]['test_users']:,} users."
    return "\n".join([title, tabulate(columns, "keys", disable_numparse=True), "", f"Verdict: {findings.verdict}"])


def _trials_table(manifest: "Manifest") -> str:
    rows = manifest.metrics or []
    names = [name for name in rows[0] if any(row[name] is not None for row in rows)]
    table = tabulate([[_number(row[name]) for name in names] for row in rows], names, disable_numparse=True)
    title = f"Split: {manifest.split}. Lists of {manifest.settings['recommend']['n']}."
    return "\n".join([title, table, f"Best changes: {manifest.best or 'none'}", ""])


def _about_rehearsal(figures: "RehearsalFigures") -> Iterator[str]:
    if figures.judged_users:
        yield (
            f"Rehearsal on {figures.judged_users:,} users' held-out rows: nDCG@10 {figures.ndcg:.4f}, "
            f"and {figures.chart_ndcg:.4f} for `trending`."
        )
    if not figures.fitted_users:
        yield "There was too little to learn from, so the ranker has fixed weights."


def summary(verdict: "Verdict") -> str:
    folder, manifest = verdict.run.folder, verdict.run.manifest
    data, rows = manifest.data, manifest.rows
    lines = [_trials_table(manifest)] if manifest.best is not None else []
    lines += [f"Run {manifest.run_id} is in {folder.uri.removeprefix('file://')}"]
    lines += [f"  {name + '/':<18}{count:>13,} rows" for name, count in manifest.tables.items()]
    lines += [f"  {name}" for name in folder.names() if name not in manifest.tables and name[0] not in "._"]
    lines.append(
        f"From {data.ratings:,} {data.feedback} ratings by {data.users:,} users of {data.items:,} rated items."
    )
    if data.seen:
        why = "only seen, refunded or disliked" if data.feedback == "implicit" else "seen but not rated"
        lines.append(f"{data.seen:,} more pairs were {why}: they count as seen, and as no pick.")
    lines += [f"  {kind}" for kind in data.events]
    if data.guests:
        lines.append(f"{data.guests:,} rows are guests': they count toward trends and baskets.")
    if data.unlisted:
        fate = "hidden" if manifest.settings["rules"]["unlisted_items"] == "hide" else "still offered"
        lines.append(f"{data.unlisted:,} rated items are not in the item table, and are {fate}.")
    if rows:
        repeats = f"{rows.duplicates:,} duplicates" + " (added up)" * (
            data.feedback == "implicit" and rows.duplicates > 0
        )
        lines.append(f"Rows: {rows.read:,} read, {rows.used:,} used, {repeats}, {rows.rejected:,} rejected.")
    if manifest.rehearsal and "model" in folder.names():
        lines += _about_rehearsal(manifest.rehearsal)
    if changes := manifest.changes:
        before, now = changes.before, changes.now
        growth = f"{now.ratings - before.ratings:+,} ratings, {now.users - before.users:+,} users"
        churn = f"; {changes.churn.new_share:.0%} of a list is new, on average" if changes.churn else ""
        lines.append(f"Since run {changes.since}: {growth}{churn}.")
    if verdict.is_latest:
        lines.append("latest.json points to this run.")
    else:
        name = verdict.run.path.removeprefix("runs/")
        lines.append(f"latest.json was not moved: {verdict.why_not}. To move it, run `promote --run-id {name}`.")
    if manifest.verdict:
        lines += ["", comparison_table(manifest, manifest.settings["recommend"]["n"])]
    return "\n".join(lines)
