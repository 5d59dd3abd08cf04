"""Records as a grid of their values, with the fields at fault first."""

from collections.abc import Sequence
from functools import partial

from rich.text import Text

from driftdesk.engine.types import Record
from driftdesk.tui.drawing.record import faulty_cells
from driftdesk.tui.drawing.words import DIM, clipped, line, widest
from driftdesk.tui.widgets.listing import Column

_MOST_COLUMNS = 16
_WIDEST = 22
"""Of a column, while others wait for room."""
_NARROWEST = 10


def field_order(records: Sequence[Record], first: Sequence[str]) -> list[str]:
    """Order the records' fields: those in `first`, then those at fault, then the rest."""
    every = dict.fromkeys(name for record in records for name in record.cells)
    faulty = {name for record in records for name in faulty_cells(record)}
    return sorted(every, key=lambda name: (name not in first, name not in faulty))


def grid_columns(records: Sequence[Record], names: Sequence[str]) -> list[Column[Record]]:
    """Make a column for each record's place, then for as many fields as there is room for."""
    digits = widest([str(record.row) for record in records], 3, 14)
    columns = [
        Column[Record]("row", lambda record, _: str(record.row), digits, right=True, main=True)
    ]
    if len({record.batch for record in records}) > 1:
        columns.insert(0, Column("batch", lambda record, _: line((record.batch, DIM)), 8))
    used = sum(column.width + 1 for column in columns) + 1
    for name in names[:_MOST_COLUMNS]:
        width = widest([name, *(record.cells.get(name, "") for record in records)], 3, _WIDEST) + 1
        needs = used + min(width, _NARROWEST) if name != names[0] else 0
        cell = partial(_cell, name)
        columns.append(Column(f" {name}", cell, min(width, _NARROWEST), needs=needs))
        used += width + 1
    if not names:
        columns.append(Column(" payload", lambda record, _: f" {clipped(record.payload)}", 20, 300))
    return columns


def _cell(name: str, record: Record, width: int) -> Text:
    value = record.cells.get(name, "")
    style = "red" if name in faulty_cells(record) else DIM if value == "null" else ""
    return line(" ", (clipped(value, 200), style))
