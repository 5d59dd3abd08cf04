"""What differs most between two batches."""

from collections.abc import Sequence

from rich.text import Text

from driftdesk.engine.types import Compared, Mover
from driftdesk.engine.views.layout.text import number
from driftdesk.tui.drawing.changes import change_tables
from driftdesk.tui.drawing.words import BAD, DIM, clipped, count, facts, hour, line, rate, widest
from driftdesk.tui.widgets.listing import Column

_SPELLINGS = {"rows": count, "median": number, "hour": hour, "null": rate, "value": rate}
_NAMES = {"present": "the field", "null": "null rate", "hour": "mean time, UTC"}


def _what(mover: Mover) -> Text:
    if mover.value is None:
        return Text(_NAMES.get(mover.measure, mover.measure), DIM if mover.field else "")
    return line(f"'{clipped(mover.value, 80)}'")


def _side(mover: Mover, value: float) -> str:
    if mover.measure == "present":
        return "there" if value else "absent"
    return _SPELLINGS[mover.measure](value)


def _change(mover: Mover) -> Text:
    before, after, style = mover.before, mover.after, BAD if mover.size > 0.05 else ""
    if mover.measure in ("present", "value") and not (before and after):
        return Text("new" if after else "gone", style or "yellow")
    if mover.measure == "hour":
        return Text(f"{(after - before + 12) % 24 - 12:+.1f}h", style)
    if mover.measure in ("null", "value"):
        return Text(f"{100 * (after - before):+.1f} pt", style)
    return Text(f"{(after - before) / abs(before):+,.0%}" if before else "", style)


def mover_columns(movers: Sequence[Mover], before: str, after: str) -> list[Column[Mover]]:
    name = widest([mover.field or "" for mover in movers], 8, 40) + 1
    return [
        Column("field", lambda mover, _: mover.field or "(batch)", min(name, 18), name, main=True),
        Column("what", lambda mover, _: _what(mover), 16, 50),
        Column(before, lambda mover, _: line((_side(mover, mover.before), DIM)), 9, right=True),
        Column(after, lambda mover, _: _side(mover, mover.after), 9, right=True),
        Column("change", lambda mover, _: _change(mover), 9, right=True),
    ]


def row_differences(compared: Compared, width: int) -> list[Text]:
    if (diff := compared.rows) is None:
        return [Text("A file is no longer in the archive, so rows cannot be compared.", DIM)]
    said = diff.describe() or "every row is the same, in the fields that both have"
    return [*facts([("rows", said)], width), *change_tables(diff, width)]


def biggest_movers(compared: Compared, width: int, most: int = 4) -> list[Text]:
    said = [
        line(
            f"{mover.field} " if mover.field else "",
            _what(mover),
            " ",
            f"{_side(mover, mover.before)} → {_side(mover, mover.after)}",
        )
        for mover in compared.movers[:most]
        if mover.size > 0
    ]
    return facts([("" if index else "moved", text) for index, text in enumerate(said)], width)
