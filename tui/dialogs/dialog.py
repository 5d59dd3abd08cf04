"""The frame that every dialog shares."""

from typing import ClassVar, TypeVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.content import Content
from textual.screen import ModalScreen

from driftdesk.engine.views.layout.text import printable
from driftdesk.tui.failures import Resilient
from driftdesk.tui.widgets.bars import KeyBar

Answer = TypeVar("Answer")


class Dialog(ModalScreen[Answer | None], Resilient):
    """A framed question over a screen. Its answer is None if it is cancelled."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q", "cancel")]

    def __init__(self, heading: str) -> None:
        super().__init__()
        self.heading = heading
        self.hints = KeyBar()

    def body(self) -> ComposeResult:
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        with Vertical(id="frame") as frame:
            frame.border_title = Content(printable(self.heading))
            yield from self.body()
            yield self.hints

    def answer(self, value: Answer | None) -> None:
        if self.is_active:  # A second key can arrive before the dialog has gone.
            self.dismiss(value)

    def action_cancel(self) -> None:
        self.answer(None)
