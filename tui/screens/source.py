"""One source: each field's recent history, and the list of its batches."""

from collections.abc import Callable
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType

from driftdesk.engine import BatchLine, FieldHistory, SourceHistory, Trend, counted
from driftdesk.tui.drawing.batches import LEGEND, batch_state, causes, marks
from driftdesk.tui.drawing.charts import sparkline, timeline
from driftdesk.tui.drawing.words import BAD, DIM, count, line, rate, when, widest
from driftdesk.tui.screens.field import FieldScreen
from driftdesk.tui.screens.report import ReportScreen
from driftdesk.tui.screens.view import SEARCH, View, described
from driftdesk.tui.subject import Subject, batch_subject
from driftdesk.tui.widgets.listing import Column, Listing


class SourceScreen(View):
    TAB = "Source"
    FOOTER = ("enter", "tab", "f", "A", "e", "r", "R", "X", "/", "d", "u")
    ABOUT = f"""Each field over the latest batches, newest at the right, drawn from zero. Above
        them: {LEGEND}. A dot is a batch without the field, and ! marks a field with a finding in
        the latest batch. Usual is the median of the earlier sound batches."""
    BINDINGS: ClassVar[list[BindingType]] = [
        described("enter", "open", "open", "Open the field's chart, or the batch's report"),
        described("tab", "app.focus_next", "fields/batches", "Switch between fields and batches"),
        SEARCH,
    ]

    def __init__(self, source: str) -> None:
        super().__init__()
        self.source = source
        self.fields = Listing[FieldHistory]("fields", key=lambda field: field.name)
        self.batches = Listing[BatchLine]("batches", key=lambda batch: batch.batch)
        self.history: SourceHistory | None = None

    def body(self) -> ComposeResult:
        yield self.fields
        yield self.batches

    def subject(self) -> Subject:
        if self.focused is self.batches and (batch := self.batches.current):
            return batch_subject(self.source, batch)
        field = self.fields.current
        return Subject(self.source, field=field.name if field else None)

    def load(self) -> None:
        self.fetch("history", lambda desk: desk.source_history(self.source), self._show)

    def _show(self, history: SourceHistory) -> None:
        self.history = history
        self.searched()

    def searched(self) -> None:
        if not (history := self.history):
            return
        empty = f"No batch yet. To load one: driftdesk ingest {self.source} FILE"
        empty = "Nothing matches. Press esc." if self.search else empty
        fields = [each for each in history.fields if self.matches(each.name)]
        batches = [
            b for b in history.batches if self.matches(b.batch, b.status, b.name or "", *b.causes)
        ]
        span = counted(len(history.charted), "batch", "batches")
        self.fields.caption(f"{self.source} · {span} · {LEGEND}")
        self.fields.styles.height = max(len(fields), 1) + 4
        self.fields.show(fields, _field_columns(history), empty)
        self.batches.caption(f"Batches · {len(batches):,}{self.search_note}")
        self.batches.show(batches, _batch_columns(history), empty)

    def on_listing_moved(self) -> None:
        self.update_bars()

    def on_listing_overrun(self, event: Listing.Overrun) -> None:
        if event.listing is self.fields and event.direction > 0:
            self.batches.focus()
        elif event.listing is self.batches and event.direction < 0:
            self.fields.focus()

    def action_open(self) -> None:
        subject = self.subject()
        if subject.batch:
            self.app.push_screen(ReportScreen(self.source, subject.batch))
        elif subject.field:
            self.app.push_screen(FieldScreen(self.source, subject.field))


def _field_columns(history: SourceHistory) -> list[Column[FieldHistory]]:
    name = widest([each.name for each in history.fields], 8, 40) + 2
    along, longest = marks(history), max(len(history.charted) * 2, 9)

    def measure(
        title: str,
        of: Callable[[FieldHistory], Trend],
        spell: Callable[[float | None], str],
        least_top: float,
    ) -> list[Column[FieldHistory]]:
        def spark(field: FieldHistory, width: int) -> Text:
            trend = of(field)
            return sparkline(trend.values, width, least_top=least_top, flagged=trend.flagged)

        def now(field: FieldHistory, width: int) -> Text:
            return Text(spell(of(field).now), BAD if of(field).unusual(-1) else "")

        return [
            Column(
                f"  {title}",
                lambda f, n: line("  ", spark(f, n - 2)),
                11,
                longest + 2,
                subtitle=lambda n: line("  ", timeline(along, n - 2, stretch=False)),
            ),
            Column("now", now, 6, right=True),
            Column("usual", lambda f, _: Text(spell(of(f).usual()), DIM), 6, right=True),
        ]

    return [
        Column("field", _name, min(name, 20), name, main=True),
        Column("type", lambda f, _: Text(f.type or "(new)", DIM), 9, needs=96),
        *measure("null rate", lambda field: field.null_rate, rate, 0.1),
        *measure("distinct", lambda field: field.distinct, count, 1),
    ]


def _name(field: FieldHistory, width: int) -> Text:
    if field.null_rate.flagged[-1:] == [True]:
        return line((f"{field.name} !", BAD))
    return line(field.name) if field.type else line((f"{field.name} +", "green"))


def _batch_columns(history: SourceHistory) -> list[Column[BatchLine]]:
    def findings(batch: BatchLine, width: int) -> Text:
        version = history.new_versions.get(batch.batch)
        return line((f"contract v{version} " if version else "", "magenta"), causes(batch))

    return [
        Column("batch", lambda b, _: b.batch, 9, main=True),
        Column("arrived, UTC", lambda b, _: when(b.arrived_at), 17),
        Column("status", lambda b, _: batch_state(b), 11),
        Column("rows", lambda b, _: count(b.read), 6, right=True),
        Column("quar.", lambda b, _: count(b.quarantined) if b.quarantined else "", 6, right=True),
        Column(" findings", lambda b, n: line(" ", findings(b, n)), 12, 80),
        Column("file", lambda b, _: line((b.name or "", DIM)), 24, 40, needs=120),
    ]
