"""Too few or too many rows for this weekday or hour."""

from collections.abc import Iterator

from driftdesk.engine.detect.context import DetectionContext
from driftdesk.engine.model.report import Finding
from driftdesk.engine.model.wording import counted, percent


def detect(context: DetectionContext) -> Iterator[Finding]:
    if (
        context.contract.drift.rows
        or not context.resized
        or (expected := context.expected_size) is None
    ):
        return
    rows = context.batch.profile.rows + context.batch.profile.malformed
    gap = rows - expected.rows
    cause = "duplicates" if gap > 0 else "vanished_value"
    accounted = sum(finding.rows or 0 for finding in context.findings if finding.kind == cause)
    if accounted >= 0.6 * abs(gap):
        return
    size = f"{percent(rows / expected.rows)} of" if gap < 0 else "more than"
    yield Finding(
        kind="volume",
        severity="warn",
        message=f"The batch has {counted(rows, 'row')}, {size} the {expected.rows:,.0f}"
        f" that usually arrive{expected.when}.",
        expected=f"about {expected.rows:,.0f} rows",
        observed=counted(rows, "row"),
        rows=round(abs(gap)),
        action="Ask the producer whether the load was cut short."
        if gap < 0
        else "Ask the producer whether it holds a backlog, or has changed its grain.",
    )
