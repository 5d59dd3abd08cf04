"""The time of a source's newest event, from which its freshness is counted."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from driftdesk.engine.detect import thresholds
from driftdesk.engine.detect.stats.calendar import Calendar
from driftdesk.engine.detect.stats.durations import DAY, HOUR
from driftdesk.engine.gate.profile import FieldProfile

_EARLIEST = datetime(1, 1, 3, tzinfo=UTC).timestamp()


def newest_event(
    seen: Iterable[tuple[FieldProfile | None, datetime]], is_date: bool, calendar: Calendar
) -> datetime | None:
    """Return the newest time in these profiles, each with when it was made, or None if none is.

    A date lasts until the end of its day. A stray time in the future does not count, or it would
    keep the source fresh until then.
    """
    slack = HOUR * (thresholds.WIDEST_ZONE if is_date else thresholds.FUTURE_HOURS)
    found = []
    for profile, made in seen:
        if profile and profile.quantiles:
            past = (time for time in profile.quantiles if time <= made.timestamp() + slack)
            found.append(max(past, default=made.timestamp()))
    if not found:
        return None
    newest = datetime.fromtimestamp(max(*found, _EARLIEST), UTC)
    if is_date:
        return (newest + timedelta(seconds=DAY)).replace(tzinfo=calendar.zone).astimezone(UTC)
    return newest
