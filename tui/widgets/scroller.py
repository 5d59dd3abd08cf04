"""The keys that move through a list or a text."""

from typing import ClassVar

from textual.binding import Binding, BindingType

from driftdesk.tui.widgets.canvas import Canvas

_ALL_THE_WAY = 10**9


class Scroller(Canvas, can_focus=True):
    ALLOW_MAXIMIZE = True
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down,j", "move(1)"),
        Binding("up,k", "move(-1)"),
        Binding("pagedown,ctrl+d", "page(1)"),
        Binding("pageup,ctrl+u", "page(-1)"),
        Binding("end,G", f"move({_ALL_THE_WAY})"),
        Binding("home,g", f"move(-{_ALL_THE_WAY})"),
    ]

    def action_move(self, steps: int) -> None:
        raise NotImplementedError

    def action_page(self, direction: int) -> None:
        self.action_move(direction * max(self.content_size.height - 2, 2))
