"""The base of the console's widgets: lines of text, of which only those that change are sent."""

from rich.style import Style
from rich.text import Text
from textual.content import Content
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from driftdesk.engine.views.layout.text import printable
from driftdesk.tui.drawing.words import BAD, line, wrap
from driftdesk.tui.failures import Resilient

_TERMINAL_DEFAULT = Style(color="default", bgcolor="default")


class Canvas(Widget, Resilient):
    ALLOW_SELECT = False

    def __init__(self, id: str | None = None, classes: str | None = None) -> None:
        super().__init__(id=id, classes=classes)
        self._painted: list[Text] = []
        self._captions = ["", ""]
        self.problem: str | None = None
        """Why there is nothing to paint, which is shown instead."""

    def paint(self, width: int, height: int) -> list[Text]:
        """Return the lines that are visible."""
        raise NotImplementedError

    def redraw(self) -> None:
        width, height = self.content_size
        if not width:
            return
        before, self._painted = self._painted, self._lines(width, height)
        for y in range(height):
            old, new = before[y : y + 1], self._painted[y : y + 1]
            # Text's own equality overlooks the style of the whole line.
            if old != new or (old and old[0].style != new[0].style):
                self.refresh(Region(0, y, width, 1))

    def _lines(self, width: int, height: int) -> list[Text]:
        if not (problem := self.problem):
            try:
                return self.paint(width, height)
            except Exception as error:
                problem = self.desk.explain(error)
        return wrap(line((f"■ {problem}", BAD)), width)

    def show_problem(self, problem: str | None) -> None:
        """Show a problem in place of the content, or with None the content again."""
        if problem != self.problem:
            self.problem = problem
            self.redraw()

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
