"""Printing results for people. They go to stdout.

Rich is imported on first use, so that a command that prints JSON never loads it.
"""

import sys
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from functools import cache
from typing import TYPE_CHECKING, NamedTuple, assert_never

from driftdesk.engine.model.actions import Outcome
from driftdesk.engine.model.diff import LandedDiff
from driftdesk.engine.model.patch import abridged
from driftdesk.engine.model.report import Report
from driftdesk.engine.model.wording import counted, span
from driftdesk.engine.views.layout import blocks
from driftdesk.engine.views.layout.report import headline
from driftdesk.engine.views.layout.text import number, row_counts

if TYPE_CHECKING:
    from rich.console import Console

    from driftdesk.engine.types import Incident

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
_INDENT = " " * 11


class Styled(NamedTuple):
    """Text to print in a style, such as `bold red`."""

    text: object
    style: str


class Count(int):
    """A number to print with thousands separators."""


@cache
def console() -> "Console":
    from rich.console import Console

    # In a pipe, a line is never wrapped or cut, so that grep finds all of it.
    return Console(highlight=False, width=None if sys.stdout.isatty() else 100_000)


def say(*parts: str | tuple[object, str]) -> None:
    """Print one line. Each part is a text, or a text and its style, and is escaped."""
    from rich.text import Text

    from driftdesk.text import plain

    texts = [plain(part[0], part[1]) if isinstance(part, tuple) else plain(part) for part in parts]
    console().print(Text.assemble(*texts), soft_wrap=True)


def state(word: str, width: int = 0) -> Styled:
    """Give a status or a severity its colour, and pad it to a width."""
    return Styled(word.ljust(width), STYLES.get(word, "dim"))


def ago(moment: datetime | None) -> str:
    if moment is None:
        return "never"
    age = datetime.now(UTC) - moment
    return f"{span(age)} ago" if age.total_seconds() >= 0 else f"in {span(age)}"


def table(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Print a table, with the columns of numbers set flush right."""
    from rich.table import Table
    from rich.text import Text

    from driftdesk.text import plain

    grid = Table(box=None, pad_edge=False, header_style="bold")
    for index, heading in enumerate(headings):
        numeric = bool(rows) and all(isinstance(row[index], int | float | None) for row in rows)
        grid.add_column(plain(heading), justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        grid.add_row(*(plain(cell.text, cell.style) for cell in map(_styled, row)))
    for line in console().render_lines(grid, pad=False):
        text = Text.assemble(*((segment.text, segment.style or "") for segment in line))
        text.rstrip()
        console().print(text, soft_wrap=True)


def _styled(value: object) -> Styled:
    if isinstance(value, Styled):
        return value
    if value is None:
        return Styled("NULL", "dim")
    return Styled(f"{value:,}" if isinstance(value, Count) else value, "")


def print_blocks(page: Iterable[blocks.Block]) -> None:
    """Render a report's blocks on the terminal."""
    for block in page:
        match block:
            case blocks.Summary(report):
                _print_summary(report, report.source)
            case blocks.Heading(title, note):
                say((title, "bold"), (f"  {note}" if note else "", "dim"))
            case blocks.Facts(facts):
                for label, text in facts:
                    if text:
                        say("  ", state(label, 9), text)
            case blocks.Entry():
                say("  ", state(block.state, 9), block.message)
                for label, text in block.facts or []:
                    if text:
                        say((f"{_INDENT}{label + ':':10}", "dim"), f" {text}")
            case blocks.Metrics(metrics):
                for metric in metrics:
                    reading = f"{metric.name} reads {number(metric.value)}"
                    if metric.usual is not None:
                        reading += f" where about {number(metric.usual)} is usual"
                    say("  ", state("metric", 9), reading)
            case _:
                assert_never(block)


def _print_summary(report: Report, origin: str | None, note: str = "") -> None:
    status: str = report.status
    if report.batch is None:
        status = {"landed": "would land", "held": "would be held"}.get(status, status)
    damaged = report.status == "observed" and any(finding.holds for finding in report.findings)
    counts = "already delivered" if report.status == "skipped" else row_counts(report.rows)
    say(
        (f"{report.batch or 'check'}  ", "bold"),
        (status, STYLES.get("critical" if damaged else report.status, "dim")),
        f"  {origin}  {counts}" if origin else f"  {counts}",
        (note, "dim"),
    )


def print_report(report: Report, *, hints: bool = True) -> None:
    """Print a load's result in brief: a line for the batch, and one for each finding."""
    learning = report.learning and report.status != "skipped"
    _print_summary(report, report.file, "  (learning)" if learning else "")
    print_blocks([blocks.Facts([("repair", repair) for repair in report.repairs])])
    if report.landed_diff:
        print_landed_diff(report.landed_diff)
    for finding in report.findings:
        print_blocks([headline(finding)])
        if hints and finding.alarming and finding.action:
            say((f"{_INDENT}{finding.action}", "dim"))
    if hints:
        print_fix_hint(report)
    if any(finding.alarming for finding in report.findings):
        print_blocks([blocks.Metrics(report.metrics)])


def print_missed_deadlines(incidents: Iterable["Incident"]) -> None:
    for incident in incidents:
        if incident.by_the_clock:
            say(state("overdue", 9), f" {incident.incident}: {incident.finding.message}")


def print_fix_hint(report: Report) -> None:
    if report.batch and any(finding.fix and finding.alarming for finding in report.findings):
        say((f"{_INDENT}To apply the suggested fix: driftdesk fix {report.batch}", "dim"))


def print_landed_diff(diff: LandedDiff) -> None:
    """Print the totals, with examples if rows that had landed have left or changed."""
    disturbed = diff.left or diff.changed
    say("  ", ("landing  ", "yellow" if disturbed else "dim"), diff.describe())
    if disturbed:
        for example in diff.examples:
            say((f"{_INDENT}{example.batch} row {example.row} ", "dim"), example.describe())


def print_diff(diff: str) -> None:
    """Print the lines of a unified diff, without its file names."""
    for line in diff.splitlines()[2:]:
        say((line, {"+": "green", "-": "red"}.get(line[:1], "dim")))


def print_sql(script: str, file: str | None) -> None:
    """Print a script. A terminal gets the first rows of each list, and a pipe gets all."""
    lines = abridged(script) if sys.stdout.isatty() else script.splitlines()
    for line in lines:
        say((line, "cyan"))
    if file:
        say("  ", state("saved", 9), file)


def print_outcome(outcome: Outcome, *, dry_run: bool) -> None:
    """Print what an action did, or in a dry run would do."""
    print_diff(outcome.diff)
    shown = sorted(outcome.reports, key=lambda report: report.status != "held")[:_MOST_BATCHES]
    for report in (report for report in outcome.reports if report in shown):
        live = report.status in ("landed", "held", "observed")
        alarming = [finding for finding in report.findings if finding.alarming and live]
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
