"""Too few or too many rows for this weekday or hour."""

from collections.abc import Iterator

from driftdesk.engine.detect import thresholds
from driftdesk.engine.detect.context import DetectionContext
from driftdesk.engine.model.report import Finding
from driftdesk.engine.model.wording import counted, percent


def detect(context: DetectionContext) -> Iterator[Finding]:
    size = context.size
    if context.contract.drift.rows or not size.unusual or (expected := size.expected) is None:
        return
    fewer = size.missing > 0
    cause = "vanished_value" if fewer else "duplicates"
    accounted = sum(finding.rows or 0 for finding in context.findings if finding.kind == cause)
    if accounted >= thresholds.EXPLAINED * abs(size.missing):
        return
    part = f"{percent(size.rows / expected.rows)} of" if fewer else "more than"
    when = context.batch.at.astimezone(context.rhythm.calendar.zone).strftime(expected.when)
    early = f" They cover {percent(size.covered)} of the usual time." if size.covered else ""
    yield Finding(
        kind="volume",
        severity="warn",
        message=f"The batch has {counted(size.rows, 'row')}, {part} the {expected.rows:,.0f}"
        f" that usually arrive{when}.{early}",
        expected=f"about {expected.rows:,.0f} rows",
        observed=counted(size.rows, "row"),
        rows=round(abs(size.missing)),
        action="Ask the producer whether the load was cut short."
        if fewer
        else "Ask the producer whether it holds a backlog, or has changed its grain.",
    )
