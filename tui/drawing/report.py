"""A batch's drift report."""

from rich.text import Text

from driftdesk.engine.model.report import Finding, Report, Rows
from driftdesk.engine.model.wording import counted
from driftdesk.engine.views.drift import DriftReport
from driftdesk.text import plain
from driftdesk.tui.drawing.comparison import comparison, metric_facts
from driftdesk.tui.drawing.words import (
    DIM,
    ago,
    clipped,
    facts,
    fit,
    hanging,
    heading,
    line,
    state,
    when,
    widest,
)

_FEW_FINDINGS = 2
"""With more, they are first listed, so that one screen shows them all."""
_SIGNS = {
    "added": ("+", "green"),
    "missing": ("-", "red"),
    "renamed": ("~", "yellow"),
    "retyped": ("!", "red"),
}


def row_counts(rows: Rows) -> str:
    places = [f"{n:,} {name}" for name, n in rows.model_dump().items() if n and name != "read"]
    return counted(rows.read, "row") + (f": {', '.join(places)}" if places else "")


def report_state(report: Report) -> Text:
    if report.status == "observed":
        worst = next((each.severity for each in report.findings if each.alarming), "landed")
        shown = state(worst)
        return Text(shown.plain.replace(worst, "observed"), shown.style)
    warned = report.status == "landed" and any(each.alarming for each in report.findings)
    return Text("▲ landed", "yellow") if warned else state(report.status)


def summary(report: DriftReport, width: int) -> list[Text]:
    """Everything but the comparisons."""
    arrived = f"{when(report.arrived_at)} UTC, {ago(report.arrived_at)}"
    learning = "The history is still short, so only gross changes stand out."
    lines = [
        line(report_state(report), "  ", (row_counts(report.rows), "bold")),
        *facts(
            [
                ("arrived", f"{arrived}, validated by contract v{report.contract_version}"),
                ("file", report.file),
                *(("repaired", repair) for repair in report.repairs),
                *metric_facts(report.metrics),
                ("learning", learning * report.learning),
            ],
            width,
        ),
        Text(),
        heading("Findings", width, "" if report.findings or report.mended else "none"),
    ]
    for each in report.mended:
        how = f"commit {each.commit}, {each.actor}, {when(each.at)} UTC: {clipped(each.summary)}"
        lines += [*finding(each.finding, width, how), Text()]
    if len(report.findings) <= _FEW_FINDINGS:
        return [*lines, *_in_full(report.findings, width), *schema_diff(report, width)]
    return [
        *lines,
        *(text for each in report.findings for text in headline(each, width)),
        *(Text(), *schema_diff(report, width)),
        *(Text(), heading("Each finding", width), *_in_full(report.findings, width)[:-1]),
    ]


def _in_full(findings: list[Finding], width: int) -> list[Text]:
    return [text for each in findings for text in (*finding(each, width), Text())]


def headline(found: Finding, width: int, word: str | None = None) -> list[Text]:
    lead = fit(state(word or ("accepted" if found.accepted else found.severity)), 11)
    return hanging(lead, plain(clipped(found.message, 600), "bold" * found.alarming), width)


def finding(found: Finding, width: int, mended_by: str | None = None) -> list[Text]:
    part, top = found.segment, headline(found, width, mended_by and "mended")
    found = found.but(action=None, fix=None) if mended_by else found
    details: list[tuple[str, str | None]] = [
        ("by", mended_by),
        ("segment", f"rows where {part.field} = {part.value}" if part else None),
        ("expected", found.expected),
        ("observed", found.observed),
        ("owner", found.owner),
        ("runbook", found.runbook),
        ("next", found.action if found.alarming else None),
        ("fix", found.fix.describe() if found.fix and not found.accepted else None),
    ]
    for example in found.examples:
        cells = [f"{n} = {clipped('null' if v is None else v)}" for n, v in example.values.items()]
        details.append((f"row {example.row}", ", ".join(cells) or "could not be read"))
    return [*top, *(line(" ", each) for each in facts(details, width - 1))]


def schema_diff(report: DriftReport, width: int) -> list[Text]:
    changes = report.schema_changes
    lines = [heading("Schema", width, "" if changes else "as in the contract")]
    names = widest([each.field for each in changes], 8, width // 2)
    for each in changes:
        sign, style = _SIGNS[each.change]
        name = fit(plain(f"{sign} {each.field}", style), names + 4)
        lines += hanging(name, plain(each.detail, DIM), width)
    return lines


def comparisons(report: DriftReport, width: int) -> list[Text]:
    if not report.comparisons:
        return [Text("No earlier batch has landed, so there is no baseline to compare with.", DIM)]
    return [text for each in report.comparisons for text in (*comparison(each, width), Text())]
