"""Late arrivals: how full recent periods are by now, against earlier ones at the same age.

The usual count is the median of up to seven earlier periods at the same age. They are a period, a
day or a week apart, whichever has predicted best, and no more is expected than the same weekday has
had. A shortfall must also be well beyond chance, and beyond how much the source's periods vary.
"""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from itertools import chain
from math import log, sqrt
from statistics import median, median_low
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from driftdesk.engine.checks.findings import UNEVALUATED, finding
from driftdesk.engine.checks.periods import ORIGIN, period_of
from driftdesk.engine.checks.subject import Subject
from driftdesk.engine.contract.model import Contract, LateArrivals
from driftdesk.engine.detect.stats.calendar import Calendar
from driftdesk.engine.detect.stats.durations import DAY, WEEK
from driftdesk.engine.ledger import batches, incidents, reports
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.report import Finding
from driftdesk.engine.model.sections import duration_of, share_of
from driftdesk.engine.system import sql

_COMPARED = 7
_FEWEST_COMPARED = 3
_TESTED = 28
"""The lag, and how much periods vary, are measured on this many of the latest."""
_FEWEST_TESTED = 5
_CHANCE = 3
"""A count this many standard deviations short is no longer put down to chance."""
_MOST_OPEN = 1000
"""A longer lag, in periods, is that of an old export and not of a feed."""
_FIRST_WEEKEND = 0.5
"""Until a weekend has been seen, it may be closed, or have only this share of a weekday's rows."""


class _Delivery(NamedTuple):
    """A landed batch or the one under test, with times in seconds on the feed's clock."""

    arrived: float
    timed: bool
    middle: float | None
    """The median time of the rows that count, if it has any."""
    oldest: float | None
    """The time before which a tenth of those are."""


@dataclass(frozen=True)
class _Filling:
    """How the periods have filled. They go by their numbers, and `back` counts periods too."""

    counts: dict[int, list[tuple[float, int]]]
    """For each period, its rows by their arrival."""
    arrivals: Sequence[float]
    """In order, with the batch under test last."""
    length: float
    slack: float
    """How far an arrival may be from a point in time, and still stand for it."""

    def point(self, back: int) -> float | None:
        """Return the arrival that was to its period as this one is to its own."""
        target = self.arrivals[-1] - back * self.length
        after = bisect(self.arrivals, target)
        near = self.arrivals[max(after - 1, 0) : min(after + 1, len(self.arrivals) - bool(back))]
        nearest = min(near, key=lambda arrival: abs(arrival - target), default=None)
        return nearest if nearest is not None and abs(nearest - target) < self.slack else None

    def rows(self, period: int, back: int = 0) -> int | None:
        """Count the rows that an earlier period had at this one's age, if a batch came then."""
        if (point := self.point(back)) is None:
            return None
        return sum(rows for when, rows in self.counts.get(period - back, ()) if when <= point)

    def peers(self, period: int, stride: int, back: int = 0) -> list[int]:
        found = (self.rows(period, back + n * stride) for n in range(1, _COMPARED + 1))
        return [rows for rows in found if rows is not None]

    def usual_delivery(self) -> float:
        """Return the rows that one batch usually brings."""
        brought: dict[float, int] = defaultdict(int)
        for when, rows in chain.from_iterable(self.counts.values()):
            brought[when] += rows
        return median(brought.values())

    def misses(self, period: int, stride: int, unit: int) -> list[float]:
        """Return by how much this stride has missed the earlier periods, in logarithms."""
        found = []
        for back in range(unit, (_TESTED + 1) * unit, unit):
            rows, peers = self.rows(period, back), self.peers(period, stride, back)
            if rows and peers and (usual := median(peers)):
                found.append(abs(log(rows / usual)))
        return found


