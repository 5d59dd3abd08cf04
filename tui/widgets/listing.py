"""A table whose columns share the width, and whose cursor follows its row through a refresh.

Textual's DataTable measures every cell and has fixed columns. This draws only the visible rows.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from rich.cells import cell_len
from rich.text import Text
from textual.message import Message

from driftdesk.tui.drawing.words import DIM, KEY, fit, line, wrap
from driftdesk.tui.widgets.scroller import Scroller

Row = TypeVar("Row")
_GUTTER = 2
_ROOMY = 96
_MEASURED = 50
"""So many rows decide what width a column needs."""


@dataclass(frozen=True)
class Column(Generic[Row]):
    title: str
    cell: Callable[[Row, int], Text | str]
    """From a row and the column's width."""
    width: int
    grows_to: int = 0
    right: bool = False
    main: bool = False
    """Carries the cursor's highlight."""
    needs: int = 0
    """It is left out of a table narrower than this."""
    subtitle: Callable[[int], Text] | None = None
    drawn: bool = False
    """A chart, which fills whatever width it gets."""


class Listing(Scroller, Generic[Row]):
    @dataclass
    class Moved(Message):
        """The cursor or the marks changed."""

        listing: "Listing[Any]"

    @dataclass
    class Overrun(Message):
        """The cursor was pushed past the first or the last row."""

        listing: "Listing[Any]"
        direction: int

    def __init__(
        self,
        id: str,
        key: Callable[[Row], Hashable],
        classes: str | None = "panel",
        *,
        inert: bool = False,
    ) -> None:
        """Make an empty table. An `inert` one is only there to be read, and has no cursor."""
        super().__init__(id, classes)
        self.can_focus, self._inert = not inert, inert
        self.rows: Sequence[Row] = []
        self.marked: dict[Hashable, Row] = {}
        self.cursor = 0
        self._key = key
        self._columns: Sequence[Column[Row]] = []
        self._empty = "Loading…"
        self._top = self._room = 0
        self._drawn: dict[tuple[int, int, str, bool], Text] = {}
        self._layouts: dict[int, list[tuple[Column[Row], int]]] = {}

    @property
    def current(self) -> Row | None:
        return self.rows[self.cursor] if self.rows else None

    @property
    def chosen(self) -> list[Row]:
        """The marked rows, or else the one under the cursor."""
        return [*self.marked.values()] or [*self.rows[self.cursor : self.cursor + 1]]

    def show(self, rows: Sequence[Row], columns: Sequence[Column[Row]], empty: str = "") -> None:
        before = self.current
        self.rows, self._columns, self._empty, self._drawn = rows, columns, empty, {}
        self._layouts = {}
        self.cursor = max(min(self.cursor, len(rows) - 1), 0)
        self.select(None if before is None or self._inert else self._key(before))

    def select(self, key: Hashable) -> None:
        keys = (index for index, row in enumerate(self.rows) if self._key(row) == key)
        self.place(next(keys, self.cursor))

    def place(self, index: int) -> None:
        self.cursor = max(min(index, len(self.rows) - 1), 0)
        self.redraw()

    def toggle_mark(self) -> None:
        if (row := self.current) is not None:
            if self.marked.pop(self._key(row), None) is None:
                self.marked[self._key(row)] = row
            self.place(self.cursor + 1)
            self.post_message(self.Moved(self))

    def clear_marks(self) -> None:
        self.marked.clear()
        self.redraw()

    def action_move(self, steps: int) -> None:
        before = self.cursor
        self.place(before + steps)
        if self.cursor != before:
            self.post_message(self.Moved(self))
        else:
            self.post_message(self.Overrun(self, 1 if steps > 0 else -1))

    def on_focus(self) -> None:
        self.call_next(self.redraw)

    def on_blur(self) -> None:
        self.call_next(self.redraw)

    def paint(self, width: int, height: int) -> list[Text]:
        if not self.rows:
            self.caption(footnote="")
            return [line("  ", text) for text in wrap(line((self._empty, DIM)), width - 3)]
        gap = 2 if width >= _ROOMY else 1
        if width not in self._layouts:
            self._layouts[width] = _laid_out(self._columns, self.rows, width - _GUTTER, gap)
        columns = self._layouts[width]
        header = _header(columns, gap)
        room = max(height - len(header), 1)
        # Rows that a lower panel pushed out of sight come back as it grows.
        self._top, self._room = self._top - max(room - self._room, 0), room
        self._top = max(
            min(self._top, self.cursor, len(self.rows) - room), self.cursor - room + 1, 0
        )
        visible = range(self._top, min(self._top + room, len(self.rows)))
        unseen = {"↑": self._top, "↓": len(self.rows) - visible.stop}
        self.caption(footnote=" · ".join(f"{way} {n:,} more" for way, n in unseen.items() if n))
        return header + [self._row(index, columns, width, gap) for index in visible]

    def _row(
        self, index: int, columns: list[tuple[Column[Row], int]], width: int, gap: int
    ) -> Text:
        row = self.rows[index]
        pointed = index == self.cursor and not self._inert
        gutter = "▶" if pointed else " "
        gutter += "✓" if self.marked and self._key(row) in self.marked else " "
        active = pointed and (self.has_focus or not self.can_focus)
        if (slot := (index, width, gutter, active)) not in self._drawn:
            cells = []
            for column, size in columns:
                cell = fit(line(column.cell(row, size)), size, right=column.right)
                if column.main and pointed:
                    cell = Text(cell.plain, f"{KEY} reverse" if active else "bold")
                cells += [cell, Text(" " * gap)]
            self._drawn[slot] = line((gutter, KEY if active or "✓" in gutter else DIM), *cells)
        return self._drawn[slot]


