"""The lines above and below every screen."""

from collections.abc import Sequence

from rich.text import Text

from driftdesk.tui.drawing.words import DIM, KEY, fit, line, wrap
from driftdesk.tui.widgets.canvas import Canvas

TABS = ("Home", "Source", "Report", "Rows", "Contract", "Log", "Incidents")
Hint = tuple[str, str]
"""A key, and what it does."""
_MOST_NOTICE_LINES = 4


class TabBar(Canvas):
    def __init__(self, tab: str) -> None:
        super().__init__()
        self._tab = tab
        self._badge = Text()

    def show(self, badge: Text) -> None:
        self._badge = badge
        self.redraw()

    def paint(self, width: int, height: int) -> list[Text]:
        tabs = line(
            *(
                line((f" {number} {name} ", f"{KEY} reverse"))
                if name == self._tab
                else line((f" {number}", KEY), f" {name} ")
                for number, name in enumerate(TABS, 1)
            )
        )
        if tabs.cell_len + self._badge.cell_len + 12 <= width:
            tabs = line((" driftdesk ", "bold"), tabs)
        return [line(fit(tabs, max(width - self._badge.cell_len - 1, 1)), self._badge)]


class KeyBar(Canvas):
    """Shows as many hints as fit, in order. The pinned ones always show, at the right."""

    def __init__(self) -> None:
        super().__init__()
        self._hints: Sequence[Hint] = ()
        self._pinned: Sequence[Hint] = ()

    def show(self, hints: Sequence[Hint], pinned: Sequence[Hint] = ()) -> None:
        self._hints, self._pinned = hints, pinned
        self.redraw()

    def paint(self, width: int, height: int) -> list[Text]:
        right = line(*map(_hint, self._pinned))
        lines = [Text()]
        for hint in map(_hint, self._hints):
            room = width - (right.cell_len if len(lines) == 1 else 0)
            if lines[-1].cell_len + hint.cell_len <= room:
                lines[-1].append_text(hint)
            elif len(lines) < height:
                lines.append(hint)
        return [line(fit(lines[0], max(width - right.cell_len, 1)), right), *lines[1:]]


def _hint(hint: Hint) -> Text:
    return line((f" {hint[0]}", KEY), (f" {hint[1]} ", DIM))


class Notice(Canvas):
    """A message that takes room only while there is one."""

    def __init__(self, id: str) -> None:
        super().__init__(id)
        self.text = Text()
        self.display = False

    def show(self, text: Text) -> None:
        self.text = text
        self.display = bool(text)
        self.on_resize()
        self.redraw()

    def on_resize(self) -> None:
        width = self.content_size.width or self.app.size.width - 2
        self.styles.height = len(self.paint(width, _MOST_NOTICE_LINES))

    def paint(self, width: int, height: int) -> list[Text]:
        return wrap(self.text, width)[:_MOST_NOTICE_LINES]
