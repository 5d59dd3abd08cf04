"""When a source was last heard from, and so when it is overdue.

That goes by its live arrivals, and by the periods of the batches that were loaded as history. When
a batch was committed never makes a source fresh.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from statistics import median
from typing import NamedTuple

import numpy as np

from driftdesk.engine.detect.cadence import Cadence, cadence_of
from driftdesk.engine.detect.stats.calendar import Calendar
from driftdesk.engine.detect.stats.durations import DAY

_USUAL_LAG = 1.5
"""Until live batches show when, a period's data is taken to come halfway through the next."""


class BatchTimes(NamedTuple):
    """A batch's three times, in seconds since 1970, and how it came."""

    committed: float
    arrived: float
    period: float | None
    timed: bool
    """False where its arrival was derived from its period or its events."""
    unprompted: bool
    """False for a backfill, and for a correction that a person named as one."""
    replaces: bool
    of_table: bool
    found: bool
    """Whether it lay in an inbox, where it may have been for long."""

    @property
    def seen(self) -> float:
        """When it turned up, as far as is known."""
        return self.arrived if self.timed else self.committed


@dataclass(frozen=True)
class Schedule:
    cadence: Cadence | None
    """None while it is neither declared nor learned."""
    last: datetime
    """The arrival of the batch from which the wait is counted."""
    is_live: bool
    """Whether any batch has come live. Until then, nobody is paged for the source's silence."""


def schedule_of(
    declared: timedelta | None, batches: Sequence[BatchTimes], calendar: Calendar
) -> Schedule:
    """Work out a source's schedule from its recent batches, in the order of their commits."""
    adopted = min(batch.committed for batch in batches)
    batches = _without_false_arrivals(batches, adopted, declared)
    step = _spacing([batch.period for batch in batches if batch.period is not None]) or DAY
    live = _live(batches, step)
    counted = set(live)
    history = [b for b in batches if not (b.replaces or b in counted or b.timed)]
    if not (live or history):  # Such as a table with no dates, which is as it was first seen.
        history = [batches[0]]
    assumed = _assumed_arrivals(history, live, declared)
    last_live = max((batch.seen for batch in live), default=-np.inf)
    heard, last = max(
        [(last_live, last_live)]
        + [
            (min(time, batch.seen), batch.arrived)
            for time, batch in zip(assumed, history, strict=True)
            if batch.arrived > last_live
        ]
    )
    arrivals = [*assumed, *(batch.seen for batch in live)]
    cadence = cadence_of(declared, arrivals, datetime.fromtimestamp(heard, UTC), calendar)
    had_stopped = cadence and cadence.overdue_at.timestamp() < adopted
    is_live = any(not (batch.found and had_stopped) for batch in live)
    return Schedule(cadence, datetime.fromtimestamp(last, UTC), is_live)


def as_if_daily(whole: BatchTimes, events: Sequence[float], read_at: float) -> list[BatchTimes]:
    """Give a table that was first read whole the history that the days of its events imply."""
    days = sorted({time // DAY * DAY for time in events if time <= read_at})
    part = whole._replace(committed=read_at, timed=False)
    return [part._replace(arrived=day, period=day) for day in days] or [whole]


def _without_false_arrivals(
    batches: Sequence[BatchTimes], adopted: float, declared: timedelta | None
) -> list[BatchTimes]:
    """Take for a backfill the dated files that a source began with, if they came all at once.

    Those are the files that lay in a new inbox, or were ingested well within its first cadence.
    """

    def is_among_first(batch: BatchTimes) -> bool:
        if batch.found:
            return batch.arrived <= adopted
        soon = declared is not None and batch.committed < adopted + declared.total_seconds() / 2
        return soon and batch.timed and batch.unprompted

    first = {batch: batch.period for batch in batches if batch.period and is_among_first(batch)}
    if first and np.ptp([b.arrived for b in first]) < np.ptp(list(first.values())) / 2:
        return [
            b._replace(arrived=first[b], timed=False, unprompted=False) if b in first else b
            for b in batches
        ]
    return list(batches)


def _live(batches: Sequence[BatchTimes], step: float) -> list[BatchTimes]:
    """Choose the batches that show the feed running. `step` is the length of a period."""
    adopted = min(batch.seen for batch in batches)
    found, newest = [], -np.inf
    for batch in batches:
        period = batch.period
        if batch.timed:
            was_there = batch.of_table and batch.seen <= adopted
        else:
            was_there = batch.seen < adopted + step / 2
        is_old = period is not None and period < newest
        # A file that grows, or that is replaced every night, is no correction.
        corrects = batch.replaces and period is not None and batch.seen >= period + step
        if batch.unprompted and not (was_there or is_old or corrects):
            found.append(batch)
        newest = max(newest, period or newest)
    return found


def _assumed_arrivals(
    history: Sequence[BatchTimes], live: Sequence[BatchTimes], declared: timedelta | None
) -> list[float]:
    """Return when each batch of the history would have come, had it come live."""
    if not history:
        return []
    starts = [batch.arrived for batch in history]
    step = _spacing(starts)
    if not step:
        step = max(declared.total_seconds() if declared else 0, 0 if starts[0] % DAY else DAY)
    lag = _USUAL_LAG * step
    if lags := [batch.seen - batch.period for batch in live if batch.period is not None]:
        lag = median(lags)
    elif live and 0 <= (following := live[0].seen - max(starts) - step) <= 2 * step:
        lag = following
    # One that is dated by its newest events is already at the end of its period.
    return [b.arrived + (lag if b.arrived == b.period else step / 2) for b in history]


def _spacing(times: Sequence[float]) -> float:
    """Return the usual time between those that differ, or 0 if none do."""
    gaps = np.diff(np.unique(times))
    return float(np.median(gaps)) if len(gaps) else 0
