"""The time that a batch's value stands for: a day, an hour, or the moment of a load."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from driftdesk.engine.model.times import in_utc, time_in_name

_LENGTHS = {
    "minute": timedelta(minutes=1),
    "hour": timedelta(hours=1),
    "day": timedelta(days=1),
    "week": timedelta(weeks=1),
    "month": timedelta(days=31),
}


def start_of(value: str | None) -> datetime | None:
    """Read a batch's value as a time, or return None if it is not one."""
    if re.fullmatch(r"1\d{9}(\.\d+)?", value or ""):  # Seconds since 1970, as dlt names a load.
        return datetime.fromtimestamp(float(value or 0), UTC)
    with suppress(ValueError, OverflowError):
        return in_utc(datetime.fromisoformat(value or ""))
    return time_in_name(value or "")


def end_of(value: str | None, batch_by: str) -> datetime | None:
    """Return when a batch's period ends, or None if the batch is not a period such as a day."""
    unit = re.search(rf"date_trunc\(\s*'({'|'.join(_LENGTHS)})'", batch_by.lower())
    is_day = re.fullmatch(r"\d{4}-\d\d-\d\d", value or "")
    if (unit or is_day) and (start := start_of(value)) and start.year < datetime.max.year:
        return start + _LENGTHS[unit[1] if unit else "day"]
    return None
