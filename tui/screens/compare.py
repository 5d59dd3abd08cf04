"""Two batches of a source side by side, with the biggest movers first."""

from typing import ClassVar

from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import BindingType

from driftdesk.engine.api import InternalWorkspace
from driftdesk.engine.types import BatchLine, Compared, Mover, last_good
from driftdesk.tui.dialogs.picker import Picker
from driftdesk.tui.drawing.comparison import comparison
from driftdesk.tui.drawing.history import batch_choices
from driftdesk.tui.drawing.movers import mover_columns, row_differences
from driftdesk.tui.drawing.words import DIM, line
from driftdesk.tui.screens.field import FieldScreen
from driftdesk.tui.screens.view import SEARCH, View, described
from driftdesk.tui.subject import Subject, batch_subject
from driftdesk.tui.widgets.listing import Listing
from driftdesk.tui.widgets.pane import Pane


class CompareScreen(View):
    TAB = "Report"
    FOOTER = ("enter", "←→", "b", "B", "m", "/", "z", "F")
    ABOUT = """What differs between two batches, in the order of the share of rows that moved. At
        first the other one is the last batch that landed without a finding. Below is the selected
        field in both, or for (batch) the rows that came, went and changed."""
    BINDINGS: ClassVar[list[BindingType]] = [
        described("enter", "trace", "trace", "Chart the field, or the value's share, over time"),
        described("left,h", "turn(1)", "other batch", "Compare with an older or a newer one", "←→"),
        described("right,l", "turn(-1)", "", "", "→"),
        described("b", "pick(0)", "before", "Choose the batch to compare with"),
        described("B", "pick(1)", "after", "Choose the batch to look at"),
        SEARCH,
    ]

    def __init__(self, origin: Subject) -> None:
        super().__init__()
        self.source = origin.source
        self.movers = Listing[Mover](
            "movers", key=lambda mover: (mover.field, mover.measure, mover.value)
        )
        self.detail = Pane("sides")
        self._incident, self._field = origin.incident, origin.likely_field
        self._pair = ["", "" if origin.incident else origin.batch or ""]
        self._batches: dict[str, BatchLine] = {}
        self._compared: Compared | None = None

    def body(self) -> ComposeResult:
        yield self.movers
        yield self.detail

    def subject(self) -> Subject:
        batch, mover = self._batches.get(self._pair[1]), self.movers.current
        if not batch:
            return Subject(self.source)
        return batch_subject(self.source, batch, mover.field if mover else None)

    def load(self) -> None:
        incident = None if self._pair[1] else self._incident

        def query(workspace: InternalWorkspace) -> tuple[list[BatchLine], str]:
            """List the batches, and name the one in which the incident began."""
            began = incident.batches if incident else []
            if incident and (first := workspace.views.timeline(incident.incident).first):
                began = sorted(began, key=lambda name: name != first.batch.batch)
            return workspace.views.batch_lines(self.source), next(iter(began), "")

        self.fetch("batches", query, lambda answer: self._show_batches(*answer))

    def _show_batches(self, lines: list[BatchLine], began: str) -> None:
        before, self._batches = self._batches, {batch.batch: batch for batch in lines}
        if len(lines) < 2:
            self.movers.show([], [], f"{self.source} has no two batches to compare yet.")
        elif not self._compared or before != self._batches:
            after = self._pair[1] or began or lines[0].batch
            good = last_good(lines, after, any_landed=bool(began))
            self._compare(self._pair[0] or good.batch, after)

    def _compare(self, before: str, after: str) -> None:
        def show(compared: Compared) -> None:
            fresh, self._compared = not self._compared, compared
            self.searched()
            if fresh:
                fields = [mover.field for mover in self.movers.rows]
                self.movers.place(
                    fields.index(self._field) if self._field and self._field in fields else 0
                )
                self.on_listing_moved()

        if [before, after] != self._pair:
            self._compared = None
        self._pair = [before, after]
        self.movers.caption(f"{self.source} · {before} → {after} · comparing…")
        self.fetch(
            "compare",
            lambda workspace: workspace.views.compare_batches(before, after),
            show,
            self.movers,
        )

    def searched(self) -> None:
        if not self._compared:
            return
        shown = [
            mover
            for mover in self._compared.movers
            if self.matches(mover.field or "", mover.value or "")
        ]
        sides = (f"{name} ({self._batches[name].arrived_at:%Y-%m-%d})" for name in self._pair)
        self.movers.caption(f"{self.source} · {' → '.join(sides)}{self.search_note}")
        self.movers.show(shown, mover_columns(shown, *self._pair), "Nothing matches. Press esc.")
        self.on_listing_moved()

    def on_listing_moved(self) -> None:
        mover, compared = self.movers.current, self._compared

        def draw(width: int) -> list[Text]:
            if not (mover and compared):
                return []
            if not mover.field:
                return row_differences(compared, width)
            if field := compared.fields.get(mover.field):
                return comparison(field, width, (self._pair[0], self._pair[1]))[1:]
            return [line((f"Only {self._pair[bool(mover.after)]} has this field.", DIM))]

        self.detail.caption((mover.field or "Rows") if mover else "")
        self.detail.show(draw, about=mover and mover.field)
        self.update_bars()

    def action_trace(self) -> None:
        if (mover := self.movers.current) and mover.field:
            self.app.push_screen(FieldScreen(self.source, mover.field, mover.value))

    def action_turn(self, older: int) -> None:
        names = [name for name in self._batches if name != self._pair[1]]
        if self._pair[0] not in names:
            return
        index = names.index(self._pair[0]) + older
        if 0 <= index < len(names):
            self._compare(names[index], self._pair[1])

    @work
    async def action_pick(self, side: int) -> None:
        others = [batch for batch in self._batches.values() if batch.batch != self._pair[1 - side]]
        heading = f"Compare {self._pair[1]} with" if side == 0 else "Look at which batch?"
        if others and (
            picked := await self.app.push_screen_wait(
                Picker(heading, batch_choices(others), by_remark=True)
            )
        ):
            pair = list(self._pair)
            pair[side] = picked[0]
            self._compare(pair[0], pair[1])
