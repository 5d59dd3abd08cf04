"""What the checks across rows report, and how."""

from collections.abc import Iterator, Mapping
from typing import TypeAlias

from driftdesk.engine.contract.model import RowCheck
from driftdesk.engine.detect.declared import UNEVALUATED, Coverage, finding
from driftdesk.engine.model.report import Example, Explanation, Finding
from driftdesk.engine.model.sections import share_of
from driftdesk.engine.system import sql

__all__ = ["UNEVALUATED", "Coverage", "Results", "Unevaluable", "examples", "finding", "tolerated"]

EXAMPLES = 5
MOST_KEYS = 1000
Results: TypeAlias = Iterator[Finding | Coverage]
"""A check yields its failures, and how much of the batch it could look at."""


class Unevaluable(Exception):
    """A check has nothing to go on. It is reported as severely as if it had failed."""

    def __init__(self, cause: Explanation) -> None:
        self.cause = cause


def tolerated(check: RowCheck, failing: int, checked: int) -> bool:
    return failing <= share_of(check.tolerance) * checked * (1 + 1e-12)


def examples(db: sql.Connection, rows: str, shown: Mapping[str, str]) -> list[Example]:
    """Return the first of a relation's rows, with the SQL in `shown` as their values."""
    columns = ", ".join(["_row", *(f"left(({value})::VARCHAR, 200)" for value in shown.values())])
    found = sql.rows(db, f"SELECT {columns} FROM {rows} ORDER BY _row LIMIT {EXAMPLES}")
    return [Example(row=row, values=dict(zip(shown, rest, strict=True))) for row, *rest in found]
