"""Why each row of a team's quarantine table is there, and so which actions may move it.

A row that now passes is moved by a replay, or by a fix of its fault, if the contract had a fault
with it and the loader's reason names that fault or says no more than "validation failed". Any other
row moves only when its reason or its number is given.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from driftdesk.engine.gate.repairs import fields_changed
from driftdesk.engine.gate.run import ROWS_PER_PART
from driftdesk.engine.ledger import monitors
from driftdesk.engine.model.actions import Action, EditContract, RepairRows, Selection
from driftdesk.engine.model.fixes import Approve, Edit, MapValue
from driftdesk.engine.model.report import CHECK_RULE, REJECTED
from driftdesk.engine.system import sql
from driftdesk.engine.tables.rows import quarantine

RULE = "rejected"
"""The rule in the reason that a team's own quarantine table gives for a row."""
_SAYS_NOTHING = re.compile(
    r"\d+|an?|allowed|bad|check|constraint|contract|data|did|enum|error|fail(ed|ure|s)?|field"
    r"|format|given|(in)?valid|is|mismatch|missing|none|not|null|of|out|pass|quarantined|range"
    r"|record|refused|rejected|required|row|rule|schema|the|type|unknown|validation|value|violation"
)


class Fault(NamedTuple):
    """One of the contract's reasons against a row."""

    field: str | None
    rule: str
    value: str | None
    message: str


@dataclass(frozen=True)
class Reasons:
    """What stood against a rejected row when it was last validated."""

    faults: Sequence[Fault] = ()
    loaders_own: bool = True
    """Whether the loader's reason is about something other than those faults, such as fraud."""


def recorded_reasons(db: sql.Connection, source: str) -> dict[int, Reasons]:
    """Return the reasons of the rows that the source's quarantine has, by their digests."""
    rejects = {slice.batch: slice.rejects for slice in monitors.slices(db, source).values()}
    if not any(rejects.values()):
        return {}
    query = f"SELECT _batch, _row, reasons FROM {quarantine(db, source)} WHERE _row > ?"
    found = {}
    for batch, row, (*ours, theirs) in sql.rows(db, query, [ROWS_PER_PART]):
        faults = [Fault(**fault) for fault in ours]
        digest = rejects[batch][row - ROWS_PER_PART - 1]
        found[digest] = Reasons(faults, is_loaders_own(theirs["value"] or "", faults))
    return found


def is_loaders_own(reason: str, faults: Sequence[Fault]) -> bool:
    """Tell whether any part of the reason says more than that the row had one of these faults.

    A part is about a fault if it names the field, the value or the check.
    """
    names = [name for fault in faults for name in (fault.field, fault.value)]
    names += [fault.rule.removeprefix(CHECK_RULE) for fault in faults if CHECK_RULE in fault.rule]
    named = [" ".join(words) for name in names if (words := _words(name or ""))]

    def is_own(part: str) -> bool:
        words = _words(part)
        about_fault = any(f" {name} " in f" {' '.join(words)} " for name in named)
        return not (about_fault or all(map(_SAYS_NOTHING.fullmatch, words)))

    return not faults or any(map(is_own, reason.split(";")))


def addresses(action: Action, faults: Sequence[Fault]) -> bool:
    """Tell whether a fix is about any of these faults. One that names nothing is about them all."""
    if not isinstance(action, EditContract | RepairRows):
        return True
    repairs = action.steps if isinstance(action, RepairRows) else []
    repaired = {name for repair in repairs for name in fields_changed(repair)}
    return not (action.edits or repairs) or any(
        fault.field is None
        or fault.rule.startswith(CHECK_RULE)  # A check can read any field.
        or fault.field in repaired
        or any(_is_about(edit, fault) for edit in action.edits)
        for fault in faults
    )


def _is_about(edit: Edit, fault: Fault) -> bool:
    if isinstance(edit, Approve):
        return edit.field == fault.field and fault.value in edit.values
    if isinstance(edit, MapValue):
        return (edit.field, edit.value) == (fault.field, fault.value)
    return getattr(edit, "field", None) in (None, fault.field)


def choosing_reasons(selection: Selection) -> Selection:
    """Narrow a selection to the rows that it names one by one, or by the loader's own reason."""
    if selection.rows is not None:
        return selection
    by_reason = selection.field in (None, REJECTED) and selection.rule in (None, RULE)
    if by_reason and selection.value is not None:
        return selection.but(rule=RULE)
    return selection.but(any_of=[choosing_reasons(option) for option in selection.any_of or ()])


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.lower())
