"""How many rows a batch should have, from whichever rhythm has best predicted the earlier ones."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from datetime import datetime
from statistics import median

import numpy as np

from driftdesk.engine.detect.arrays import at_shares
from driftdesk.engine.detect.inputs import Past

_DAY = 86400


@dataclass(frozen=True)
class Forecast:
    rows: float
    error: float
    """The standard deviation of the logarithm."""
    when: str
    """The rhythm that was used, such as ` on a Monday`."""
    batches: int

    def deviations(self, rows: int) -> float:
        return math.log((rows + 1) / (self.rows + 1)) / self.error


@dataclass(frozen=True)
class _Rhythm:
    slot: Callable[[datetime], Hashable]
    memory: int
    when: str = ""


_RHYTHMS = (
    _Rhythm(lambda at: 0, 14),
    _Rhythm(lambda at: 0, 3),
    _Rhythm(lambda at: at.weekday() > 4, 5),
    _Rhythm(lambda at: at.weekday(), 3, " on a %A"),
    _Rhythm(lambda at: at.hour, 3, " at %H:00"),
    _Rhythm(lambda at: (at.weekday(), at.hour), 3, " on a %A at %H:00"),
)


def forecast(history: Sequence[Past], at: datetime) -> Forecast | None:
    if not history:
        return None
    sizes = [math.log(past.profile.rows + past.profile.malformed + 1) for past in history]
    # A sample has no arrival time, so it can only show the general level.
    times = [past.at if past.batch else None for past in history]
    tried = [found for each in _RHYTHMS if (found := _follow(each, sizes, times, at))]
    if tried:
        level, error, when = min(tried, key=lambda found: found[1])
    else:
        level, error, when = median(sizes), max(sizes) - min(sizes), ""
    landed = [time for time in times if time]
    if len(landed) < 14 or (at - landed[0]).total_seconds() < 7 * _DAY:
        # Until a whole week has been seen, a quiet weekend may be yet to come.
        error = max(error, 0.1 if len(landed) >= 14 else 0.6 / len(sizes))
    rows = math.exp(level) - 1
    return Forecast(rows, max(error, 0.015, 0.5 / math.sqrt(rows + 1)), when, len(sizes))


def _follow(
    rhythm: _Rhythm, sizes: list[float], times: list[datetime | None], at: datetime
) -> tuple[float, float, str] | None:
    """Its forecast, and how far off it would have been for the earlier batches."""
    slots: dict[Hashable, list[float]] = {}
    misses = []
    for size, time in zip(sizes, times, strict=True):
        if time is None and rhythm.slot(at) != 0:
            continue
        earlier = slots.setdefault(rhythm.slot(time or at), [])
        if earlier:
            misses.append(abs(size - median(earlier[-rhythm.memory :])))
        earlier.append(size)
    own = slots.get(rhythm.slot(at))
    if not own or len(misses) < 5:
        return None
    typical, high = at_shares(np.sort(misses[-42:]), [0.68, 0.89]).tolist()
    return median(own[-rhythm.memory :]), max(typical, high / 1.6), at.strftime(rhythm.when)
