"""How many rows a batch should have, from whichever rhythm has best predicted the earlier ones."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from statistics import median

import numpy as np

from driftdesk.engine.detect.inputs import ECHOES, EarlierBatch
from driftdesk.engine.detect.stats.arrays import at_shares

_DAY = timedelta(days=1)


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
    follows: bool = False
    """Whether a batch is expected to be as far off its slot's size as the one before was."""


_RHYTHMS = (
    _Rhythm(lambda at: 0, 14),
    _Rhythm(lambda at: 0, 3),
    _Rhythm(lambda at: at.weekday() > 4, 5),
    _Rhythm(lambda at: at.weekday() in (0, 6), 5),  # A weekend's data, delivered the morning after.
    _Rhythm(lambda at: at.weekday(), 3, " on a %A"),
    _Rhythm(lambda at: at.hour, 3, " at %H:00"),
    _Rhythm(lambda at: at.hour, 3, " at %H:00", follows=True),
    _Rhythm(lambda at: (at.weekday(), at.hour), 3, " on a %A at %H:00"),
)


def forecast(history: Sequence[EarlierBatch], at: datetime, rows: int) -> Forecast | None:
    """Where two forecasts are as good, it is the one that is nearer to `rows`."""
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
    landed = [(time, size) for time, size in zip(times, sizes, strict=True) if time]
    if len(landed) < 14:
        # A short history can look steady by luck, but hardly five times over and to the percent.
        steady = len(sizes) >= 5 and max(sizes) - min(sizes) < 0.02
        error = max(error, (0.25 if steady else 0.6) / len(sizes))
    if landed and at.weekday() in (0, 5, 6) and _DAY < at - landed[0][0] < 7 * _DAY:
        error = max(error, 0.2)  # The first weekend may be a quiet one.
    if len(landed) > 14 and landed[-1][0] - landed[-14][0] < 7 * _DAY:
        # A frequent feed's history is too short to learn its week from, but has these in it.
        hour = timedelta(minutes=40)
        same = [size for time, size in landed if any(abs(at - time - d) < hour for d in ECHOES[1:])]
        level = min([level, *same], key=lambda each: abs(each - math.log(rows + 1)))
    usual = math.exp(level) - 1
    return Forecast(usual, max(error, 0.015, 0.5 / math.sqrt(usual + 1)), when, len(sizes))


def _follow(
    rhythm: _Rhythm, sizes: list[float], times: list[datetime | None], at: datetime
) -> tuple[float, float, str] | None:
    """Its forecast, and how far off it would have been for the earlier batches."""
    slots: dict[Hashable, list[float]] = {}
    misses, carried = [], 0.0
    for size, time in zip(sizes, times, strict=True):
        if time is None and rhythm is not _RHYTHMS[0]:
            continue
        earlier = slots.setdefault(rhythm.slot(time or at), [])
        if earlier:
            off = size - median(earlier[-rhythm.memory :])
            misses.append(abs(off - carried))
            carried = off * rhythm.follows
        earlier.append(size)
    own = slots.get(rhythm.slot(at))
    if not own or len(misses) < 5 or (rhythm.follows and len(slots) < 6):
        return None
    typical, high = at_shares(np.sort(misses[-42:]), [0.68, 0.89]).tolist()
    level = median(own[-rhythm.memory :]) + carried
    return level, max(typical, high / 1.6), at.strftime(rhythm.when) if len(slots) > 1 else ""
