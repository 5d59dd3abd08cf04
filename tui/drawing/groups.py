"""The quarantine's lists: its groups, and the records of one."""

from collections.abc import Hashable, Sequence
from functools import partial
from itertools import islice
from typing import TypeAlias

from rich.text import Text

from driftdesk.engine.model.actions import Selection
from driftdesk.engine.model.wording import shorten
from driftdesk.engine.views.history import BatchLine
from driftdesk.engine.views.rows import ReasonGroup, Record
from driftdesk.tui.drawing.history import causes
from driftdesk.tui.drawing.words import BAD, DIM, clipped, line, widest
from driftdesk.tui.widgets.listing import Column

_MOST_COLUMNS = 12

Group: TypeAlias = ReasonGroup | BatchLine
"""Rows that share a reason, or the sound rows of a held batch."""


def group_key(group: Group) -> Hashable:
    return group.batch if isinstance(group, BatchLine) else (group.field, group.rule, group.value)


def in_words(reasons: Sequence[ReasonGroup], narrowed: Selection) -> str:
    first = reasons[0]
    value = first.selection.value
    fault = f"breaks '{first.rule}'" if value is None else f"is '{shorten(value, 30)}'"
    what = f"where {first.field or 'the record'} {fault}"
    what = f"of {len(reasons)} marked groups" if len(reasons) > 1 else what
    within = f" in {narrowed.batch}" if narrowed.batch else ""
    return f"the rows {what}{within}" + (f" that match '{narrowed.search}'" * bool(narrowed.search))


def _value(group: ReasonGroup) -> Text:
    if group.distinct > 1:
        return Text(f"({group.distinct:,} values)", DIM)
    if group.value is None:
        return Text()
    shown = group.value if group.value == group.value.strip() else f"'{group.value}'"
    return line((clipped(shown, 80) or "(empty)", "yellow"))


def _cells(group: Group) -> tuple[str, str, Text, Text, str, Text]:
    if isinstance(group, BatchLine):
        rows = f"{group.read - group.quarantined:,}"
        return rows, group.batch, Text("■ held", BAD), Text(), "", causes(group)
    return (
        *(f"{group.rows:,}", group.field or "(record)", line(group.rule), _value(group)),
        *(f"{group.batches:,}", line((clipped(group.message), DIM))),
    )


def group_columns(groups: Sequence[Group]) -> list[Column[Group]]:
    cells = [*map(_cells, groups)]
    rows, field, rule, value = (widest([str(c[i]) for c in cells], 5, 32) + 1 for i in range(4))
    return [
        Column("rows ", lambda g, _: f"{_cells(g)[0]} ", rows, right=True),
        Column("field", lambda g, _: _cells(g)[1], min(field, 16), field, main=True),
        Column("rule", lambda g, _: _cells(g)[2], min(rule, 10), rule),
        Column("value", lambda g, _: _cells(g)[3], min(value, 14), value),
        Column("batches", lambda g, _: _cells(g)[4], 7, right=True, needs=96),
        Column(" reason", lambda g, _: line(" ", _cells(g)[5]), 12, 200),
    ]


def record_columns(records: Sequence[Record]) -> list[Column[Record]]:
    """Where it stands, then as many of its fields as there is room for."""
    columns: list[Column[Record]] = [
        Column("batch", lambda record, _: record.batch, 9, main=True),
        Column("row", lambda record, _: str(record.row), 7, right=True),
    ]
    used = 20
    for name in islice(records[0].cells if records else (), _MOST_COLUMNS):
        width = widest([name, *(each.cells.get(name, "") for each in records)], 3, 20) + 1
        used += width + 2
        columns.append(Column(f" {name}", partial(_cell, name), width, needs=used))
    return columns


def _cell(name: str, record: Record, width: int) -> Text:
    faulty = any(reason.field == name for reason in record.reasons)
    return line(" ", (record.cells.get(name, "")[: width + 1], "red" if faulty else DIM))
