"""A scrolling text that is drawn again for each width."""

from collections.abc import Callable
from typing import ClassVar

from rich.text import Text
from textual.binding import Binding, BindingType

from driftdesk.tui.drawing.words import Heading, wrap
from driftdesk.tui.widgets.scroller import Scroller

Drawing = Callable[[int], list[Text]]
"""From a width to lines."""


class Pane(Scroller):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("right_square_bracket", "jump(1)"),
        Binding("left_square_bracket", "jump(-1)"),
    ]

    def __init__(self, id: str | None = None, classes: str | None = "panel") -> None:
        super().__init__(id, classes)
        self._drawing: Drawing = lambda width: []
        self._about: object = None
        self._wrapped: tuple[int, list[Text]] | None = None
        self._top = 0

    def show(self, drawing: Drawing, about: object = None) -> None:
        """Show a drawing. The reader keeps their place while it is `about` the same thing."""
        if about != self._about:
            self._top = 0
        self._drawing, self._about, self._wrapped = drawing, about, None
        self.redraw()

    def on_resize(self) -> None:
        self._wrapped = None  # A drawing can depend on the height too.

    def lines(self, width: int) -> list[Text]:
        if not self._wrapped or self._wrapped[0] != width:
            lines = [part for text in self._drawing(width) for part in wrap(text, width)]
            while lines and not lines[-1]:
                lines.pop()
            self._wrapped = width, lines
        return self._wrapped[1]

    def paint(self, width: int, height: int) -> list[Text]:
        lines = self.lines(width)
        self._top = max(min(self._top, len(lines) - height), 0)
        below = len(lines) - height - self._top
        sections = self.has_focus and any(
            isinstance(text, Heading) for text in lines[self._top + 1 :]
        )
        how = "] next section · " if sections else ""
        if self.can_focus and not self.has_focus:
            how = "tab, then "
        self.caption(footnote=f"{how}↓ {below:,} more" if below > 0 else "")
        return lines[self._top : self._top + height]

    def on_focus(self) -> None:
        self.call_next(self.redraw)

    def on_blur(self) -> None:
        self.call_next(self.redraw)

    def action_jump(self, direction: int) -> None:
        lines = self.lines(self.content_size.width)
        starts = [0, *(index for index, text in enumerate(lines) if isinstance(text, Heading))]
        ahead = [start - self._top for start in starts if (start - self._top) * direction > 0]
        self.action_move(min(ahead, key=abs, default=0))

    def action_move(self, steps: int) -> None:
        self._top += steps
        self.redraw()