def late_findings(subject: Subject, name: str, check: LateArrivals) -> Iterator[Finding]:
    length, calendar = duration_of(check.period), _calendar(subject.contract, check)
    seconds, deliveries = length.total_seconds(), _deliveries(subject, check, calendar)
    at = datetime.fromtimestamp(deliveries[subject.batch.batch].arrived, UTC)
    arrivals = _on_one_clock(deliveries, subject.batch.batch)
    ordered = sorted(arrivals.values())
    interval = float(np.median(np.diff(ordered))) if ordered[1:] else seconds
    strides, ages = _strides(check, interval), _open_ages(check, deliveries, arrivals)
    now = (at - ORIGIN) // length
    named = sorted(period for period in _named_by_incident(subject, name, length) if period <= now)
    first = min([now - ages, *named]) - _TESTED * strides[0] - _COMPARED * strides[-1]
    slack = max(strides[0] * seconds, interval) / 2
    filling = _Filling(_counts(subject, check, first, arrivals), ordered, seconds, slack)
    compared = max(len(filling.peers(now, stride)) for stride in strides)
    if compared < _FEWEST_COMPARED:
        cause = catalogue.unevaluated.too_few_periods(name, compared, _FEWEST_COMPARED)
        yield finding(cause, UNEVALUATED, name, check, minor=True)
        return
    if not filling.counts:
        cause = catalogue.times.nothing_to_count(name, check.count)
        yield finding(cause, UNEVALUATED, name, check, minor=len(ordered) < _TESTED)
        return
    tolerance, late = share_of(check.tolerance), []
    for period in range(now - ages + 1, now + 1):
        start, rows = ORIGIN + period * length, filling.rows(period) or 0
        if seconds <= DAY and calendar.holiday(start.date()):
            continue
        if not (usual := _usual_if_short(filling, period, strides, tolerance)):
            continue
        # The last few rows of a delivery fall into this period or the one before by an hour.
        if period == now and usual - rows <= tolerance * filling.usual_delivery():
            continue
        is_weekend = seconds <= DAY and start.weekday() > 4
        first_weekend = is_weekend and not filling.peers(period, round(WEEK / seconds))
        if not (first_weekend and (not rows or rows >= _FIRST_WEEKEND * usual)):
            late.append(catalogue.checks.Period(start, rows, usual))
    # What has had its alarm is only noted until it fills, and that keeps its incident open.
    only_noted = not late
    for period in named if only_noted else ():
        levels = (median(peers) for stride in strides if (peers := filling.peers(period, stride)))
        rows, usual = filling.rows(period) or 0, min(levels, default=0)
        if rows < (1 - tolerance) * usual:
            late.append(catalogue.checks.Period(ORIGIN + period * length, rows, usual))
    if late:
        starts = [period.start.replace(tzinfo=None).isoformat() for period in late]
        whole_days = not length % timedelta(days=1)
        if not whole_days:  # A day is named by its date, and anything shorter by its time in UTC.
            late = [replace(period, start=_in_utc(period.start, calendar)) for period in late]
            at = _in_utc(at, calendar)
        worst = max(late, key=lambda period: period.usual - period.arrived)
        # A backfill is dated by the start of its period, and has all of it.
        age = at - worst.start if subject.batch.timed else max(at - worst.start, length)
        yield finding(
            catalogue.checks.late_arrivals(late, worst, age, whole_days, check.count),
            "late_arrivals",
            name,
            check,
            minor=only_noted,
            fields=[check.count or check.time or subject.contract.event_time],
            values=starts,
            factor=worst.arrived / worst.usual,
        )


def _named_by_incident(subject: Subject, name: str, length: timedelta) -> set[int]:
    """Return the periods that the check's unresolved incident has found short."""
    db, test = subject.db, ("late_arrivals", name)
    raising = [
        batch
        for incident in incidents.find(db, subject.contract.source)
        if incident.finding.cause[:2] == test
        for batch in incident.batches
    ]
    if not raising:
        return set()
    return {
        (datetime.fromisoformat(start).replace(tzinfo=UTC) - ORIGIN) // length
        for report in reports.current(db, batches.find(db, batch=raising)).values()
        for found in report.findings
        if found.cause[:2] == test
        for start in found.values or ()
    }


def _calendar(contract: Contract, check: LateArrivals) -> Calendar:
    zone = contract.zone_of(check.time or contract.event_time)
    return Calendar(contract.drift.holidays, ZoneInfo(zone) if zone else UTC)


def _in_utc(on_the_clock: datetime, calendar: Calendar) -> datetime:
    return on_the_clock.replace(tzinfo=calendar.zone).astimezone(UTC)


def _usual_if_short(
    filling: _Filling, period: int, strides: Sequence[int], tolerance: float
) -> float | None:
    """Return the rows that a period should have by now, if it is too far short of them.

    That goes by the stride which has predicted earlier periods best. A longer one can only lower
    the count, as yesterday predicts six days in seven well even where Saturdays are quiet.
    """
    rows = filling.rows(period) or 0
    peers = {stride: found for stride in strides if (found := filling.peers(period, stride))}
    levels = {stride: median(found) for stride, found in peers.items()}
    if not levels or not median_low(peers[max(peers)][:_FEWEST_COMPARED]):
        return None  # The feed is closed then, or its rows are not due yet.
    if rows >= (1 - tolerance) * max(levels.values()):
        return None
    errors: dict[int, float] = {}
    for stride in (stride for stride in peers if len(peers[stride]) >= _FEWEST_COMPARED):
        misses = filling.misses(period, stride, strides[0])
        if len(misses) >= _FEWEST_TESTED or not errors:
            # Four in five are within 1.28 standard deviations. A few misses can be small by luck.
            spread = float(np.quantile(misses, 0.8)) / 1.28 if misses else 0
            errors[stride] = spread * (1 + _CHANCE / max(len(misses), 1))
    if not errors:
        return None
    best = min(errors, key=errors.__getitem__)
    usual = min(level for stride, level in levels.items() if stride >= best)
    short = usual - rows > max(tolerance * usual, _CHANCE * sqrt(usual))
    return usual if short and (not rows or log(usual / rows) > _CHANCE * errors[best]) else None


