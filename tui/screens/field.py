"""One field's measure, or one value's share, over the recent batches."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import inf
from typing import ClassVar

from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.widget import Widget

from driftdesk.engine.model.wording import counted, shorten
from driftdesk.engine.types import BatchLine, Range, SourceHistory, Trace, Trend
from driftdesk.engine.views.layout.text import number, when
from driftdesk.tui.dialogs.picker import Picker
from driftdesk.tui.drawing.charts import Axis, band_chart
from driftdesk.tui.drawing.history import LEGEND, batch_state, causes, marks
from driftdesk.tui.drawing.words import BAD, DIM, KEY, count, fit, hour, line, rate
from driftdesk.tui.screens.report import ReportScreen
from driftdesk.tui.screens.view import View, described
from driftdesk.tui.subject import Subject, batch_subject
from driftdesk.tui.widgets.listing import Column, Listing
from driftdesk.tui.widgets.pane import Pane

_SHARE = "share"
_SPELLINGS: dict[str, Callable[[float | None], str]] = {
    "null rate": rate,
    "median": number,
    "hour": hour,
    _SHARE: rate,
}


@dataclass(frozen=True)
class _Measure:
    name: str
    trend: Trend
    bands: list[Range | None]

    def spell(self, value: float | None) -> str:
        return _SPELLINGS.get(self.name, count)(value)


class FieldScreen(View):
    TAB = "Source"
    FOOTER = ("←→", "v", "enter", "f", "C", "z", "m", "R", "A", "e", "X")
    ABOUT = f"""A dot for each batch, and a square where a finding names this field. The shaded
        band is the range in which the detector lets a batch pass, or the one that the contract
        declares. A measure that no detector tests by itself has none. Below the axis: {LEGEND}."""
    BINDINGS: ClassVar[list[BindingType]] = [
        described("right,l", "turn(1)", "measure", "Chart another measure", "←→"),
        described("left,h", "turn(-1)", "", "", "←"),
        described("v", "trace", "trace a value", "Chart one value's share of each batch"),
        described("enter", "open", "report", "Open the batch's report"),
    ]

    def __init__(self, source: str, field: str, value: str | None = None) -> None:
        """Open on the field's measure that moved or, given a `value`, on that value's share."""
        super().__init__()
        self.source, self.field, self._value = source, field, value
        self.chart = Pane("chart")
        self.chart.can_focus = False
        self.batches = Listing[BatchLine]("batches", key=lambda batch: batch.batch)
        self._history: SourceHistory | None = None
        self._bands: dict[str, dict[str, Range]] = {}
        self._trace: Trace | None = None
        self._shown = None if value is None else _SHARE

    def body(self) -> ComposeResult:
        yield self.chart
        yield self.batches

    def zoomable(self) -> Widget:
        return self.chart

    def subject(self) -> Subject:
        batch = self.batches.current
        about = batch_subject(self.source, batch) if batch else Subject(self.source)
        return replace(about, field=self.field)

    def load(self) -> None:
        source, field, value = self.source, self.field, self._value
        self.fetch(
            "history",
            lambda workspace: workspace.views.source_history(source),
            self._show,
            self.chart,
        )
        if value is not None:
            self.fetch(
                "trace",
                lambda workspace: workspace.views.trace(source, field, value),
                self._show_trace,
            )

    def _show(self, history: SourceHistory) -> None:
        before, self._history = self._history, history
        if history != before:  # The bands take longer, and the chart need not wait for them.
            self.fetch(
                "bands",
                lambda workspace: workspace.views.expected_bands(self.source, self.field),
                self._show_bands,
            )
        self.action_turn(0)

    def _show_bands(self, bands: dict[str, dict[str, Range]]) -> None:
        self._bands = bands
        self.action_turn(0)

    def _show_trace(self, traced: Trace) -> None:
        self._trace = traced
        self.action_turn(0)

    def _measures(self) -> dict[str, _Measure]:
        if not (history := self._history):
            return {}
        trends, names = {}, [batch.batch for batch in history.charted]
        for field in (field for field in history.fields if field.name == self.field):
            trends = {"null rate": field.null_rate} | field.values
        trends["rows"] = history.volume
        if self._trace:
            shares = [self._trace.shares.get(name) for name in names]
            trends[_SHARE] = replace(next(iter(trends.values())), values=shares)
        return {
            name: _Measure(name, trend, [self._bands.get(name, {}).get(batch) for batch in names])
            for name, trend in trends.items()
        }

    def action_turn(self, step: int) -> None:
        measures = self._measures()
        if self._shown is None and measures:
            moved = (
                name for name, measure in [*measures.items()][:-1] if measure.trend.stands_out()
            )
            self._shown = next(moved, next(iter(measures)))
        if not self._history or self._shown not in measures:
            return
        names = [*measures]
        self._shown = names[(names.index(self._shown) + step) % len(names)]
        columns = _columns(measures[self._shown], self._history.charted)
        self.batches.caption("Batches")
        self.batches.show(self._history.charted[::-1], columns, "No batch yet.")
        self.on_listing_moved()

    def on_listing_moved(self) -> None:
        banded = "░ passes  " if self._shown in self._bands else ""
        self.chart.caption(f"{self.source} · {self.field} · {banded}■ flagged")
        self.chart.show(self._draw)
        self.update_bars()

    def _draw(self, width: int) -> list[Text]:
        measures, history = self._measures(), self._history
        if not history or self._shown not in measures:
            return []
        shown, traced = measures[self._shown], self._trace
        titles = {_SHARE: f"'{shorten(traced.value, 24)}'"} if traced else {}
        tabs = [
            (f" {titles.get(n, n)} ", f"{KEY} reverse" if n == shown.name else DIM)
            for n in measures
        ]
        lines = [line(*tabs)]
        if traced and shown.name == _SHARE:
            lines.append(_appearances(traced))
        selected = len(history.charted) - 1 - self.batches.cursor
        axis = Axis([batch.arrived_at for batch in history.charted], marks(history), selected)
        size = width, self.chart.content_size.height - len(lines)
        chart = band_chart(shown.trend, shown.bands, axis, shown.spell, size)
        return [*(fit(text, width) for text in lines), *chart]

    @work
    async def action_trace(self) -> None:
        known = await self.desk.backend.read(
            lambda workspace: workspace.views.known_values(self.source, self.field)
        )
        offered = {value: counted(rows, "row") for value, rows in known.items()}
        picker = Picker(f"Trace which value of {self.field}?", offered, free=not offered)
        if picked := await self.app.push_screen_wait(picker):
            self._value, self._shown = picked[0], _SHARE
            self.reload()

    def action_open(self) -> None:
        if batch := self.batches.current:
            self.app.push_screen(ReportScreen(self.source, batch.batch))


def _appearances(traced: Trace) -> Text:
    if not (traced.first and traced.last):
        return Text("It is in no batch.", DIM)
    first, last = (
        f"{batch.batch} ({batch.arrived_at:%Y-%m-%d})" for batch in (traced.first, traced.last)
    )
    return line(("first in ", DIM), (first, "bold"), (", last in ", DIM), last)


def _columns(measure: _Measure, charted: list[BatchLine]) -> list[Column[BatchLine]]:
    place = {batch.batch: index for index, batch in enumerate(charted)}
    trend, spell, banded = measure.trend, measure.spell, any(measure.bands)

    def value(batch: BatchLine, width: int) -> Text:
        index = place[batch.batch]
        found, band = trend.values[index], measure.bands[index]
        odd = (
            not band[0] <= found <= band[1]
            if band and found is not None
            else trend.stands_out(index)
        )
        return Text(spell(found) + ("!" if odd else " "), BAD if odd else "")

    def expected(batch: BatchLine, width: int) -> Text:
        if not (band := measure.bands[place[batch.batch]]):
            return Text("learning" if banded else spell(trend.usual(place[batch.batch])), DIM)
        low, high = band
        if inf in (-low, high):
            return Text(f"from {spell(low)}" if high == inf else f"up to {spell(high)}", DIM)
        return Text(f"{spell(low)} to {spell(high)}", DIM)

    return [
        Column("batch", lambda batch, _: batch.batch, 9, main=True),
        Column("arrived, UTC", lambda batch, _: when(batch.arrived_at), 17),
        Column("status", lambda batch, _: batch_state(batch), 11),
        Column("value ", value, 11, right=True),
        Column("passes" if banded else "usual", expected, 20, 26),
        Column("findings", lambda batch, _: causes(batch), 20, 80, needs=96),
    ]
