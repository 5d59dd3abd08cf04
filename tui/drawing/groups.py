"""The groups that a source's rows fall into."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from rich.text import Text

from driftdesk.engine.model.actions import Selection
from driftdesk.engine.model.wording import shorten
from driftdesk.engine.types import BatchLine, ReasonGroup
from driftdesk.tui.drawing.history import causes
from driftdesk.tui.drawing.words import BAD, DIM, clipped, line, state, widest
from driftdesk.tui.widgets.listing import Column


@dataclass(frozen=True)
class Landed:
    """The group of all rows that have landed."""

    rows: int
    batches: int
    filtered: bool
    """Whether the grid shows only some of them."""


Group: TypeAlias = ReasonGroup | BatchLine | Landed
"""Quarantined rows that share a reason, the sound rows of a held batch, or all that landed."""


def group_key(group: Group) -> Hashable:
    if isinstance(group, Landed):
        return "landed"
    return group.batch if isinstance(group, BatchLine) else (group.field, group.rule, group.value)


def in_words(reasons: Sequence[ReasonGroup], narrowed: Selection, where: str) -> str:
    """Describe the rows of some groups, for the title of a preview."""
    first = reasons[0]
    value = first.selection.value
    fault = f"breaks '{first.rule}'" if value is None else f"is '{shorten(value, 30)}'"
    what = f"where {first.field or 'the record'} {fault}"
    what = f"of {len(reasons)} marked groups" if len(reasons) > 1 else what
    if narrowed.batch:
        what += f" in {narrowed.batch}"
    if where:
        what += f" and {where}"
    if narrowed.search:
        what += f" that match '{narrowed.search}'"
    return f"the rows {what}"


def _value(group: ReasonGroup) -> Text:
    if group.distinct > 1:
        return Text(f"({group.distinct:,} values)", DIM)
    if group.value is None:
        return Text()
    shown = group.value if group.value == group.value.strip() else f"'{group.value}'"
    return line((clipped(shown, 80) or "(empty)", "yellow"))


def _cells(group: Group) -> tuple[str, str, Text, Text, str, Text]:
    if isinstance(group, Landed):
        return (
            f"{group.rows:,}",
            "(all)",
            state("landed"),
            Text(),
            f"{group.batches:,}",
            Text("before any filter" if group.filtered else "", DIM),
        )
    if isinstance(group, BatchLine):
        rows = f"{group.read - group.quarantined:,}"
        return rows, group.batch, Text("■ held", BAD), Text(), "", causes(group)
    return (
        f"{group.rows:,}",
        group.field or "(record)",
        line(group.rule),
        _value(group),
        f"{group.batches:,}",
        line((clipped(group.message), DIM)),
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
