"""The rows that did not land: grouped by reason, a page of records, and one record in full."""

from dataclasses import replace
from typing import ClassVar

from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Container

from driftdesk.engine.api import Workspace
from driftdesk.engine.model.actions import Selection
from driftdesk.engine.model.wording import counted
from driftdesk.engine.views.history import BatchLine, batch_lines
from driftdesk.engine.views.rows import (
    Page,
    ReasonGroup,
    Record,
    archived,
    quarantined,
    reason_groups,
)
from driftdesk.tui.dialogs.picker import Picker
from driftdesk.tui.drawing.groups import Group, group_columns, group_key, in_words, record_columns
from driftdesk.tui.drawing.record import record_card
from driftdesk.tui.screens.view import SEARCH, View, described
from driftdesk.tui.subject import Subject, batch_subject
from driftdesk.tui.widgets.listing import Listing
from driftdesk.tui.widgets.pane import Pane

PAGE = 50
_EVERY_BATCH = "every batch"


class QuarantineScreen(View):
    TAB = "Quarantine"
    FOOTER = ("f", "a", "m", "r", "d", "space", "/", "enter", "b", "e", "R", "A", "c", "u")
    ABOUT = """Rows that break the contract, grouped by field, rule and value, and below them the
        held batches. An action applies to the marked groups or records, or else to the one under
        the cursor. The search and the batch filter narrow it too."""
    BINDINGS: ClassVar[list[BindingType]] = [
        described("enter", "app.focus_next", "step in", "Step into the records, then the payload"),
        described("space", "mark", "mark", "Mark a group or a record"),
        described("b", "filter", "batch", "Filter by batch"),
        described("right_square_bracket", "turn(1)", "", "Show the next page of records", "]"),
        described("left_square_bracket", "turn(-1)", "", "Show the page before", "["),
        described("c", "copy", "copy", "Copy the record's payload"),
        SEARCH,
    ]

    def __init__(self, origin: Subject) -> None:
        """It opens on the field or the batch that `origin` points at."""
        super().__init__()
        self.source = origin.source
        self.groups = Listing[Group]("groups", key=group_key)
        self.records = Listing[Record]("records", key=lambda record: (record.batch, record.row))
        self.payload = Pane("payload")
        self._origin: Subject | None = origin
        self._batch = None if origin.incident or not origin.flagged else origin.batch
        self._batches: list[BatchLine] = []
        self._page = Page(total=0, offset=0, records=[])
        self._paged: object = None

    def body(self) -> ComposeResult:
        yield self.groups
        with Container(id="rows"):
            yield self.records
            yield self.payload

    def searched(self) -> None:
        self.groups.caption(f"{self.source} · searching…")
        self.reload()

    def _narrowed(self, selection: Selection) -> Selection:
        return selection.model_copy(update={"batch": self._batch, "search": self.search or None})

    def subject(self) -> Subject:
        group, records = self.groups.current, self.records.chosen
        if isinstance(group, BatchLine) and not self.groups.marked:
            return batch_subject(self.source, group)
        reasons = [each for each in self.groups.chosen if isinstance(each, ReasonGroup)]
        if not reasons:
            return Subject(self.source)
        if records and (self.records.marked or self.focused is not self.groups):
            selection = Selection(rows=[(each.batch, each.row) for each in records])
            what = f"row {records[0].row} of {records[0].batch}"
            what = f"{len(records)} marked rows" if len(records) > 1 else what
        else:
            selection = self._narrowed(Selection(any_of=[each.selection for each in reasons]))
            what = in_words(reasons, selection)
        shown = self.records.current
        batch = next((each for each in self._batches if shown and each.batch == shown.batch), None)
        about = batch_subject(self.source, batch) if batch else Subject(self.source)
        return replace(about, reasons=reasons, selection=selection, described=what)

    def load(self) -> None:
        narrowed = self._narrowed(Selection())

        def query(workspace: Workspace) -> tuple[list[ReasonGroup], list[BatchLine]]:
            return workspace.view(reason_groups, self.source, narrowed), workspace.view(
                batch_lines, self.source
            )

        self.fetch("groups", query, self._show_groups)

    def _show_groups(self, answer: tuple[list[ReasonGroup], list[BatchLine]]) -> None:
        reasons, self._batches = answer
        held = [b for b in self._batches if b.status == "held" and self._batch in (None, b.batch)]
        groups: list[Group] = [*reasons, *(each for each in held if each.read > each.quarantined)]
        within = f" · {self._batch} (esc clears)" if self._batch else ""
        self.groups.caption(f"{self.source} · quarantine{within}{self.search_note}")
        empty = f"Nothing of {self.source} is in quarantine or held. Press 2 for its batches."
        if self.search or self._batch:
            empty = "No such rows. Press esc to see them all."
        self.groups.styles.height = max(len(groups), 1) + 3
        self.groups.show(groups, group_columns(groups), empty)
        self.query_one("#rows").display = bool(groups)
        if origin := self._origin:
            self._origin = None
            self.groups.place(_pointed_at(origin, groups))
        self._fetch_page()

    def _fetch_page(self, offset: int | None = None, cursor: int | None = None) -> None:
        group, search = self.groups.current, self.search or None
        if group is None:
            return
        paged = (group_key(group), search, self._batch)
        if paged != self._paged:
            offset, cursor = 0, 0
        if offset is not None:
            self.records.caption("Loading…")
        start = self._page.offset if offset is None else offset
        selection = (
            self._narrowed(group.selection) if isinstance(group, ReasonGroup) else Selection()
        )

        def query(workspace: Workspace) -> Page:
            if isinstance(group, BatchLine):
                return workspace.view(archived, group.batch, "held", start, PAGE, search)
            return workspace.view(quarantined, self.source, selection, start, PAGE)

        def show(page: Page) -> None:
            self._page, self._paged = page, paged
            if page.offset and not page.records:  # Its rows have left quarantine.
                self._fetch_page(0, 0)
                return
            self.records.show(page.records, record_columns(page.records), "No such rows.")
            if cursor is not None:
                self.records.place(cursor)
            last = page.offset + len(page.records)
            self.records.caption(f"{min(page.offset + 1, last):,}-{last:,} of {page.total:,}")
            self._show_payload()

        self.fetch("page", query, show)

    def _show_payload(self) -> None:
        record = self.records.current
        about = f"{record.batch} row {record.row}" if record else ""
        self.payload.caption(about)
        self.payload.show(lambda n: record_card(record, self.search, n) if record else [], about)

    def on_listing_moved(self, event: Listing.Moved) -> None:
        if event.listing is self.groups:
            self.records.clear_marks()
            self._fetch_page()
        else:
            self._show_payload()
        self.update_bars()

    def on_listing_overrun(self, event: Listing.Overrun) -> None:
        if event.listing is self.records:
            self.action_turn(event.direction)

    def action_turn(self, direction: int) -> None:
        if 0 <= (offset := self._page.offset + direction * PAGE) < self._page.total:
            self._fetch_page(offset, 0 if direction > 0 else PAGE)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "mark":
            return isinstance(self.groups.current, ReasonGroup)
        return bool(self.groups.rows) or action not in ("copy", "turn")

    def action_mark(self) -> None:
        (self.groups if self.focused is self.groups else self.records).toggle_mark()
        marked = len(self.records.marked or self.groups.marked)
        self.say(Text(f"{marked:,} marked. Esc clears the marks." if marked else ""))

    def committed(self) -> None:
        self.groups.clear_marks()
        self.records.clear_marks()
        self.groups.focus()

    def action_back(self) -> None:
        if self.groups.marked or self.records.marked or self.focused is not self.groups:
            self.committed()
        elif self._batch and not self.search:
            self._batch = None
            self.searched()
        else:
            super().action_back()

    @work
    async def action_filter(self) -> None:
        offered = {_EVERY_BATCH: ""} | {
            each.batch: f"{each.status}, {counted(each.quarantined, 'row')} in quarantine"
            for each in self._batches
            if each.quarantined or each.status == "held"
        }
        if picked := await self.app.push_screen_wait(Picker("Show the rows of", offered)):
            self._batch = None if picked == [_EVERY_BATCH] else picked[0]
            self.searched()

    def action_copy(self) -> None:
        if records := self.records.chosen:
            text = "\n".join(each.payload for each in records)
            self.console.copy(text, counted(len(records), "payload"))


def _pointed_at(origin: Subject, groups: list[Group]) -> int:
    found = (
        index
        for index, group in enumerate(groups)
        if (
            group.field == origin.likely_field
            if isinstance(group, ReasonGroup)
            else group.batch == origin.batch and not group.quarantined
        )
    )
    return next(found, 0)
