"""Where a batch falls in its feed's day, week and month, and which earlier ones fell there too."""

from collections.abc import Sequence
from datetime import date, timedelta

import numpy as np

from driftdesk.engine.detect.inputs import EarlierBatch, Observed
from driftdesk.engine.detect.stats.arrays import Floats, median
from driftdesk.engine.detect.stats.calendar import Calendar, Occasion, occasion
from driftdesk.engine.detect.stats.durations import DAY, FREQUENT, HOUR
from driftdesk.engine.detect.stats.forecast import Forecast, forecast
from driftdesk.engine.detect.stats.timeline import Timeline

_SETTLED = 21
"""After this many batches, every rhythm has learned a size that was accepted."""
_PEERS = 3
"""How many of the latest batches stand for an hour, a weekday or an occasion."""


class Rhythm:
    def __init__(self, batch: Observed, earlier: Sequence[EarlierBatch]) -> None:
        self._batch = batch
        self.calendar = Calendar.of(batch.contract.drift)
        self.timeline = Timeline(batch, earlier, self.calendar)
        self.day = _day(self.timeline.now)
        self.holiday = self.calendar.holiday(self.day)

    def size(self, earlier: Sequence[EarlierBatch], sizes: Sequence[float] = ()) -> Forecast | None:
        """Forecast the batch's rows, or another of its `sizes`, in which its own is last."""
        every: list[EarlierBatch | Observed] = [*earlier, self._batch]
        times = [self.timeline.of(past) if past.batch else np.nan for past in earlier]
        return forecast(
            sizes or [batch.profile.size + (batch.carried or 0) for batch in every],
            np.array([*times, self.timeline.now]),
            [*map(self._occasion, earlier), occasion(self.calendar, self.day)],
            self._batch.contract.snapshot,
            [
                n
                for n, past in enumerate(earlier)
                if past.baseline_policy and len(earlier) - n <= _SETTLED
            ],
        )

    def peers(self, earlier: Sequence[EarlierBatch]) -> list[list[int]]:
        """Return the batches from the same hour, the same weekday and the same occasion."""
        landed = [index for index, past in enumerate(earlier) if past.batch]
        if len(landed) < 2:
            return []
        times = np.array([self.timeline.of(earlier[index]) for index in landed])
        step = median(np.diff(times))
        frequent = step <= FREQUENT
        ago = (self.timeline.now - times) / DAY
        days = np.rint(ago)
        same_time = (np.abs(ago - days) * DAY <= min(max(step, 600), DAY) / 2) & (days > 0)
        weekly = np.compress(same_time & (days % 7 == 0), landed).tolist()
        # One example of a weekday may be an event. A frequent feed has to trust it for a while.
        groups = [weekly] if frequent or len(weekly) > 1 else []
        if frequent:
            groups.append(np.compress(same_time, landed).tolist())
        elif _day(times[-1]).month != self.day.month:
            # Totals start again with a month's first batch, whichever day that is.
            months = [_day(time).month for time in times]
            groups.append(np.compress(np.diff(months) != 0, landed[1:]).tolist())
        elif today := occasion(self.calendar, self.day):
            groups.append([index for index in landed if self._occasion(earlier[index]) == today])
        return [group[-_PEERS:] for group in groups if group]

    def slots(self, earlier: Sequence[EarlierBatch]) -> Floats:
        """Return each batch's weekday, or its hour in a frequent feed. This batch is last."""
        times = np.array([*map(self.timeline.of, earlier), self.timeline.now])
        unit, slots = (HOUR, 24) if median(np.diff(times)) <= FREQUENT else (DAY, 7)
        return np.asarray(np.rint((times[-1] - times) / unit) % slots)

    def _occasion(self, past: EarlierBatch) -> Occasion | None:
        return occasion(self.calendar, _day(self.timeline.of(past))) if past.batch else None


def _day(clock: float) -> date:
    return date(1970, 1, 1) + timedelta(days=int(clock // DAY))
