"""What an action would do, as its preview shows it."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from rich.text import Text

from driftdesk.engine.model.actions import Outcome
from driftdesk.engine.model.patch import abridged
from driftdesk.engine.model.report import Report
from driftdesk.engine.model.wording import counted, quoted
from driftdesk.engine.types import Compared, Context
from driftdesk.engine.views.layout.text import row_counts
from driftdesk.text import plain
from driftdesk.tui.drawing.changes import change_tables
from driftdesk.tui.drawing.comparison import metric_facts
from driftdesk.tui.drawing.movers import biggest_movers, row_differences
from driftdesk.tui.drawing.report import report_state
from driftdesk.tui.drawing.words import (
    BAD,
    DIM,
    ago,
    clipped,
    diff_lines,
    facts,
    fit,
    hanging,
    heading,
    line,
)

_MOST_REASONS = 6
_MOST_NOTES = 3
_MOST_BATCHES = 50


def outcome_card(
    outcome: Outcome,
    context: Context,
    compared: Compared | None,
    touched: Sequence[str],
    width: int,
) -> list[Text]:
    """Draw a preview. `compared` sets a batch against the file that would replace it."""
    reports, diff = outcome.reports, outcome.landed_diff
    repeats = counted(outcome.collisions, "row repeats", "rows repeat")
    lines = [*_notes(context, width), *_rows(outcome, width), *_warnings(reports, width)]
    if outcome.collisions:
        lines.append(Text(f"■ {repeats} the key of another", BAD))
    lines += facts(
        [
            ("resolves", ", ".join(outcome.resolved)),
            ("opens", ", ".join(outcome.opened)),
            ("read by", ", ".join(outcome.consumers)),
            ("caution", _short_history(context, reports) if outcome.repairs else None),
            *metric_facts(reports[-1].metrics if reports and outcome.repairs else []),
            # The preview has a key for what the command line does with that flag.
            *(("note", note) for note in outcome.notes if "--landed" not in note),
        ],
        width,
    )
    if compared and reports[0].status == "held":
        lines += facts([("original", "stays as it is until this one lands")], width)
    if compared:
        lines += [heading("The file", width, "against the batch that it replaces")]
        lines += [*biggest_movers(compared, width), *row_differences(compared, width)]
    elif diff.examples:
        lines += [heading("Values", width, "a few rows")]
        lines += change_tables(diff, width, touched, context.arrived)
    if outcome.diff:
        lines += [heading("Contract", width, f"becomes v{outcome.contract_version}")]
        lines += diff_lines(outcome.diff)
    # Where all batches end alike, the first lines have said it all.
    if len({(report.status, report.rows.quarantined > 0) for report in reports}) > 1:
        lines += [heading("Batches", width, "afterwards")]
        lines += [
            line(
                f"{report.batch or 'new':<10}",
                fit(report_state(report), 12),
                row_counts(report.rows),
            )
            for report in reports[:_MOST_BATCHES]
        ]
        if len(reports) > _MOST_BATCHES:
            lines.append(Text(f"and {len(reports) - _MOST_BATCHES:,} more", DIM))
    if outcome.sql:
        lines.append(heading("SQL", width, "for your database"))
        lines += [
            text
            for statement in abridged(outcome.sql)
            for text in hanging(Text(), plain(statement), width)
        ]
    return lines


def _notes(context: Context, width: int) -> list[Text]:
    lines = []
    for incident, entry in context.notes[:_MOST_NOTES]:
        said = (clipped(entry.why), "bold yellow") if entry.why else (entry.summary, "yellow")
        who = f"{entry.actor} on {incident}, {ago(entry.at)}: "
        lines += hanging(Text("▲ ", "yellow"), line((who, "yellow"), said), width)
    if more := len(context.notes[_MOST_NOTES:]):
        lines.append(Text(f"  and {counted(more, 'more note')}, on screen 7", "yellow"))
    return lines


def _short_history(context: Context, reports: list[Report]) -> str | None:
    if context.history is None or not all(report.learning for report in reports):
        return None
    return f"only {counted(context.history, 'earlier batch', 'earlier batches')} to compare with"


def _warnings(reports: list[Report], width: int) -> list[Text]:
    """Draw the warnings on batches that would land, but for those about quarantined rows."""
    found = [
        (report.batch, finding)
        for report in reports
        for finding in report.findings
        if report.status == "landed" and finding.alarming and not finding.quarantined
    ]
    if not found:
        return []
    batches = counted(len({batch for batch, _ in found}), "batch", "batches")
    causes = {finding.cause: finding.message for _, finding in found}
    said = Text(f"▲ {batches} would have a warning", "bold yellow")
    return [said, *_reason_lines([*causes.values()], width, 3)]


def _rows(outcome: Outcome, width: int) -> list[Text]:
    reports, landed = outcome.reports, outcome.gained("landed")
    gone = {"discarded": outcome.gained("discarded"), "retracted": outcome.gained("retracted")}
    lines, diff = [], outcome.landed_diff
    if not outcome.changed:
        lines.append(Text("○ Nothing would change.", "bold"))
    elif diff.changed or (diff.left and diff.entered):
        lines += hanging(
            Text("▲ ", "yellow"), line((f"In the table: {diff.describe()}", "bold yellow")), width
        )
    elif landed > 0:
        lines.append(Text(f"● {counted(landed, 'row')} would land", "bold green"))
    elif landed < 0:
        lines.append(Text(f"▲ {counted(-landed, 'row')} would leave the table", "bold yellow"))
    lines += [
        Text(f"▲ {counted(rows, 'row')} would be {name}, and kept for undo", "yellow")
        for name, rows in gone.items()
        if rows > 0
    ]
    if held := [report for report in reports if report.status == "held"]:
        rows = counted(sum(report.rows.held + report.rows.quarantined for report in held), "row")
        lines.append(
            Text(f"■ {counted(len(held), 'batch', 'batches')} would be held ({rows})", BAD)
        )
        causes = {
            finding.cause: finding.message
            for report in held
            for finding in report.findings
            if finding.holds
        }
        lines += _reason_lines([*causes.values()], width)
    if staying := sum(report.rows.quarantined for report in reports):
        fate = "be" if outcome.gained("quarantined") > 0 else "stay"
        lines.append(Text(f"▲ {counted(staying, 'row')} would {fate} in quarantine", "bold yellow"))
        lines += _reason_lines(_reasons(reports), width)
    return lines


def _reasons(reports: list[Report]) -> list[str]:
    """Describe each broken rule once, in the words of the last batch that breaks it."""
    rows: Counter[tuple[str | None, str]] = Counter()
    words, values = {}, defaultdict[tuple[str | None, str], dict[str, int]](dict)
    for violation in (violation for report in reports for violation in report.violations):
        rule = violation.field, violation.rule
        rows[rule] += violation.rows
        words[rule] = f"{violation.field or ''} {violation.message}".strip()
        if violation.rule != "key":  # Its message already names the row with that key.
            values[rule].update(violation.values)
    return [
        f"{n:,}: {words[rule]}" + (f", but is {quoted([*values[rule]], 3)}" if values[rule] else "")
        for rule, n in rows.most_common()
    ]


def _reason_lines(reasons: list[str], width: int, most: int = _MOST_REASONS) -> list[Text]:
    shown = reasons[:most]
    if len(reasons) > most:
        shown.append(f"and {len(reasons) - most} more")
    return [
        text for reason in shown for text in hanging(Text("    "), plain(clipped(reason)), width)
    ]
