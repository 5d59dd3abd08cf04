"""Where a batch falls in its feed's day, week and month, and which earlier ones fell there too."""

from collections.abc import Sequence
from datetime import date, datetime, timedelta
from statistics import median_low

import numpy as np

from driftdesk.engine.detect import thresholds
from driftdesk.engine.detect.inputs import EarlierBatch, Observed
from driftdesk.engine.detect.stats.arrays import Floats, median
from driftdesk.engine.detect.stats.calendar import Calendar, Occasion, occasion
from driftdesk.engine.detect.stats.durations import DAY, FREQUENT, HOUR
from driftdesk.engine.detect.stats.forecast import Forecast, forecast
from driftdesk.engine.gate.profile import Profile

_PEERS = 3
"""How many of the latest batches stand for an hour, a weekday or an occasion."""


class Rhythm:
    def __init__(self, batch: Observed, earlier: Sequence[EarlierBatch]) -> None:
        self.at, self._batch = batch.at, batch
        self.calendar = Calendar.of(batch.contract.drift)
        self._lag = median_low(self._lags(earlier[-thresholds.LEARNING_BATCHES :]) or [timedelta()])
        self.day = self._day(batch.at, batch.profile)
        self.holiday = self.calendar.holiday(self.day)

    def size(self, earlier: Sequence[EarlierBatch]) -> Forecast | None:
        profiles = [*(past.profile for past in earlier), self._batch.profile]
        times = [self.calendar.clock(past.at) if past.batch else np.nan for past in earlier]
        return forecast(
            [profile.rows + profile.malformed for profile in profiles],
            np.array([*times, self.calendar.clock(self.at)]),
            [*map(self._occasion, earlier), occasion(self.calendar, self.day)],
            self._batch.contract.snapshot,
        )

    def peers(self, earlier: Sequence[EarlierBatch]) -> list[list[int]]:
        """Return the batches from the same hour, the same weekday and the same occasion."""
        landed = [index for index, past in enumerate(earlier) if past.batch]
        if len(landed) < 2:
            return []
        times = np.array([self.calendar.clock(earlier[index].at) for index in landed])
        step = median(np.diff(times))
        frequent = step <= FREQUENT
        ago = (self.calendar.clock(self.at) - times) / DAY
        days = np.rint(ago)
        same_time = (np.abs(ago - days) * DAY <= min(max(step, 600), DAY) / 2) & (days > 0)
        weekly = np.compress(same_time & (days % 7 == 0), landed).tolist()
        # One example of a weekday may be an event. A frequent feed has to trust it for a while.
        groups = [weekly] if frequent or len(weekly) > 1 else []
        if frequent:
            groups.append(np.compress(same_time, landed).tolist())
        elif self._day(earlier[landed[-1]].at, earlier[landed[-1]].profile).month != self.day.month:
            # Totals start again with a month's first batch, whichever day that is.
            months = [self._day(earlier[i].at, earlier[i].profile).month for i in landed]
            groups.append(np.compress(np.diff(months) != 0, landed[1:]).tolist())
        elif today := occasion(self.calendar, self.day):
            groups.append([index for index in landed if self._occasion(earlier[index]) == today])
        return [group[-_PEERS:] for group in groups if group]

    def slots(self, earlier: Sequence[EarlierBatch]) -> Floats:
        """Return each batch's weekday, or its hour in a frequent feed. This batch is last."""
        times = np.array(
            [*(self.calendar.clock(p.at) for p in earlier), self.calendar.clock(self.at)]
        )
        unit, slots = (HOUR, 24) if median(np.diff(times)) <= FREQUENT else (DAY, 7)
        return np.asarray(np.rint((times[-1] - times) / unit) % slots)

    def _occasion(self, past: EarlierBatch) -> Occasion | None:
        return occasion(self.calendar, self._day(past.at, past.profile)) if past.batch else None

    def _day(self, at: datetime, profile: Profile) -> date:
        """Return the day that a batch is about, which is often the one before it arrived."""
        lag = self._lag_of(at, profile)
        return self.calendar.day(at - (self._lag if lag is None else lag))

    def _lags(self, earlier: Sequence[EarlierBatch]) -> list[timedelta]:
        lags = (self._lag_of(past.at, past.profile) for past in earlier if past.batch)
        return [lag for lag in lags if lag is not None]

    def _lag_of(self, at: datetime, profile: Profile) -> timedelta | None:
        contract = self._batch.contract
        events = profile.fields.get(contract.event_time or "")
        if events is None or events.median is None:
            return None
        dated = contract.fields[contract.event_time or ""].type == "date"
        seconds = at.timestamp() - events.median
        if dated:
            seconds -= DAY / 2  # Noon is that day anywhere.
        return timedelta(seconds=seconds) if abs(seconds) < 7 * DAY else None
