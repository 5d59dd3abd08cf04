"""One field's measure over the recent batches, with the band that was expected."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType

from driftdesk.engine.views.history import BatchLine, SourceHistory, Trend, source_history
from driftdesk.text import number
from driftdesk.tui.drawing.charts import band_chart
from driftdesk.tui.drawing.history import LEGEND, batch_state, causes, marks
from driftdesk.tui.drawing.words import BAD, DIM, KEY, count, line, rate, when
from driftdesk.tui.screens.report import ReportScreen
from driftdesk.tui.screens.view import View, described
from driftdesk.tui.subject import Subject, batch_subject
from driftdesk.tui.widgets.listing import Column, Listing
from driftdesk.tui.widgets.pane import Pane


@dataclass(frozen=True)
class _Measure:
    name: str
    trend: Trend
    spell: Callable[[float | None], str]


class FieldScreen(View):
    TAB = "Source"
    FOOTER = ("←→", "enter", "f", "R", "A", "e", "X")
    ABOUT = f"""A dot for each batch, and a square where a finding names this field. The shaded
        band is the range that the earlier sound batches lead one to expect. Below the axis:
        {LEGEND}."""
    BINDINGS: ClassVar[list[BindingType]] = [
        described("right,l", "turn(1)", "measure", "Chart another measure", "←→"),
        described("left,h", "turn(-1)", "", "", "←"),
        described("enter", "open", "report", "Open the batch's report"),
    ]

    def __init__(self, source: str, field: str) -> None:
        super().__init__()
        self.source, self.field = source, field
        self.chart = Pane("chart")
        self.chart.can_focus = False
        self.batches = Listing[BatchLine]("batches", key=lambda batch: batch.batch)
        self._history: SourceHistory | None = None
        self._measures: list[_Measure] = []
        self._shown: int | None = None

    def body(self) -> ComposeResult:
        yield self.chart
        yield self.batches

    def subject(self) -> Subject:
        batch = self.batches.current
        return batch_subject(self.source, batch, self.field) if batch else Subject(self.source)

    def load(self) -> None:
        self.fetch(
            "history", lambda workspace: workspace.view(source_history, self.source), self._show
        )

    def _show(self, history: SourceHistory) -> None:
        self._history, self._measures = history, []
        for field in (each for each in history.fields if each.name == self.field):
            self._measures += [_Measure("null rate", field.null_rate, rate)]
            self._measures += [_Measure("distinct values", field.distinct, count)]
            self._measures += [_Measure("median", field.median, number)] if field.median else []
        self._measures.append(_Measure("rows", history.volume, count))
        if self._shown is None:
            unusual = (i for i, each in enumerate(self._measures) if each.trend.unusual(-1))
            self._shown = next(unusual, 0)
        self.action_turn(0)

    def action_turn(self, step: int) -> None:
        if not self._history or self._shown is None:
            return
        self._shown = (self._shown + step) % len(self._measures)
        columns = _columns(self._measures[self._shown], self._history.charted)
        self.batches.caption("Batches")
        self.batches.show(self._history.charted[::-1], columns, "No batch yet.")
        self.on_listing_moved()

    def on_listing_moved(self) -> None:
        self.chart.caption(f"{self.source} · {self.field} · ░ expected  ■ flagged")
        self.chart.show(self._draw)
        self.update_bars()

    def _draw(self, width: int) -> list[Text]:
        if not self._history or self._shown is None:
            return []
        shown = self._measures[self._shown]
        tabs = [(f" {m.name} ", f"{KEY} reverse" if m is shown else DIM) for m in self._measures]
        selected = len(self._history.charted) - 1 - self.batches.cursor
        size = width, self.chart.content_size.height - 1
        chart = band_chart(shown.trend, marks(self._history), selected, shown.spell, size)
        return [line(*tabs), *chart]

    def action_open(self) -> None:
        if batch := self.batches.current:
            self.app.push_screen(ReportScreen(self.source, batch.batch))


def _columns(measure: _Measure, charted: list[BatchLine]) -> list[Column[BatchLine]]:
    place = {batch.batch: index for index, batch in enumerate(charted)}
    trend, spell = measure.trend, measure.spell

    def value(batch: BatchLine, width: int) -> Text:
        index = place[batch.batch]
        unusual = trend.unusual(index)
        return Text(spell(trend.values[index]) + ("!" if unusual else " "), BAD if unusual else "")

    def expected(batch: BatchLine, width: int) -> Text:
        band = trend.band(place[batch.batch])
        return Text(f"{spell(band[0])} to {spell(band[1])}" if band else "learning", DIM)

    return [
        Column("batch", lambda b, _: b.batch, 9, main=True),
        Column("arrived, UTC", lambda b, _: when(b.arrived_at), 17),
        Column("status", lambda b, _: batch_state(b), 11),
        Column("value ", value, 11, right=True),
        Column("expected", expected, 20, 26),
        Column("findings", lambda b, _: causes(b), 20, 80, needs=96),
    ]
