"""The time that each batch's data is for, which places it in its feed's day, week and month.

A backfill is dated by its name or its events, and a live batch by its arrival, which is often a day
later. Here all are put on one clock: about the middle of their period, in the feed's local time.
"""

from collections.abc import Sequence
from datetime import datetime

import numpy as np

from driftdesk.engine.detect.inputs import EarlierBatch, Observed, tell_apart
from driftdesk.engine.detect.stats.arrays import Floats, median, present
from driftdesk.engine.detect.stats.calendar import Calendar
from driftdesk.engine.detect.stats.durations import DAY, FREQUENT, WEEK

_IN_STEP = DAY / 4
"""Events can date a batch if they are usually this close to where its name or arrival puts it."""
_ANOTHER_DAY = DAY * 3 / 4
"""Events that are this far from there are of another day. No clock is wrong by as much."""


class Timeline:
    """Times are in seconds since 1970 on the local clock."""

    def __init__(
        self, batch: Observed, earlier: Sequence[EarlierBatch], calendar: Calendar
    ) -> None:
        self._contract, self._calendar = batch.contract, calendar
        landed = [past for past in earlier if past.batch]
        every: list[EarlierBatch | Observed] = [*landed, batch]
        periods = [one.period for one in every if one.period]
        self._named = tell_apart(periods)
        self._whole_days = not any(period.timestamp() % DAY for period in periods)
        self._to_events = 0.0
        events = np.array([self._middle_of_events(one) for one in every])
        self._to_events = _usual(events - [self._by_name(one) for one in every])
        named = np.array([self._by_name(one) for one in every])
        arrivals = np.array([calendar.clock(one.at) for one in every])
        lags = arrivals - np.where(np.isnan(named), events, named)
        timed = np.array([one.timed for one in every])
        self._lags = {True: _usual(lags[timed]), False: _usual(lags[~timed])}
        *times, now = _on_their_days(np.array([self._usual_place(one) for one in every]), events)
        self._known = {past.batch: time for past, time in zip(landed, times, strict=True)}
        self.now = float(now)
        """The time of the batch under test."""

    def of(self, past: EarlierBatch) -> float:
        """Return the time of an earlier batch, even one of which only the size is known."""
        if not past.batch:
            return self._calendar.clock(past.at)
        return self._known.get(past.batch) or self._usual_place(past)

    def _usual_place(self, batch: EarlierBatch | Observed) -> float:
        if self._named and batch.period:
            return self._by_name(batch)
        return self._calendar.clock(batch.at) - self._lags[batch.timed]

    def _by_name(self, batch: EarlierBatch | Observed) -> float:
        if not (self._named and batch.period):
            return np.nan
        return self._local(batch.period, self._whole_days) + self._to_events

    def _local(self, moment: datetime, is_day: bool) -> float:
        """A date is the same day in every zone, and stands for its noon."""
        return moment.timestamp() + DAY / 2 if is_day else self._calendar.clock(moment)

    def _middle_of_events(self, batch: EarlierBatch | Observed) -> float:
        """Return NaN unless the events are recent, as those of a table of customers are not."""
        name = self._contract.event_time or ""
        events = batch.profile.fields.get(name)
        middle = events.median if events else None
        near = batch.period if self._named and batch.period else batch.at
        if middle is None or abs(near.timestamp() - middle) >= WEEK:
            return np.nan
        is_day = self._contract.fields[name].type == "date"
        return self._local(datetime.fromtimestamp(middle, near.tzinfo), is_day)


def _usual(values: Floats) -> float:
    known = present(values)
    return median(known) if len(known) else 0.0


def _on_their_days(times: Floats, events: Floats) -> list[float]:
    """Move each batch that came days late or early to the day of its events.

    It stays if an earlier batch has that day. Then its events are what is wrong.
    """
    placed: list[float] = times.tolist()
    slips = events - times
    daily = len(times) > 1 and median(np.diff(times)) > FREQUENT
    if daily and _usual(np.abs(slips)) < _IN_STEP:
        for index in np.flatnonzero(np.abs(slips) > _ANOTHER_DAY).tolist():
            own = placed[index] + round(slips[index] / DAY) * DAY
            if all(abs(own - other) > DAY / 2 for other in placed[:index]):
                placed[index] = own
    return placed