def _strides(check: LateArrivals, interval: float) -> list[int]:
    """Return how many periods apart comparable ones may be, given the time between batches."""
    length = duration_of(check.period).total_seconds()
    if check.every:
        return [round(duration_of(check.every).total_seconds() / length)]
    spans = sorted({length, *(span for span in (DAY, WEEK) if not span % length)})
    # Periods are at the same age only at arrivals, so those must come about as often.
    return [round(span / length) for span in spans if span >= interval * 0.75 or span == spans[-1]]


def _open_ages(
    check: LateArrivals, deliveries: dict[str, _Delivery], arrivals: dict[str, float]
) -> int:
    """Count the recent periods to look at: enough to reach past the feed's own lag."""
    length = duration_of(check.period).total_seconds()
    origin = ORIGIN.timestamp()
    lags = [
        (arrivals[name] - origin) // length - (delivery.oldest - origin) // length
        for name, delivery in deliveries.items()
        if delivery.oldest is not None
    ]
    lag = int(median_low(lags)) if lags else 0
    return check.open_periods + min(max(lag - 1, 0), _MOST_OPEN)


def _on_one_clock(deliveries: dict[str, _Delivery], own: str) -> dict[str, float]:
    """Give each batch the arrival that it would have had, had it come as the one under test did.

    A backfill is dated by its period, and a live batch comes some time after that.
    """
    lags: dict[bool, list[float]] = defaultdict(list)
    for delivery in deliveries.values():
        if delivery.middle is not None:
            lags[delivery.timed].append(delivery.arrived - delivery.middle)
    now, timed = deliveries[own].arrived, deliveries[own].timed
    shift = median(lags[timed]) - median(lags[not timed]) if len(lags) == 2 else 0
    return {
        name: delivery.arrived if delivery.timed == timed else min(delivery.arrived + shift, now)
        for name, delivery in deliveries.items()
    }


def _rows(subject: Subject, check: LateArrivals) -> str:
    """Return SQL for the `moment`, key and batch of each row that counts, landed or new."""
    time = check.time or subject.contract.event_time or ""
    present, zone = check.count or time, str(_calendar(subject.contract, check).zone)
    moment = "moment"
    if zone != "UTC" and subject.contract.fields[time].type == "timestamp":
        moment = f"timezone({sql.literal(zone)}, moment)"
    return f"""(SELECT {moment} AS moment, _key_hash, _batch FROM (
        SELECT {sql.ident(time)} AS moment, _key_hash, _batch
        FROM {subject.landed(subject.contract.source)} WHERE {sql.ident(present)} IS NOT NULL
        UNION ALL
        SELECT {subject.columns[time]}, _key_hash, {sql.literal(subject.batch.batch)}
        FROM {subject.table} WHERE _reasons IS NULL AND {subject.columns[present]} IS NOT NULL))"""


def _deliveries(subject: Subject, check: LateArrivals, calendar: Calendar) -> dict[str, _Delivery]:
    """Describe the batches up to this one. Only the latest have their rows measured."""
    batch = subject.batch
    replaced = {old.batch for old in batches.replaced_by(subject.db, batch)}
    times = {
        name: (arrived, timed)
        for name, arrived, timed in batches.landed_by(subject.db, batch)
        if name not in replaced
    }
    times[batch.batch] = batch.arrived_at.timestamp(), batch.timed
    by_kind = ([name for name in times if times[name][1] == timed] for timed in (True, False))
    latest = [name for names in by_kind for name in names[-_TESTED:]]
    query = f"""SELECT _batch, quantile_disc(epoch(moment), [0.5, 0.1])
        FROM {_rows(subject, check)}
        WHERE moment IS NOT NULL AND {sql.one_of("_batch", latest)} GROUP BY _batch"""
    measured = dict(sql.rows(subject.db, query))
    found = {}
    for name, (arrived, timed) in times.items():
        if timed or arrived % DAY:  # The date in a backfill's name is that day in any zone.
            arrived = calendar.clock(datetime.fromtimestamp(arrived, UTC))
        found[name] = _Delivery(arrived, timed, *measured.get(name, (None, None)))
    return found


def _counts(
    subject: Subject, check: LateArrivals, first: int, arrivals: dict[str, float]
) -> dict[int, list[tuple[float, int]]]:
    """Count rows by period and by arrival. A key counts once, when it first came."""
    order = sorted(arrivals, key=arrivals.__getitem__)
    rows = f"""SELECT {period_of("moment", check.period)} AS period, _key_hash, place
        FROM {_rows(subject, check)}
        JOIN (SELECT unnest($1::VARCHAR[]) AS _batch, unnest(range(len($1))) AS place)
        USING (_batch) WHERE period >= {first}"""
    if subject.contract.key:
        rows = f"SELECT period, min(place) AS place FROM ({rows}) GROUP BY period, _key_hash"
    query = f"SELECT period, place, count(*) FROM ({rows}) GROUP BY ALL"
    found = defaultdict(list)
    for period, place, count in sql.rows(subject.db, query, [order]):
        found[period].append((arrivals[order[place]], count))
    return found
