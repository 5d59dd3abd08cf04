"""Rows before and after, as small tables of their values."""

from collections.abc import Mapping, Sequence
from itertools import accumulate

from rich.text import Text

from driftdesk.engine.model.diff import LandedDiff, RowChange
from driftdesk.tui.drawing.words import DIM, clipped, fit, line

Arrived = Mapping[tuple[str, int], Mapping[str, str]]
"""By batch and row, the cells as they came in the file."""

_EXAMPLES = 3
_WIDEST_CELL = 32
_SIGNS = {"changed": ("~ ", "yellow"), "left": ("- ", "red"), "entered": ("+ ", "green")}


def change_tables(
    diff: LandedDiff, width: int, touched: Sequence[str] = (), arrived: Arrived | None = None
) -> list[Text]:
    """Draw the examples that changed, left and entered, with the `touched` fields first."""
    lines = []
    for kind, sign in _SIGNS.items():
        examples = [example for example in diff.examples if example.kind == kind]
        rows = [_cells(example, touched, arrived or {}) for example in examples[:_EXAMPLES]]
        first = [*touched, *diff.fields] if kind == "changed" else touched
        lines += _table(line(sign), rows, first, width)
    return lines


def _cells(change: RowChange, touched: Sequence[str], arrived: Arrived) -> dict[str, Text]:
    def shown(value: str | None) -> str:
        return "null" if value is None else clipped(value, _WIDEST_CELL) or "''"

    came = arrived.get((change.batch, change.row), {})
    before = change.before or {name: came[name] for name in touched if came.get(name)}
    now = change.after or change.before or {}
    return {
        name: line(
            (shown(before[name]), "red"),
            " → ",
            (_new_part(shown(before[name]), shown(value)), "green"),
        )
        if before.get(name, value) != value
        else line(shown(value))
        for name, value in now.items()
    }


def _new_part(old: str, new: str) -> str:
    """Shorten a new value: of two times on one day, the second needs no date."""
    day, _, time = new.partition(" ")
    return time if day[:4].isdigit() and ":" in time and old.startswith(f"{day} ") else new


def _table(lead: Text, rows: list[dict[str, Text]], first: Sequence[str], width: int) -> list[Text]:
    every = dict.fromkeys(name for row in rows for name in row)
    names = [*dict.fromkeys([*(name for name in first if name in every), *every])]
    sizes = {n: max(len(n), *(row.get(n, Text()).cell_len for row in rows)) + 2 for n in names}
    # Whole columns only: the start of a number reads as another number.
    ends = accumulate(sizes.values())
    names = [name for name, end in zip(names, ends, strict=True) if end + 2 < width] or names[:1]
    more = ("…" if len(names) < len(sizes) else "", DIM)
    header = line("  ", *(fit(line((name, DIM)), sizes[name]) for name in names), more)
    body = [line(lead, *(fit(row.get(n, Text()), sizes[n]) for n in names)) for row in rows]
    for text in (header, *body):
        text.rstrip()
    return [fit(text, width) for text in (header, *body)] if rows else []
