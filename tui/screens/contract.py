"""A source's contract: its text, each version's change, and the repairs recorded beside it."""

from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType

from driftdesk.engine.types import ContractHistory, RecordedRepair, Revision
from driftdesk.engine.views.layout.text import when
from driftdesk.text import plain
from driftdesk.tui.drawing.words import (
    ACCENT,
    BAD,
    DIM,
    clipped,
    diff_lines,
    facts,
    hanging,
    heading,
    line,
)
from driftdesk.tui.screens.view import View, described
from driftdesk.tui.subject import Subject
from driftdesk.tui.widgets.listing import Column, Listing
from driftdesk.tui.widgets.pane import Pane


class ContractScreen(View):
    TAB = "Contract"
    FOOTER = ("e", "E", "a", "enter", "u", "c", "S", "m")
    ABOUT = """Every version of the contract, with who made it and why. Below the list are the
        selected version's change, the repairs recorded beside it, and its whole text."""
    BINDINGS: ClassVar[list[BindingType]] = [
        described("enter", "app.focus_next", "read", "Switch between the list and the text"),
        described("c", "copy", "copy", "Copy this version's text"),
    ]

    def __init__(self, source: str) -> None:
        super().__init__()
        self.source = source
        self.versions = Listing[Revision](
            "versions", lambda revision: revision.version and revision.version.commit
        )
        self.text = Pane("text")
        self._contract = ContractHistory([], [], None)

    def body(self) -> ComposeResult:
        yield self.versions
        yield self.text

    def subject(self) -> Subject:
        return Subject(self.source)

    def load(self) -> None:
        self.fetch(
            "contract",
            lambda workspace: workspace.views.contract_history(self.source),
            self._show,
            self.text,
        )

    def _show(self, contract: ContractHistory) -> None:
        follow = self.versions.cursor == 0
        self._contract = contract
        self.versions.caption(f"{self.source} · versions")
        self.versions.styles.height = max(len(contract.revisions), 1) + 3
        self.versions.show(contract.revisions, _COLUMNS, "No version has been recorded.")
        if follow:
            self.versions.place(0)
        self.on_listing_moved()

    def on_listing_moved(self) -> None:
        self.text.caption(f"{self.source}.yaml")
        self.text.show(self._draw, about=self.versions.cursor)

    def _draw(self, width: int) -> list[Text]:
        problem, shown = self._contract.problem, self.versions.current
        lines = [line((f"■ {problem} Press E to fix it.", BAD)), Text()] if problem else []
        if not shown:
            return lines
        if shown.text_before is not None:
            lines.append(heading("Change", width))
            if shown.version and shown.version.why:
                lines += [*facts([("why", shown.version.why)], width), Text()]
            lines += [*diff_lines(shown.diff), Text()]
        if repairs := self._contract.repairs:
            lines += [heading("Repairs", width), *facts(map(_repair, repairs), width), Text()]
        if lines:
            lines.append(heading("Text", width))
        for number, text in enumerate(shown.text.splitlines(), 1):
            lines += hanging(Text(f"{number:>3} ", DIM), _highlighted(text), width)
        return lines

    def action_copy(self) -> None:
        if shown := self.versions.current:
            self.desk.copy(shown.text, "the contract")


def _highlighted(text: str) -> Text:
    shown = plain(clipped(text, 2000))
    shown.highlight_regex(r"[\w./\[\]-]+(?=:(\s|$))", ACCENT)
    shown.highlight_regex(r"(^|\s)#.*", f"default {DIM}")
    return shown


def _repair(recorded: RecordedRepair) -> tuple[str, Text]:
    reach = f"from {recorded.batch} on" if recorded.onward else f"in {recorded.batch}"
    said = f"{recorded.repair.describe()}, {reach}"
    return f"repair {recorded.id}", plain(f"{said} (stopped)", DIM) if recorded.stopped else plain(
        said
    )


def _change(revision: Revision, width: int) -> Text:
    version = revision.version
    if version is None:
        return Text("the file now, which the next load will record", "yellow")
    if revision.text_before is None:
        return Text("first version", DIM)
    said = "edited in the file" if version.edits is None else revision.change
    return line(said or "text replaced", (" (undone)" if version.undone else "", "yellow"))


_COLUMNS: list[Column[Revision]] = [
    Column(
        "",
        lambda revision, _: f"v{revision.version.version}" if revision.version else "file",
        5,
        main=True,
    ),
    Column(
        "when, UTC", lambda revision, _: when(revision.version.at) if revision.version else "", 16
    ),
    Column("who", lambda revision, _: revision.version.actor if revision.version else "", 8, 12),
    Column("change", _change, 20, 200),
]
