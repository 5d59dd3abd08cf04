"""A few alternatives, each with a key of its own."""

from collections.abc import Mapping
from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from driftdesk.tui.dialogs.dialog import Dialog
from driftdesk.tui.drawing.words import KEY, line
from driftdesk.tui.widgets.listing import Column, Listing


class Menu(Dialog[str]):
    """A list of alternatives. Its answer is the key of the chosen one."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "choose")]

    def __init__(self, heading: str, alternatives: Mapping[str, str]) -> None:
        super().__init__(heading)
        self.alternatives = alternatives
        self.listing = Listing[str]("alternatives", key=str, classes=None)

    def body(self) -> ComposeResult:
        yield self.listing

    def on_mount(self) -> None:
        columns: list[Column[str]] = [
            Column("", lambda key, _: line((key, KEY)), 2),
            Column("", lambda key, _: self.alternatives[key], 20, 200, main=True),
        ]
        self.listing.styles.height = len(self.alternatives)
        self.listing.show([*self.alternatives], columns)
        self.hints.show([("enter", "choose")], [("esc", "cancel")])

    def on_key(self, event: events.Key) -> None:
        if event.character in self.alternatives:
            event.stop()
            event.prevent_default()
            self.answer(event.character)

    def action_choose(self) -> None:
        self.answer(self.listing.current)
