"""Late arrivals: how full recent periods are by now, against earlier ones at the same age."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from math import sqrt
from statistics import median

from driftdesk.engine.checks.findings import UNEVALUATED, finding
from driftdesk.engine.checks.periods import ORIGIN, period_of
from driftdesk.engine.checks.subject import Subject
from driftdesk.engine.contract.model import LateArrivals
from driftdesk.engine.ledger import batches
from driftdesk.engine.model.report import Finding
from driftdesk.engine.model.sections import duration_of, share_of
from driftdesk.engine.model.wording import counted, percent, span
from driftdesk.engine.system import sql

_COMPARED = 7
_FEWEST_COMPARED = 3
_CHANCE = 3
"""A count this many standard deviations short is no longer put down to chance."""


@dataclass(frozen=True)
class _Progress:
    start: datetime
    arrived: int
    usual: float


def late_findings(subject: Subject, name: str, check: LateArrivals) -> Iterator[Finding]:
    length, at = duration_of(check.period), subject.batch.arrived_at
    stride = duration_of(check.every or check.period)
    points = _same_points(subject, stride)
    if len(points) < _FEWEST_COMPARED:
        yield finding(
            *(name, check, UNEVALUATED),
            minor=True,
            message=f"{name} cannot be evaluated yet: it needs arrivals at this point of"
            f" {_FEWEST_COMPARED} earlier periods, and has {len(points)}.",
        )
        return
    now, step = (at - ORIGIN) // length, stride // length
    counts = _arrivals(subject, check, now - check.open_periods - _COMPARED * step)

    def arrived(period: int, by: float) -> int:
        return sum(n for each, when, n in counts if each == period and when <= by + 0.001)

    progress = [
        _Progress(
            ORIGIN + period * length,
            arrived(period, at.timestamp()),
            median(arrived(period - back * step, point) for back, point in points.items()),
        )
        for period in range(now - check.open_periods + 1, now + 1)
    ]
    allowed = share_of(check.tolerance)
    late = [
        p for p in progress if p.usual - p.arrived > max(allowed * p.usual, _CHANCE * sqrt(p.usual))
    ]
    if late:
        yield _finding(subject, name, check, late)


def _finding(subject: Subject, name: str, check: LateArrivals, late: list[_Progress]) -> Finding:
    worst = max(late, key=lambda each: each.usual - each.arrived)
    whole_days = not duration_of(check.period) % timedelta(days=1)
    label = "%Y-%m-%d" if whole_days else "%Y-%m-%d %H:%M UTC"
    what = counted(worst.arrived, "row") + (f" with {check.count}" if check.count else "")
    return finding(
        *(name, check, "late_arrivals"),
        fields=[check.count or check.time or subject.contract.event_time],
        message=f"{worst.start:{label}} has {what} after"
        f" {span(subject.batch.arrived_at - worst.start)}: {percent(worst.arrived / worst.usual)}"
        f" of the {worst.usual:,.0f} that earlier periods had by then.",
        expected=", ".join(f"about {p.usual:,.0f} for {p.start:{label}}" for p in late),
        observed=", ".join(f"{p.arrived:,} for {p.start:{label}}" for p in late),
        factor=worst.arrived / worst.usual,
        action="Treat these periods as incomplete, and ask the producer about a backlog.",
    )


def _same_points(subject: Subject, stride: timedelta) -> dict[int, float]:
    """By strides back, the arrival nearest to this one's: a schedule is never to the second."""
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
    """Rows by period and by when they arrived. A key counts once, when it first came."""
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
