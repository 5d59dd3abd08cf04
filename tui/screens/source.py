"""One source: the recent history of each field and metric, and the list of its batches."""

from itertools import compress
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType

from driftdesk.engine.model.wording import counted
from driftdesk.engine.types import BatchLine, FieldHistory, MetricHistory, SourceHistory
from driftdesk.tui.drawing.history import LEGEND, batch_columns, field_columns, metric_columns
from driftdesk.tui.screens.field import FieldScreen
from driftdesk.tui.screens.report import ReportScreen
from driftdesk.tui.screens.view import SEARCH, View, described
from driftdesk.tui.subject import Subject, batch_subject
from driftdesk.tui.widgets.listing import Listing


class SourceScreen(View):
    TAB = "Source"
    FOOTER = ("enter", "tab", "f", "C", "F", "z", "A", "e", "r", "R", "X", "/", "d", "u")
    ABOUT = f"""Each field over the latest batches, newest at the right, drawn from zero. Above
        them: {LEGEND}. A dot is a batch without the field, and ! marks a field with a finding in
        the latest batch. Of a field's values it shows the measure that moved most. Usual is the
        median of the earlier good batches. Last come the contract's metrics, each with the groups
        in which it was last flagged."""
    BINDINGS: ClassVar[list[BindingType]] = [
        described("enter", "open", "open", "Open the field's chart, or the batch's report"),
        described("tab", "app.focus_next", "fields/batches", "Go to the next list"),
        SEARCH,
    ]

    def __init__(self, source: str, field: str | None = None) -> None:
        """Open with the cursor on `field`."""
        super().__init__()
        self.source, self._opening_on = source, field
        self.fields = Listing[FieldHistory]("fields", key=lambda field: field.name)
        self.metrics = Listing[MetricHistory]("metrics", key=lambda metric: metric.name)
        self.metrics.display = False
        self.batches = Listing[BatchLine]("batches", key=lambda batch: batch.batch)
        self.history: SourceHistory | None = None

    def body(self) -> ComposeResult:
        yield self.fields
        yield self.batches
        yield self.metrics

    def subject(self) -> Subject:
        if self.focused is self.batches and (batch := self.batches.current):
            return batch_subject(self.source, batch)
        if self.focused is self.metrics and (metric := self.metrics.current) and self.history:
            marked = compress(self.history.charted, metric.trend.flagged)
            shown = [*marked] or self.history.charted
            return batch_subject(self.source, shown[-1]) if shown else Subject(self.source)
        field = self.fields.current
        if field and field.flagged and self.history:
            return batch_subject(self.source, self.history.charted[-1], field.name)
        return Subject(self.source, field=field.name if field else None)

    def load(self) -> None:
        self.fetch(
            "history",
            lambda workspace: workspace.views.source_history(self.source),
            self._show,
            self.fields,
        )

    def _show(self, history: SourceHistory) -> None:
        self.history = history
        self.searched()
        if field := self._opening_on:
            self._opening_on = None
            self.fields.select(field)

    def searched(self) -> None:
        if not (history := self.history):
            return
        empty = f"No batch yet. To load one: driftdesk ingest {self.source} FILE"
        empty = "Nothing matches. Press esc." if self.search else empty
        fields = [field for field in history.fields if self.matches(field.name)]
        batches = [
            batch
            for batch in history.batches
            if self.matches(batch.batch, batch.status, batch.name or "", *batch.causes)
        ]
        span = counted(len(history.charted), "batch", "batches")
        self.fields.caption(f"{self.source} · {span} · {LEGEND}")
        self.fields.styles.height = max(len(fields), 1) + 4
        self.fields.show(fields, field_columns(history), empty)
        metrics = [metric for metric in history.metrics if self.matches(metric.name)]
        self.metrics.display, self.metrics.styles.height = bool(metrics), len(metrics) + 3
        self.set_class(bool(metrics), "-metrics")
        self.metrics.caption("Metrics")
        self.metrics.show(metrics, metric_columns(history), empty)
        self.batches.caption(f"Batches · {len(batches):,}{self.search_note}")
        self.batches.show(batches, batch_columns(history), empty)

    def on_listing_moved(self) -> None:
        self.update_bars()

    def on_listing_overrun(self, event: Listing.Overrun) -> None:
        shown = [each for each in (self.fields, self.batches, self.metrics) if each.display]
        if 0 <= (place := shown.index(event.listing) + event.direction) < len(shown):
            shown[place].focus()

    def action_open(self) -> None:
        subject = self.subject()
        if subject.field:
            self.app.push_screen(FieldScreen(self.source, subject.field))
        elif subject.batch:
            self.app.push_screen(ReportScreen(self.source, subject.batch))
