"""What an action would do, as its preview shows it."""

from collections import Counter

from rich.text import Text

from driftdesk.engine.model.actions import Outcome
from driftdesk.engine.model.report import Report
from driftdesk.engine.model.wording import counted, quoted
from driftdesk.text import plain
from driftdesk.tui.drawing.comparison import metric_facts
from driftdesk.tui.drawing.report import row_counts
from driftdesk.tui.drawing.words import (
    BAD,
    DIM,
    clipped,
    diff_lines,
    facts,
    fit,
    hanging,
    heading,
    line,
    state,
)

_MOST_REASONS = 6
_MOST_BATCHES = 50


def outcome_card(outcome: Outcome, width: int) -> list[Text]:
    reports = outcome.reports
    edits = bool(outcome.diff or outcome.repairs)
    collisions = Text(f"{counted(outcome.collisions, 'row')} collide", BAD)
    lines = _rows(outcome, width) + facts(
        [
            (
                "keys",
                collisions if outcome.collisions else "no collisions" * bool(reports or edits),
            ),
            ("read by", ", ".join(outcome.consumers) or "no declared consumer" * edits),
            ("resolves", ", ".join(outcome.resolved)),
            *metric_facts(reports[-1].metrics if reports and outcome.repairs else []),
        ],
        width,
    )
    if outcome.diff:
        lines += [Text(), heading("Contract", width, f"becomes v{outcome.contract_version}")]
        lines += diff_lines(outcome.diff)
    if reports:
        lines += [Text(), heading("Batches", width, "afterwards")]
        lines += [
            line(f"{each.batch or 'new':<10}", fit(state(each.status), 12), row_counts(each.rows))
            for each in reports[:_MOST_BATCHES]
        ]
    if len(reports) > _MOST_BATCHES:
        lines.append(Text(f"and {len(reports) - _MOST_BATCHES:,} more", DIM))
    return lines


def _rows(outcome: Outcome, width: int) -> list[Text]:
    reports, landed = outcome.reports, outcome.gained("landed")
    gone = {"discarded": outcome.gained("discarded"), "retracted": outcome.gained("retracted")}
    lines = []
    if not outcome.changed:
        lines.append(Text("○ Nothing would change.", "bold"))
    elif landed > 0:
        lines.append(Text(f"● {counted(landed, 'row')} would land", "bold green"))
    elif landed < 0:
        lines.append(Text(f"▲ {counted(-landed, 'row')} would leave landing", "bold yellow"))
    elif (reports or outcome.diff) and not any(gone.values()):
        lines.append(Text("○ No more rows would land", "bold"))
    lines += [
        Text(f"▲ {counted(rows, 'row')} would be {name}, and kept for undo", "yellow")
        for name, rows in gone.items()
        if rows > 0
    ]
    if held := [each for each in reports if each.status == "held"]:
        rows = counted(sum(each.rows.held + each.rows.quarantined for each in held), "row")
        lines.append(
            Text(f"■ {counted(len(held), 'batch', 'batches')} would be held ({rows})", BAD)
        )
        causes = {f.cause: f.message for each in held for f in each.findings if f.holds}
        lines += _because([*causes.values()], width)
    if staying := sum(each.rows.quarantined for each in reports):
        lines.append(Text(f"▲ {counted(staying, 'row')} would stay in quarantine", "bold yellow"))
        lines += _because(_reasons(reports), width)
    return lines


def _reasons(reports: list[Report]) -> list[str]:
    rows: Counter[str] = Counter()
    values: dict[str, dict[str, int]] = {}
    for violation in (each for report in reports for each in report.violations):
        rule = f"{violation.field or ''} {violation.message}".strip()
        rows[rule] += violation.rows
        values.setdefault(rule, {}).update(violation.values)
    return [
        f"{n:,}: {rule}" + (f", but is {quoted([*values[rule]], 3)}" if values[rule] else "")
        for rule, n in rows.most_common()
    ]


def _because(reasons: list[str], width: int) -> list[Text]:
    shown = reasons[:_MOST_REASONS]
    shown += [f"and {len(reasons) - len(shown)} more"] * (len(reasons) > len(shown))
    return [text for each in shown for text in hanging(Text("    "), plain(clipped(each)), width)]
