"""The audit log: who did what, when and why."""

from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType

from driftdesk.engine.types import LogEntry
from driftdesk.engine.views.layout.text import when
from driftdesk.tui.drawing.words import DIM, ago, clipped, facts, line
from driftdesk.tui.screens.view import SEARCH, View, described
from driftdesk.tui.subject import Subject
from driftdesk.tui.widgets.listing import Column, Listing
from driftdesk.tui.widgets.pane import Pane

_AT_ONCE = 300


class LogScreen(View):
    TAB = "Log"
    FOOTER = ("u", "s", "t", "/")
    ABOUT = """Every write is one numbered commit, newest first. Undo reverses the selected one
        with a new commit, and refuses, saying why, where later work depends on it."""
    BINDINGS: ClassVar[list[BindingType]] = [
        described("s", "sources", "all sources/one", "Show all sources, or only this one"),
        described("t", "loads", "hide/show loads", "Hide or show the loads"),
        SEARCH,
    ]

    def __init__(self, source: str) -> None:
        super().__init__()
        self.source = source
        self.entries = Listing[LogEntry]("entries", key=lambda entry: entry.commit)
        self.detail = Pane("entry")
        self._everywhere, self._loads, self._limit = not source, True, _AT_ONCE

    def body(self) -> ComposeResult:
        yield self.entries
        yield self.detail

    def subject(self) -> Subject:
        entry = self.entries.current
        return Subject((entry and entry.source) or self.source, entry=entry)

    def load(self) -> None:
        source, text = None if self._everywhere else self.source, self.search
        self.fetch(
            "log",
            lambda workspace: workspace.views.log(source, self._limit, text, self._loads),
            self._show,
            self.entries,
        )

    def _show(self, entries: list[LogEntry]) -> None:
        scope = "all sources" if self._everywhere else self.source
        loads = "" if self._loads else " · loads hidden"
        self.entries.caption(f"{scope} · audit log{loads}{self.search_note}")
        columns = [column for column in _COLUMNS if self._everywhere or column.title != "source"]
        self.entries.show(entries, columns, "No such commit yet. Press s or t to see more.")
        self.on_listing_moved()

    def on_listing_moved(self) -> None:
        entry = self.entries.current
        self.detail.caption(f"Commit {entry.commit}" if entry else "")
        self.detail.show(lambda width: _detail(entry, width) if entry else [], about=entry)
        self.update_bars()

    def on_listing_overrun(self, event: Listing.Overrun) -> None:
        if event.direction > 0 and len(self.entries.rows) == self._limit:
            self._limit += _AT_ONCE
            self.load()

    def action_sources(self) -> None:
        self._everywhere = not (self._everywhere and self.source)
        self.load()

    def action_loads(self) -> None:
        self._loads = not self._loads
        self.load()


def _detail(entry: LogEntry, width: int) -> list[Text]:
    return facts(
        [
            ("what", clipped(entry.summary, 2000) + (" (since undone)" if entry.undone else "")),
            ("who", f"{entry.actor}, {when(entry.at)} UTC ({ago(entry.at)})"),
            ("why", entry.why),
        ],
        width,
    )


def _what(entry: LogEntry, width: int) -> Text:
    summary = (clipped(entry.summary), DIM if entry.action == "ingest" or entry.undone else "")
    return line(("undone: " if entry.undone else "", "yellow"), summary)


_COLUMNS: list[Column[LogEntry]] = [
    Column("commit", lambda entry, _: str(entry.commit), 6, main=True),
    Column("when, UTC", lambda entry, _: f"{entry.at:%m-%d %H:%M}", 11),
    Column("who", lambda entry, _: entry.actor, 8, 10),
    Column("source", lambda entry, _: entry.source or "", 10, 16),
    Column("action", lambda entry, _: entry.action, 11, needs=96),
    Column("what", _what, 20, 200),
]
