"""The time that a batch's value stands for: a day, an hour, or the moment of a load."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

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


def end_of(value: str | None, batch_by: str, zone: str | None = None) -> datetime | None:
    """Return when a batch's period ends, or None if the batch is not a period such as a day.

    A value with no offset is a time in the database's `zone`.
    """
    unit = re.search(rf"date_trunc\(\s*'({'|'.join(_LENGTHS)})'", batch_by.lower())
    is_day = re.fullmatch(r"\d{4}-\d\d-\d\d", value or "")
    if (unit or is_day) and (start := start_of(value)) and start.year < datetime.max.year:
        end = start + _LENGTHS[unit[1] if unit else "day"]
        if not zone or re.search(r":\d\d[+-]\d", value or ""):
            return end
        return end.replace(tzinfo=_zone_named(zone)).astimezone(UTC)
    return None


def _zone_named(name: str) -> tzinfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError):
        # Postgres also takes rules such as <+05>-05. No day ends later than it does here.
        return timezone(timedelta(hours=-12))
