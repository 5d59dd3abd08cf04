"""Too few or too many rows for this weekday or hour."""

from collections.abc import Iterator
from datetime import datetime

from driftdesk.engine.detect import thresholds
from driftdesk.engine.detect.context import DetectionContext
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.report import Finding


def detect(context: DetectionContext) -> Iterator[Finding]:
    size = context.size
    if context.contract.drift.rows or not size.unusual or (expected := size.expected) is None:
        return
    fewer = size.missing > 0
    kind = "vanished_value" if fewer else "duplicates"
    accounted = sum(finding.rows or 0 for finding in context.findings if finding.kind == kind)
    if accounted >= thresholds.EXPLAINED * abs(size.missing):
        return
    when = context.batch.at.astimezone(context.rhythm.calendar.zone)
    if expected.slot == "weekday":  # The day that its data is for, whenever it came.
        when = datetime.combine(context.rhythm.day, when.timetz())
    cause = catalogue.rows.odd_volume(
        size.rows, expected.rows, fewer, expected.slot, when, size.covered
    )
    yield catalogue.finding(cause, "volume", "warn", rows=round(abs(size.missing)))
