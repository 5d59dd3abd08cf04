"""Late arrivals: how full recent periods are by now, against earlier ones at the same age."""

from collections.abc import Iterator
from datetime import timedelta
from math import sqrt
from statistics import median

from driftdesk.engine.checks.findings import UNEVALUATED, finding
from driftdesk.engine.checks.periods import ORIGIN, period_of
from driftdesk.engine.checks.subject import Subject
from driftdesk.engine.contract.model import LateArrivals
from driftdesk.engine.ledger import batches
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.report import Finding
from driftdesk.engine.model.sections import duration_of, share_of
from driftdesk.engine.system import sql

_COMPARED = 7
_FEWEST_COMPARED = 3
_CHANCE = 3
"""A count this many standard deviations short is no longer put down to chance."""


def late_findings(subject: Subject, name: str, check: LateArrivals) -> Iterator[Finding]:
    length, at = duration_of(check.period), subject.batch.arrived_at
    stride = duration_of(check.every or check.period)
    points = _same_points(subject, stride)
    if len(points) < _FEWEST_COMPARED:
        cause = catalogue.unevaluated.too_few_periods(name, len(points), _FEWEST_COMPARED)
        yield finding(cause, UNEVALUATED, name, check, minor=True)
        return
    now, step = (at - ORIGIN) // length, stride // length
    counts = _arrivals(subject, check, now - check.open_periods - _COMPARED * step)

    def arrived(period: int, by: float) -> int:
        return sum(n for own, when, n in counts if own == period and when <= by + 0.001)

    allowed, late = share_of(check.tolerance), []
    for period in range(now - check.open_periods + 1, now + 1):
        rows = arrived(period, at.timestamp())
        usual = median(arrived(period - back * step, point) for back, point in points.items())
        if usual - rows > max(allowed * usual, _CHANCE * sqrt(usual)):
            late.append(catalogue.checks.Period(ORIGIN + period * length, rows, usual))
    if late:
        worst = max(late, key=lambda period: period.usual - period.arrived)
        whole_days = not length % timedelta(days=1)
        yield finding(
            catalogue.checks.late_arrivals(late, worst, at - worst.start, whole_days, check.count),
            "late_arrivals",
            name,
            check,
            fields=[check.count or check.time or subject.contract.event_time],
            factor=worst.arrived / worst.usual,
        )


def _same_points(subject: Subject, stride: timedelta) -> dict[int, float]:
    """Return the arrival nearest to this one's at each number of strides back."""
    batch = subject.batch
    earlier = sql.rows(
        subject.db,
        f"SELECT epoch(arrived_at) FROM {batches.LANDED} WHERE source = ? AND arrived_at < ?",
        [batch.source, batch.arrived_at],
    )
    points = {}
    for back in range(1, _COMPARED + 1):
        target = batch.arrived_at.timestamp() - back * stride.total_seconds()
        gap, nearest = min(((abs(when - target), when) for (when,) in earlier), default=(None, 0))
        if gap is not None and gap < stride.total_seconds() / 2:
            points[back] = nearest
    return points


def _arrivals(subject: Subject, check: LateArrivals, first: int) -> list[tuple[int, float, int]]:
    """Count rows by period and by arrival. A key counts once, when it first came."""
    contract, at = subject.contract, subject.batch.arrived_at.timestamp()
    time = check.time or contract.event_time or ""
    present = check.count or time
    rows = f"""SELECT period, epoch(arrived_at) AS arrived, _key_hash FROM (
            SELECT {period_of(sql.ident(time), check.period)} AS period, _key_hash, _batch
            FROM {subject.landed(contract.source)} WHERE {sql.ident(present)} IS NOT NULL)
        JOIN {batches.ARRIVALS} USING (_batch)
        UNION ALL
        SELECT {period_of(subject.columns[time], check.period)}, {at!r}::DOUBLE, _key_hash
        FROM {subject.table} WHERE _reasons IS NULL AND {subject.columns[present]} IS NOT NULL"""
    rows = f"FROM ({rows}) WHERE period >= {first}"
    if contract.key:
        rows = f"SELECT period, min(arrived) AS arrived FROM ({rows}) GROUP BY period, _key_hash"
    return sql.rows(subject.db, f"SELECT period, arrived, count(*) FROM ({rows}) GROUP BY ALL")
