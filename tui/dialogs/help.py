"""What a screen shows, and every key that works on it."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from driftdesk.tui.dialogs.dialog import Dialog
from driftdesk.tui.drawing.words import KEY, hanging, heading, line
from driftdesk.tui.widgets.bars import Hint
from driftdesk.tui.widgets.pane import Pane


class Help(Dialog[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("question_mark", "cancel")]

    def __init__(self, tab: str, about: str, sections: Mapping[str, Sequence[Hint]]) -> None:
        super().__init__(f"Help: {tab}")
        self.about, self.sections = about, sections

    def body(self) -> ComposeResult:
        pane = Pane(classes=None)
        pane.show(self._draw)
        yield pane

    def on_mount(self) -> None:
        self.hints.show([("j k", "scroll for more")], [("esc", "close")])

    def _draw(self, width: int) -> list[Text]:
        lines = [line(" ".join(self.about.split()))]
        for title, hints in self.sections.items():
            if hints:
                lines += [Text(), heading(title, width)]
            for key, what in hints:
                lines += hanging(line((f"{key:<12}", KEY)), line(what), width)
        return lines
