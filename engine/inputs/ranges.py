"""Ranges of a cursor's column, which divide a table as a batch expression does."""

from collections.abc import Sequence

from driftdesk.engine.inputs.user_table import UserTable
from driftdesk.engine.system import sql

_FEWEST_ROWS = 2000
_RANGES = 500
"""A large table is divided into about this many."""


def extended(table: UserTable, column: str, bounds: Sequence[str], rows: int) -> list[str]:
    """Divide the last range if it has grown large. The others keep their bounds and numbers."""
    above = f"{column} > {sql.literal(bounds[-1])}" if bounds else f"{column} IS NOT NULL"
    found = table.database.rows(
        f"""SELECT CAST(bound AS TEXT) AS shown FROM (
            SELECT {column} AS bound, row_number() OVER (ORDER BY {column}) AS place
            FROM {table.relation} WHERE {above}) q
        WHERE place % {max(_FEWEST_ROWS, rows // _RANGES)} = 0 GROUP BY bound ORDER BY bound"""
    )
    return [*bounds, *(bound for (bound,) in found)]


def from_lowest(column: str, bounds: Sequence[str], numbers: Sequence[str | None]) -> str:
    """Return a condition that the rows of these ranges meet, and that an index can serve."""
    lowest = min((int(number) for number in numbers if number), default=0)
    if not lowest:
        return "true"
    above = f"{column} > {sql.literal(bounds[lowest - 1])}"
    return f"({above} OR {column} IS NULL)" if None in numbers else above


def number_of(column: str, bounds: Sequence[str]) -> str:
    """Return SQL for the number of a row's range, as a binary search that both databases run."""

    def search(low: int, high: int) -> str:
        if low == high:
            return str(low)
        middle = (low + high) // 2
        return (
            f"CASE WHEN {column} <= {sql.literal(bounds[middle])} THEN {search(low, middle)}"
            f" ELSE {search(middle + 1, high)} END"
        )

    return f"CASE WHEN {column} IS NOT NULL THEN {search(0, len(bounds))} END"
