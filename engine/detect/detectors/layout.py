"""A file written another way than the last one, and read all the same."""

from collections.abc import Iterator

from driftdesk.engine.detect.context import DetectionContext
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.report import Finding

_SETTINGS = ("format", "encoding", "delimiter", "decimal", "header_row")


def detect(context: DetectionContext) -> Iterator[Finding]:
    if not context.baseline.batches or not context.batch.profile.rows:
        return
    before, now = context.baseline.batches[-1].layout, context.batch.layout
    settings = {name: (getattr(before, name), getattr(now, name)) for name in _SETTINGS}
    changes = {
        name: (old, new)
        for name, (old, new) in settings.items()
        if old != new and None not in (old, new)
    }
    if changes:
        yield catalogue.finding(catalogue.files.new_layout(changes), "layout_change", "info")
