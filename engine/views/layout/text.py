"""Writing data as text for people, wherever it is shown."""

from datetime import datetime

from driftdesk.engine.model.report import Rows
from driftdesk.engine.model.wording import printable as printable


def number(value: float | None) -> str:
    """Write a number with enough digits to tell values apart, and no more."""
    if value is None:
        return "-"
    if abs(value) >= 1e15 or 0 < abs(value) < 1e-4:
        return f"{value:.3g}"
    return f"{value:,.0f}" if abs(value) >= 1000 or value == int(value) else f"{value:.4g}"


def when(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M}"


def row_counts(rows: Rows) -> str:
    return rows.describe()
