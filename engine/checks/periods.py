"""Time cut into numbered periods. Days begin at midnight UTC, and weeks on Monday."""

from datetime import UTC, datetime

from driftdesk.engine.model.sections import duration_of

ORIGIN = datetime(1970, 1, 5, tzinfo=UTC)


def period_of(column: str, length: str) -> str:
    """Return SQL for the number of the period that a date or a timestamp falls in."""
    seconds = duration_of(length).total_seconds()
    return f"floor((epoch({column}) - {ORIGIN.timestamp()}) / {seconds})::BIGINT"
