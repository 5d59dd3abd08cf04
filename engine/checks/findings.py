"""Findings that carry their check's name, severity, owner and runbook."""

from collections.abc import Mapping
from typing import Any

from driftdesk.engine.contract.model import Check, RowCheck
from driftdesk.engine.model.report import Example, Finding, Severity
from driftdesk.engine.model.sections import share_of
from driftdesk.engine.model.sentence import join
from driftdesk.engine.model.wording import counted, percent
from driftdesk.engine.system import sql

EXAMPLES = 5
UNEVALUATED = "unevaluated"
_SEVERITIES: dict[str, Severity] = {
    "info": "info",
    "warn": "warn",
    "quarantine": "warn",
    "hold": "critical",
}


class Unevaluable(Exception):
    """A check has nothing to go on. It is reported as severely as if it had failed."""

    def __init__(self, reason: str, action: str) -> None:
        self.reason, self.action = reason, action


def finding(name: str, check: Check, kind: str, *, minor: bool = False, **details: Any) -> Finding:
    """A `minor` one is only logged, whatever the check's `on_fail`."""
    if check.description:
        details["expected"] = join(": ", [check.description, details.get("expected", "")])
    return Finding(
        kind=kind,
        severity="info" if minor else _SEVERITIES[check.on_fail],
        check=name,
        owner=check.owner,
        runbook=check.runbook,
        **details,
    )


def tolerated(check: RowCheck, failing: int, checked: int) -> bool:
    return failing <= share_of(check.tolerance) * checked * (1 + 1e-12)


def rows_of(part: int, whole: int) -> str:
    return f"{counted(part, 'row')} ({percent(part / max(whole, 1))})"


def examples(db: sql.Connection, rows: str, shown: Mapping[str, str]) -> list[Example]:
    """The first of a relation's rows, with the SQL in `shown` as their values."""
    columns = ", ".join(["_row", *(f"left(({each})::VARCHAR, 200)" for each in shown.values())])
    found = sql.rows(db, f"SELECT {columns} FROM {rows} ORDER BY _row LIMIT {EXAMPLES}")
    return [Example(row=row, values=dict(zip(shown, rest, strict=True))) for row, *rest in found]
