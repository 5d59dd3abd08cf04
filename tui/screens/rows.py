"""A source's rows, in quarantine, held or landed: their groups, a grid, and one record in full."""

from dataclasses import dataclass, replace
from typing import ClassVar

from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Container

from driftdesk.engine.api import InternalWorkspace
from driftdesk.engine.model.actions import Selection
from driftdesk.engine.model.wording import counted
from driftdesk.engine.types import (
    BatchLine,
    FilterError,
    Page,
    ReasonGroup,
    Record,
    RowQuery,
    Trait,
)
from driftdesk.tui.dialogs.filter_line import FilterLine
from driftdesk.tui.dialogs.picker import Picker
from driftdesk.tui.drawing.grid import field_order, grid_columns
from driftdesk.tui.drawing.groups import Group, Landed, group_columns, group_key, in_words
from driftdesk.tui.drawing.history import batch_choices
from driftdesk.tui.drawing.record import record_card
from driftdesk.tui.drawing.words import line
from driftdesk.tui.screens.view import SEARCH, View, described
from driftdesk.tui.subject import Subject, batch_subject
from driftdesk.tui.widgets.bars import Notice
from driftdesk.tui.widgets.listing import Listing
from driftdesk.tui.widgets.pane import Pane

PAGE = 50
_EVERY_BATCH = "every batch"


@dataclass(frozen=True)
class _Filter:
    """The filter that was applied to the groups on the screen."""

    plain: Selection
    """The batch and the search."""
    quarantined: Selection
    """With the expression too."""
    where: str = ""
    fields: tuple[str, ...] = ()
    """Those that the expression reads."""


