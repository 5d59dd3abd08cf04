"""When a source's next batch is due, counting only the time in which it ever delivers."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np

from driftdesk.engine.detect import thresholds
from driftdesk.engine.detect.stats.arrays import Floats, Mask, median
from driftdesk.engine.detect.stats.calendar import Calendar
from driftdesk.engine.detect.stats.durations import DAY, HOUR

ARRIVALS = 1000
"""How many recent arrivals a cadence is learned from: some weeks of an hourly feed."""
_LATEST_GAPS = 60
_ONE_GO = 45
"""Files loaded within these seconds are one arrival, and say nothing about a schedule."""
_HORIZON = 15
"""The days that a weekend and holidays can add to a wait, at most."""


@dataclass(frozen=True)
class Cadence:
    every: timedelta
    overdue_at: datetime


def cadence_of(
    declared: timedelta | None, arrivals: Sequence[float], last: datetime, calendar: Calendar
) -> Cadence | None:
    """Learn a feed's cadence from its arrivals, or return None if they are too few.

    Arrivals are in seconds since 1970. The wait is counted from `last`.
    """
    times = np.sort(calendar.clocks(np.array(arrivals)))
    times = times[np.diff(times, prepend=-np.inf) >= _ONE_GO]
    if not declared and len(times) < thresholds.RHYTHM_BATCHES:
        return None
    every = declared.total_seconds() if declared else median(np.diff(times)[-_LATEST_GAPS:])
    recent = times[times > times.max(initial=0) - 100 * DAY]
    if every > 1.5 * DAY or len(recent) < 2:
        wait = _allowed(every, np.diff(times), bool(declared))
        return Cadence(timedelta(seconds=every), last + timedelta(seconds=wait))
    # From here on, time is counted in open hours.
    times, now = recent, calendar.clock(last)
    first = min(times[0], now) // DAY * DAY
    longest = max(times[-1], now) + np.diff(times).max(initial=0) + _HORIZON * DAY
    hours = np.arange(first, longest, HOUR)
    elapsed = np.append(0, np.cumsum(_open(hours, times, every, calendar))[:-1]) * HOUR
    wait = _allowed(every, np.diff(np.interp(times, hours, elapsed)), bool(declared))
    due = np.interp(now, hours, elapsed) + wait
    before = int(np.searchsorted(elapsed, due)) - 1
    moment = hours[before] + due - elapsed[before]
    local = datetime.fromtimestamp(moment, UTC).replace(tzinfo=calendar.zone)
    return Cadence(timedelta(seconds=every), local.astimezone(UTC))


def _allowed(every: float, gaps: Floats, declared: bool) -> float:
    """Return the longest silence that is still ordinary."""
    if declared:
        return every * thresholds.DECLARED_GRACE
    # A pause that recurs is ordinary. The single longest may be an outage.
    gaps = np.sort(gaps[-_LATEST_GAPS:])
    return max(float(gaps[-2 if len(gaps) >= 12 else -1]), every) + every / 2


def _open(hours: Floats, times: Floats, every: float, calendar: Calendar) -> Mask:
    """Mark the hours in which the feed may deliver. The hours start at a midnight."""
    days, arrived = (hours // DAY).astype(int), (times // DAY).astype(int)
    passed = np.arange(arrived[0], arrived[-1])
    # A weekday is closed once it has passed twice, and hardly ever with a batch.
    seen, used = (np.bincount((d + 3) % 7, minlength=7) for d in (passed, np.unique(arrived)))
    closed = (seen >= 2) & (used <= seen // 5)
    is_open = ~closed[(days + 3) % 7]
    if every < DAY / 4 and len(passed) >= thresholds.FEWEST_BATCHES:
        used = np.bincount((times // HOUR % 24).astype(int), minlength=24)
        near = np.convolve(np.tile(used, 3), np.ones(int(every // HOUR) + 1), "same")[24:48]
        is_open &= (near > len(passed) // 10)[(hours // HOUR % 24).astype(int)]
    if calendar.country:
        # A feed that comes from Tuesday to Saturday reports on the day before.
        delay = timedelta(days=bool(closed[0] and not closed[5]))
        dates = {d: datetime.fromtimestamp(d * DAY, UTC).date() for d in np.unique(days).tolist()}
        off = [day for day, date in dates.items() if calendar.holiday(date - delay)]
        earlier = [day for day in off if arrived[0] <= day <= arrived[-1]]
        if np.isin(earlier, arrived).sum() <= len(earlier) / 2:
            is_open &= ~np.isin(days, off)
    return np.asarray(is_open)
