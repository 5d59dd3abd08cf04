"""The finding for local times that came twice, and that the order of their rows does not place.

The order places them if the times step back once inside the hour, by over twice as much as any
disorder elsewhere in the file, or if they are an hour apart and one comes twice. Where the time is
part of the key, the rows that share the rest of the key are taken by themselves.
"""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from driftdesk.engine.contract.model import Contract
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.fixes import Fix, Repair
from driftdesk.engine.model.report import Explanation, Violation
from driftdesk.engine.system.sql import ident

_MINUTE = timedelta(minutes=1)


def cause_and_fix(
    violation: Violation, contract: Contract, read: int
) -> tuple[Explanation, Fix | None]:
    """Word the choice. The fix takes the second pass, and the advice has the repair for the first.

    Both are for that one hour, so that neither answers for next year's.
    """
    name = violation.field or ""
    zone, hour = contract.fields[name].timezone, None
    if zone and violation.values and name not in contract.sensitive_fields:
        hour = _second_pass(datetime.fromisoformat(min(violation.values)), ZoneInfo(zone))
    if not hour:
        return catalogue.times.came_twice(name, violation.rows, read, None), None
    start, end = hour
    where = f"{ident(name)} >= '{start}' AND {ident(name)} < '{end}'"
    hours = (start - end) / timedelta(hours=1)
    first = Repair(op="shift", field=name, argument=f"{hours:g}", where=where)
    second = first.but(op="sql", argument=f"{ident(name)} + INTERVAL 0 HOUR")
    return catalogue.times.came_twice(name, violation.rows, read, first), Fix(repairs=[second])


def _second_pass(clock: datetime, zone: ZoneInfo) -> tuple[datetime, datetime] | None:
    """Return when the hour around a local time starts and ends for the second time, if it does."""

    def gap(time: datetime) -> timedelta:
        first, second = (time.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1))
        return second - first

    start = clock.replace(second=0, microsecond=0)
    if gap(start) <= timedelta(0):
        return None
    while gap(start - _MINUTE):
        start -= _MINUTE
    moment = start.replace(tzinfo=zone, fold=1).astimezone(UTC)
    return moment, moment + gap(start)