class RowsScreen(View):
    TAB = "Rows"
    AGES = False
    FOOTER = ("f", "/", "=", "a", "m", "d", "r", "enter", "space", "←→", "b", "z", "c")
    ABOUT = """Rows that break the contract, grouped by field, rule and value, then held batches,
        then the rows that landed. Under the groups is what the selected rows share that the good
        ones, or those that the filter leaves out, do not. An action applies to the marked groups
        or records, or else to the one under the cursor. Every filter narrows it too."""
    BINDINGS: ClassVar[list[BindingType]] = [
        described("enter", "app.focus_next", "step in", "Step into the grid, then the record"),
        described("space", "mark", "mark", "Mark a group or a record"),
        described("equals_sign", "where", "where", "Filter by an expression", "=", typing=True),
        described("b", "filter", "batch", "Filter by batch"),
        described("right,l", "pan(1)", "fields", "Scroll through the fields", "←→"),
        described("left,h", "pan(-1)", "", "", "←"),
        described("right_square_bracket", "turn(1)", "", "Show the next page of records", "]"),
        described("left_square_bracket", "turn(-1)", "", "Show the page before", "["),
        described("c", "copy", "copy", "Copy the record's payload"),
        SEARCH,
    ]

    def __init__(self, origin: Subject) -> None:
        """Open on the rows that `origin` points at."""
        super().__init__()
        self.source = origin.source
        self.groups = Listing[Group]("groups", key=group_key)
        self.traits = Notice("traits")
        self.records = Listing[Record]("records", key=lambda record: (record.batch, record.row))
        self.payload = Pane("payload")
        self._origin: Subject | None = origin
        self._first_field = origin.likely_field
        self._named = [
            name for finding in origin.findings if finding.alarming for name in finding.fields
        ]
        waiting = origin.incident and (origin.quarantined or not origin.batch)
        self._batch, self._where = None if waiting else origin.batch, ""
        self._applied = _Filter(Selection(), Selection())
        self._batches: list[BatchLine] = []
        self._page = Page(total=0, offset=0, records=[])
        self._paged: object = None
        self._panned = self._offset = 0

    def body(self) -> ComposeResult:
        yield self.groups
        yield self.traits
        with Container(id="rows"):
            yield self.records
            yield self.payload

    def searched(self) -> None:
        self.groups.caption(f"{self.source} · searching…")
        self.reload()

    def subject(self) -> Subject:
        group, records, shown = self.groups.current, self.records.chosen, self.records.current
        if isinstance(group, BatchLine) and not self.groups.marked:
            return batch_subject(self.source, group)
        batch = next(
            (batch for batch in self._batches if shown and batch.batch == shown.batch), None
        )
        about = batch_subject(self.source, batch) if batch else Subject(self.source)
        reasons = [group for group in self.groups.chosen if isinstance(group, ReasonGroup)]
        if not reasons:
            return replace(about, field=self._first_field)
        if records and (self.records.marked or self.focused is not self.groups):
            selection = Selection(rows=[(record.batch, record.row) for record in records])
            what = f"row {records[0].row} of {records[0].batch}"
            what = f"{len(records)} marked rows" if len(records) > 1 else what
        else:
            selection = self._applied.quarantined.but(any_of=[group.selection for group in reasons])
            what = in_words(reasons, selection, self._applied.where)
        return replace(about, reasons=reasons, selection=selection, described=what)

    def load(self) -> None:
        source, where, origin = self.source, self._where, self._origin
        plain = Selection(batch=self._batch, search=self.search or None)
        finding = origin.incident.finding if origin and origin.incident and self._batch else None

        def query(
            workspace: InternalWorkspace,
        ) -> tuple[_Filter, list[ReasonGroup], list[BatchLine]] | str:
            text = where or (workspace.views.filter_for(source, finding) if finding else "")
            try:
                chosen = workspace.views.narrowed(source, plain, text)
            except FilterError as error:
                return str(error)
            applied = _Filter(plain, chosen, text, tuple(workspace.views.fields_read(source, text)))
            reasons = workspace.views.reason_groups(source, chosen)
            return applied, reasons, workspace.views.batch_lines(source)

        self.fetch("groups", query, self._show_groups, self.groups)

    def _show_groups(
        self, answer: tuple[_Filter, list[ReasonGroup], list[BatchLine]] | str
    ) -> None:
        if isinstance(answer, str):
            self._caption()
            self._refuse(answer)
            return
        self._applied, reasons, self._batches = answer
        within = [batch for batch in self._batches if self._batch in (None, batch.batch)]
        groups: list[Group] = [*reasons]
        groups += [
            batch for batch in within if batch.status == "held" and batch.read > batch.quarantined
        ]
        if landed := [batch.landed for batch in within if batch.landed]:
            groups.append(
                Landed(sum(landed), len(landed), bool(self.search or self._applied.where))
            )
        self._caption()
        empty = f"{self.source} has no rows yet. Press L to load a file."
        if self.search or self._batch or self._where:
            empty = "No such rows. Press esc to see them all."
        self.groups.styles.height = max(len(groups), 1) + 3
        self.groups.show(groups, group_columns(groups), empty)
        self.query_one("#rows").display = bool(groups)
        if origin := self._origin:
            self._origin, self._where = None, self._applied.where
            self.groups.place(_pointed_at(origin, groups))
        self._fetch_page()
        self._fetch_traits()

    def _caption(self) -> None:
        filters = [self._batch, self.search and f"'{self.search}'", self._applied.where]
        shown = " · ".join(filter(None, filters))
        self.groups.caption(f"{self.source} · {f'{shown} (esc clears)' if shown else 'rows'}")

    def _refuse(self, problem: str) -> None:
        """Say why a filter cannot be used, and leave the rows as the last usable one had them."""
        self.traits.show(line((f"▲ Not applied: {problem}", "yellow")))

    def _query(self) -> RowQuery | None:
        group, applied = self.groups.current, self._applied
        if isinstance(group, ReasonGroup):
            reason = group.selection.model_dump(include={"field", "rule", "value"})
            return RowQuery(
                self.source, "quarantined", applied.quarantined.but(**reason), applied.where
            )
        if isinstance(group, BatchLine):
            return RowQuery(
                self.source, "held", applied.plain.but(batch=group.batch), applied.where
            )
        return RowQuery(self.source, "landed", applied.plain, applied.where) if group else None

    def _fetch_page(self, offset: int | None = None, cursor: int | None = None) -> None:
        if not (group := self.groups.current) or not (wanted := self._query()):
            return
        paged = (group_key(group), self._applied.plain, self._applied.where)
        if paged != self._paged:
            offset, cursor, self._panned = 0, 0, 0
            self.traits.show(Text())
        if offset is not None:
            self.records.caption("Loading…")
        start = self._offset = self._offset if offset is None else offset

        def query(workspace: InternalWorkspace) -> Page | str:
            try:
                return workspace.views.page_of(wanted, start, PAGE)
            except FilterError as error:
                return str(error)

        def show(page: Page | str) -> None:
            if isinstance(page, str):
                self._refuse(page)
                page = Page(total=0, offset=0, records=[])
            self._page, self._paged = page, paged
            if page.offset and not page.records:  # Its rows have moved on.
                self._fetch_page(0, 0)
                return
            self.action_pan(0)
            if cursor is not None:
                self.records.place(cursor)
            self._show_payload()

        self.fetch("page", query, show, self.records)

    def _fetch_traits(self) -> None:
        wanted = self._query()

        def query(workspace: InternalWorkspace) -> list[Trait] | None:
            try:
                return workspace.views.shared_traits(wanted) if wanted else []
            except FilterError:
                return None

        def show(traits: list[Trait] | None) -> None:
            if traits is not None and self._where == self._applied.where:
                said = "; ".join(trait.describe() for trait in traits[: 3 if self.wide else 2])
                self.traits.show(line(("In common: " if said else "", "bold cyan"), said))

        self.fetch("traits", query, show)

    def action_pan(self, step: int) -> None:
        page, group = self._page, self.groups.current
        field = getattr(group, "field", None) or self._first_field or ""
        # A finding can name a second field, such as the one that a renamed field arrives as.
        first = [*self._applied.fields, field]
        if field in self._named:
            first += self._named
        names = field_order(page.records, first)
        self._panned = max(min(self._panned + step, len(names) - 1), 0)
        self.records.show(
            page.records, grid_columns(page.records, names[self._panned :]), "No such rows."
        )
        last, batches = page.offset + len(page.records), {record.batch for record in page.records}
        title = [
            f"{min(page.offset + 1, last):,}-{last:,} of {page.total:,}" if last else "No rows"
        ]
        if len(batches) == 1:
            several = getattr(group, "batches", 1) > 1
            batch = page.records[0].batch
            title.append(f"this page from {batch}" if several else batch)
        if self._panned:
            title.append(f"from field {self._panned + 1} of {len(names)}")
        self.records.caption(" · ".join(title))

    def _show_payload(self) -> None:
        record, landed = self.records.current, isinstance(self.groups.current, Landed)
        about = f"{record.batch} row {record.row}" if record else ""
        self.payload.caption(about)
        self.payload.show(
            lambda n: record_card(record, self.search, n, landed=landed) if record else [], about
        )

    def on_listing_moved(self, event: Listing.Moved) -> None:
        if event.listing is self.groups:
            self.records.clear_marks()
            self._fetch_page()
            self._fetch_traits()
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
        return bool(self.groups.rows) or action not in ("copy", "turn", "pan")

    def action_mark(self) -> None:
        (self.groups if self.focused is self.groups else self.records).toggle_mark()
        marked = len(self.records.marked or self.groups.marked)
        self.say(Text(f"{marked:,} marked. Esc clears the marks." if marked else ""))

    def committed(self) -> None:
        self.groups.clear_marks()
        self.records.clear_marks()
        self.groups.focus()

    def go_back(self) -> None:
        if self.groups.marked or self.records.marked or self.focused is not self.groups:
            self.committed()
        elif self._where and not self.search:
            self._set_where("")
        elif self._batch and not self.search:
            self._batch = None
            self.searched()
        else:
            super().go_back()

    async def action_where(self) -> None:
        record = self.records.current
        names = field_order([record], [self._first_field or ""]) if record else []
        example = f'"{names[0]}" IS NULL' if names else "amount > 100 AND country = 'NO'"
        await self.app.push_screen(
            FilterLine("where", self._where, f"such as {example}", self._set_where)
        )

    def _set_where(self, where: str) -> None:
        self._where = where
        self.searched()

    @work
    async def action_filter(self) -> None:
        offered = {_EVERY_BATCH: ""} | batch_choices(self._batches)
        if picked := await self.app.push_screen_wait(
            Picker("Show the rows of", offered, by_remark=True)
        ):
            self._batch = None if picked == [_EVERY_BATCH] else picked[0]
            self.searched()

    def action_copy(self) -> None:
        if records := self.records.chosen:
            text = "\n".join(record.payload for record in records)
            self.desk.copy(text, counted(len(records), "payload"))


def _pointed_at(origin: Subject, groups: list[Group]) -> int:
    def wanted(group: Group) -> bool:
        if isinstance(group, ReasonGroup):
            return group.field == origin.likely_field
        if isinstance(group, BatchLine):
            return group.batch == origin.batch and not group.quarantined
        return origin.batch_status == "landed" and not origin.quarantined

    return next((index for index, group in enumerate(groups) if wanted(group)), 0)