def _laid_out(
    columns: Sequence[Column[Row]], rows: Sequence[Row], width: int, gap: int
) -> list[tuple[Column[Row], int]]:
    """Share a width among columns.

    Spare cells go in turn to each column that can grow, and then from the columns that have more
    than they need to those that are cut.
    """
    shown = [column for column in columns if column.needs <= width]
    sizes = [column.width for column in shown]
    while len(shown) > 2 and shown[-1].needs and sum(sizes) + gap * (len(sizes) - 1) > width:
        shown, sizes = shown[:-1], sizes[:-1]
    spare = width - sum(sizes) - gap * (len(sizes) - 1) - 1
    while spare > 0 and (
        growing := [i for i, column in enumerate(shown) if sizes[i] < column.grows_to]
    ):
        for index in growing[:spare]:
            sizes[index] += 1
        spare -= len(growing)
    measured = [*rows[:_MEASURED], *rows[_MEASURED:][-5:]]
    wanted = [_needed(column, measured, size) for column, size in zip(shown, sizes, strict=True)]
    spare = width - sum(sizes) - gap * (len(sizes) - 1) - 1
    while cut := [index for index, size in enumerate(sizes) if size < wanted[index]]:
        slack, roomiest = max((size - wanted[index] - 1, index) for index, size in enumerate(sizes))
        if spare > 0:
            spare -= 1
        elif slack > 0:
            sizes[roomiest] -= 1
        else:
            break
        sizes[min(cut, key=lambda index: wanted[index] - sizes[index])] += 1
    return list(zip(shown, sizes, strict=True))


def _needed(column: Column[Row], rows: Sequence[Row], size: int) -> int:
    if column.drawn:  # Words come first: a chart only loses its oldest cells.
        return column.width - 1
    cells = (column.cell(row, size) for row in rows)
    return max(cell_len(text) for text in (column.title, *map(str, cells)))


def _header(columns: list[tuple[Column[Row], int]], gap: int) -> list[Text]:
    def across(cells: list[Text]) -> Text:
        return line(" " * _GUTTER, Text(" " * gap).join(cells))

    lines = []
    if any(column.title for column, _ in columns):
        lines.append(
            across([fit(line((column.title, DIM)), n, right=column.right) for column, n in columns])
        )
    if any(column.subtitle for column, _ in columns):
        lines.append(
            across(
                [fit(column.subtitle(n) if column.subtitle else Text(), n) for column, n in columns]
            )
        )
    return lines
