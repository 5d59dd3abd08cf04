"""Printing results for people. Results go to stdout, progress to stderr."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cache

from rich.console import Console
from rich.text import Text

from driftdesk.engine.model.actions import Outcome
from driftdesk.engine.model.diff import LandedDiff
from driftdesk.engine.model.patch import abridged
from driftdesk.engine.model.report import Finding, Report, Rows
from driftdesk.engine.model.wording import counted, span
from driftdesk.text import number, plain

STYLES = {
    "critical": "bold red",
    "held": "bold red",
    "broken": "bold red",
    "overdue": "bold red",
    "warn": "yellow",
    "landed": "green",
    "observed": "green",
    "ok": "green",
}
_MOST_BATCHES = 10


@cache
def console() -> Console:
    # In a pipe, a line is never wrapped or cut, so that grep finds all of it.
    return Console(highlight=False, width=None if sys.stdout.isatty() else 100_000)


def say(*parts: str | Text | tuple[object, str]) -> None:
    texts = [
        p if isinstance(p, Text) else plain(*p) if isinstance(p, tuple) else plain(p) for p in parts
    ]
    console().print(Text.assemble(*texts), soft_wrap=True)


def state(word: str, width: int = 0) -> Text:
    return plain(word.ljust(width), STYLES.get(word, "dim"))


def ago(moment: datetime | None) -> str:
    if moment is None:
        return "never"
    age = datetime.now(UTC) - moment
    return f"{span(age)} ago" if age.total_seconds() >= 0 else f"in {span(age)}"


def table(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Columns of numbers are set flush right."""
    from rich.table import Table

    grid = Table(box=None, pad_edge=False, header_style="bold")
    for index, heading in enumerate(headings):
        numeric = bool(rows) and all(isinstance(row[index], int | float | None) for row in rows)
        grid.add_column(plain(heading), justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        grid.add_row(*(cell if isinstance(cell, Text) else _cell(cell) for cell in row))
    for line in console().render_lines(grid, pad=False):
        text = Text.assemble(*((segment.text, segment.style or "") for segment in line))
        text.rstrip()
        console().print(text, soft_wrap=True)


def _cell(value: object) -> Text:
    return (
        plain("NULL", "dim")
        if value is None
        else plain(f"{value:,}" if type(value) is Count else value)
    )


class Count(int):
    """A number to print with thousands separators."""


def row_counts(rows: Rows) -> str:
    places = [f"{n:,} {name}" for name, n in rows.model_dump().items() if n and name != "read"]
    return counted(rows.read, "row") + (f": {', '.join(places)}" if places else "")


def print_report(report: Report, *, full: bool = False, hints: bool = True) -> None:
    counts = "already delivered" if report.status == "skipped" else row_counts(report.rows)
    learning = "  (learning)" * (report.learning and report.status != "skipped")
    verb = {"landed": "would land", "held": "would be held"} if report.batch is None else {}
    damaged = report.status == "observed" and any(f.holds for f in report.findings)
    tone = "critical" if damaged else report.status
    say(
        (f"{report.batch or 'check'}  ", "bold"),
        (verb.get(report.status, report.status), STYLES.get(tone, "dim")),
        f"  {report.file + '  ' if report.file else ''}{counts}",
        (learning, "dim"),
    )
    if full:
        arrived = f"{report.arrived_at:%Y-%m-%d %H:%M} UTC"
        say(
            (
                f"  {report.source}, contract version {report.contract_version}, arrived {arrived}",
                "dim",
            )
        )
    for repair in report.repairs:
        say("  ", state("repair", 9), repair)
    if report.landed_diff:
        print_landed_diff(report.landed_diff)
    for finding in report.findings:
        print_finding(finding, full=full)
        if hints and finding.alarming and finding.action:
            say((f"{'':11}{finding.action}", "dim"))
    if hints and report.batch and any(f.fix and f.alarming for f in report.findings):
        say((f"{'':11}To apply the suggested fix: driftdesk fix {report.batch}", "dim"))
    if full or any(finding.alarming for finding in report.findings):
        for metric in report.metrics:
            usual = "" if metric.usual is None else f" where about {number(metric.usual)} is usual"
            say("  ", state("metric", 9), f"{metric.name} reads {number(metric.value)}{usual}")


def print_finding(finding: Finding, *, full: bool = False) -> None:
    say("  ", state("accepted" if finding.accepted else finding.severity, 9), finding.message)
    if not full:
        return
    details = {
        "expected": finding.expected,
        "observed": finding.observed,
        "owner": finding.owner,
        "runbook": finding.runbook,
        "fix": finding.fix and finding.fix.describe(),
    }
    for example in finding.examples:
        shown = ", ".join(
            f"{name} = {'null' if v is None else v}" for name, v in example.values.items()
        )
        details[f"row {example.row}"] = shown or "(see driftdesk quarantine)"
    for label, text in details.items():
        if text:
            say((f"{'':11}{label + ':':10}", "dim"), f" {text}")


def print_landed_diff(diff: LandedDiff) -> None:
    say("  ", ("landing  ", "yellow" if diff.left or diff.changed else "dim"), diff.describe())
    for each in diff.examples if diff.left or diff.changed else ():
        say((f"{'':11}{each.batch} row {each.row} ", "dim"), each.describe())


def print_diff(diff: str) -> None:
    for line in diff.splitlines()[2:]:
        say((line, {"+": "green", "-": "red"}.get(line[:1], "dim")))


def print_sql(script: str, file: str | None) -> None:
    """A terminal gets the first rows of each list. A pipe gets all of it."""
    for line in abridged(script) if sys.stdout.isatty() else script.splitlines():
        say((line, "cyan"))
    if file:
        say("  ", state("saved", 9), file)


def print_outcome(outcome: Outcome, *, dry_run: bool) -> None:
    print_diff(outcome.diff)
    shown = sorted(outcome.reports, key=lambda report: report.status != "held")[:_MOST_BATCHES]
    for report in (report for report in outcome.reports if report in shown):
        live = report.status in ("landed", "held", "observed")
        alarming = [f for f in report.findings if f.alarming and live]
        print_report(report.but(findings=alarming, learning=False, landed_diff=None), hints=False)
    if more := len(outcome.reports) - len(shown):
        say((f"and {counted(more, 'more batch', 'more batches')}", "dim"))
    if outcome.landed_diff:
        print_landed_diff(outcome.landed_diff)
    if outcome.sql and (dry_run or outcome.sql_file):
        print_sql(outcome.sql, outcome.sql_file)
    for note in outcome.notes:
        say("  ", state("note", 9), note)
    if outcome.collisions:
        say(state("warn"), f" Keys collide in {counted(outcome.collisions, 'row')}.")
    if outcome.consumers:
        say(f"Read by: {', '.join(outcome.consumers)}")
    label = "Dry run, nothing written" if dry_run else f"Commit {outcome.commit}"
    say((f"{label}: " if outcome.changed else "", "bold"), outcome.summary)
    if outcome.resolved:
        say(f"{'Would resolve' if dry_run else 'Resolved'} {', '.join(outcome.resolved)}")


@contextmanager
def progress(label: str) -> Iterator[Callable[[float], None]]:
    """A bar on a terminal's stderr, and nothing elsewhere. It takes the share that is done."""
    if not sys.stderr.isatty():
        yield lambda done: None
        return
    from rich import progress as bars

    columns = (bars.TextColumn("{task.description}", markup=False), bars.BarColumn())
    with bars.Progress(
        *(*columns, bars.TaskProgressColumn(), bars.TimeRemainingColumn()),
        # Sharing the console keeps results above the bar.
        console=console() if sys.stdout.isatty() else Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(label, total=1)
        yield lambda done: bar.update(task, completed=done)
