"""The base of the console's widgets: lines of text, of which only those that change are sent."""

from rich.style import Style
from rich.text import Text
from textual.content import Content
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from driftdesk.engine.views.layout.text import printable

_TERMINAL_DEFAULT = Style(color="default", bgcolor="default")


class Canvas(Widget):
    ALLOW_SELECT = False

    def __init__(self, id: str | None = None, classes: str | None = None) -> None:
        super().__init__(id=id, classes=classes)
        self._painted: list[Text] = []
        self._captions = ["", ""]

    def paint(self, width: int, height: int) -> list[Text]:
        """Return the lines that are visible."""
        raise NotImplementedError

    def redraw(self) -> None:
        width, height = self.content_size
        if not width:
            return
        before, self._painted = self._painted, self.paint(width, height)
        for y in range(height):
            old, new = before[y : y + 1], self._painted[y : y + 1]
            # Text's own equality overlooks the style of the whole line.
            if old != new or (old and old[0].style != new[0].style):
                self.refresh(Region(0, y, width, 1))

    def caption(self, title: str | None = None, footnote: str | None = None) -> None:
        """Set the border's texts. Each repaints the whole widget, so only if it differs."""
        for index, text in enumerate((title, footnote)):
            if text is not None and text != self._captions[index]:
                self._captions[index] = text
                content = Content(printable(text)) if text else None
                setattr(self, ("border_title", "border_subtitle")[index], content)

    def on_resize(self) -> None:
        self.redraw()

    def render_line(self, y: int) -> Strip:
        text = self._painted[y] if y < len(self._painted) else Text()
        strip = Strip(Text().append_text(text).render(self.app.console))
        return strip.adjust_cell_length(self.content_size.width).apply_style(_TERMINAL_DEFAULT)
