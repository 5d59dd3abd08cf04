"""Findings that carry their check's name, severity, owner and runbook."""

from collections.abc import Mapping
from typing import Any

from driftdesk.engine.contract.model import Check, RowCheck
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.report import Example, Explanation, Finding, Severity
from driftdesk.engine.model.sections import share_of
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

    def __init__(self, cause: Explanation) -> None:
        self.cause = cause


def finding(
    cause: Explanation, kind: str, name: str, check: Check, *, minor: bool = False, **details: Any
) -> Finding:
    """Make a check's finding. A `minor` one is only logged, whatever the check's `on_fail`."""
    severity = "info" if minor else _SEVERITIES[check.on_fail]
    found = catalogue.finding(
        cause, kind, severity, check=name, owner=check.owner, runbook=check.runbook, **details
    )
    return catalogue.checks.described(found, check.description) if check.description else found


def tolerated(check: RowCheck, failing: int, checked: int) -> bool:
    return failing <= share_of(check.tolerance) * checked * (1 + 1e-12)


def examples(db: sql.Connection, rows: str, shown: Mapping[str, str]) -> list[Example]:
    """Return the first of a relation's rows, with the SQL in `shown` as their values."""
    columns = ", ".join(["_row", *(f"left(({value})::VARCHAR, 200)" for value in shown.values())])
    found = sql.rows(db, f"SELECT {columns} FROM {rows} ORDER BY _row LIMIT {EXAMPLES}")
    return [Example(row=row, values=dict(zip(shown, rest, strict=True))) for row, *rest in found]
