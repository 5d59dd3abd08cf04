"""A line at the foot of the screen, which narrows what is above it with every key."""

from collections.abc import Callable
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.screen import ModalScreen
from textual.widgets import Input, Label

from driftdesk.tui.failures import Resilient


class FilterLine(ModalScreen[None], Resilient):
    """A line that filters as one types. Enter keeps the filter, and escape drops it."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "drop")]

    def __init__(self, label: str, text: str, hint: str, apply: Callable[[str], None]) -> None:
        super().__init__()
        self._label, self._applied, self._apply = label, text, apply
        shown = text if text.isprintable() else ""
        self.input = Input(shown, hint, compact=True, select_on_focus=False)
        self.input.cursor_blink = False  # A blink is traffic on an idle link.

    def compose(self) -> ComposeResult:
        with Horizontal():
            yield Label(f" {self._label} ")
            yield self.input

    def on_mount(self) -> None:
        self.set_focus(self.input)

    def on_input_changed(self) -> None:
        self._set(self.input.value.strip())

    def on_input_submitted(self) -> None:
        self._close(self.input.value.strip())

    def action_drop(self) -> None:
        self._close("")

    def _set(self, text: str) -> None:
        if text != self._applied and self.is_active:
            self._applied = text
            self._apply(text)

    def _close(self, text: str) -> None:
        self._set(text)
        if self.is_active:
            self.dismiss()
