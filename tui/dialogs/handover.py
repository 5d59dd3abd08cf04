"""The hand-over page, to read before it is saved or copied."""

from typing import ClassVar, Literal

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from driftdesk.engine.views.layout.markdown import unescaped
from driftdesk.tui.dialogs.dialog import Dialog
from driftdesk.tui.drawing.words import DIM, hanging, heading, line
from driftdesk.tui.widgets.pane import Pane


class HandoverPage(Dialog[Literal["save", "copy"]]):
    """Shows a hand-over's Markdown, and answers with what to do with it."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("w", "keep('save')"),
        Binding("c", "keep('copy')"),
    ]

    def __init__(self, markdown: str) -> None:
        title, _, self._markdown = markdown.partition("\n\n")
        super().__init__(title.removeprefix("# "))

    def body(self) -> ComposeResult:
        pane = Pane(classes=None)
        pane.show(self._draw)
        yield pane

    def on_mount(self) -> None:
        hints = [("w", "save as Markdown"), ("c", "copy"), ("↓", "more"), ("]", "next section")]
        self.hints.show(hints, [("esc", "close")])

    def action_keep(self, how: Literal["save", "copy"]) -> None:
        self.answer(how)

    def _draw(self, width: int) -> list[Text]:
        lines = []
        for text in filter(None, self._markdown.splitlines()):
            if text.startswith("## "):
                lines += [Text(), heading(unescaped(text[3:]), width)]
            elif text.startswith("- "):
                lines += hanging(Text("- ", DIM), line(unescaped(text[2:])), width)
            elif text.startswith("**"):
                name, _, message = text.removeprefix("**").partition("**")
                lines.append(line((unescaped(name), "bold"), unescaped(message)))
            else:
                lines.append(line(unescaped(text)))
        return lines
