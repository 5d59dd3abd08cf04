"""Writing data as text for people, wherever it is shown."""

from datetime import datetime

from driftdesk.engine.model.report import Rows
from driftdesk.engine.model.wording import counted


def printable(value: object) -> str:
    """Turn every character that could steer a terminal, or hide, into a backslash escape."""
    text = str(value)
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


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
    """Say where a batch's rows are, as in `240 rows: 238 landed, 2 quarantined`."""
    counts = rows.model_dump(exclude={"read"})
    places = ", ".join(f"{count:,} {state}" for state, count in counts.items() if count)
    total = counted(rows.read, "row")
    return f"{total}: {places}" if places else total
