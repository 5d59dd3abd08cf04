"""Times as people and file names give them. One without a zone is UTC, on any machine."""

import re
from datetime import UTC, date, datetime, time, timedelta

from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.model.sections import duration_of

_DATED = re.compile(
    r"(?<!\d)((?:19|20)\d\d)([-_./]?)(\d\d)\2(\d\d)"
    r"(?:[T_ -]?(\d\d)(?:[-:_.]?(\d\d)(?:[-:_.]?(\d\d))?)?)?(?!\d)"
)


def in_utc(moment: date | str) -> datetime:
    if isinstance(moment, str):
        try:
            moment = datetime.fromisoformat(moment)
        except ValueError:
            problem = f"{moment!r} is not a time. Write it like 2025-03-04T06:00:00Z."
            raise DriftdeskError(problem) from None
    if not isinstance(moment, datetime):
        moment = datetime.combine(moment, time())
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def time_or_ago(moment: date | timedelta | str) -> datetime:
    """Read a time, or a duration such as `8h` as that long ago."""
    if isinstance(moment, str) and moment.endswith(tuple("smhdw")):
        moment = length_of(moment)
    if not isinstance(moment, timedelta):
        return in_utc(moment)
    try:
        return datetime.now(UTC) - moment
    except OverflowError:
        raise DriftdeskError(f"{moment.days:,} days is too long ago. Give a date.") from None


def time_in_name(name: str) -> datetime | None:
    """Read the date, and any time, from a name such as `orders_2025-03-04T0600.csv`."""
    for match in reversed(list(_DATED.finditer(name))):
        year, _, month, day, *clock = match.groups()
        for parts in (clock, []):
            try:
                hour, minute, second = [*(int(part or 0) for part in parts), 0, 0, 0][:3]
                return datetime(int(year), int(month), int(day), hour, minute, second, tzinfo=UTC)
            except ValueError:
                continue
    return None


def length_of(duration: timedelta | str) -> timedelta:
    try:
        return duration_of(duration) if isinstance(duration, str) else duration
    except ValueError as error:
        raise DriftdeskError(str(error)) from None
