"""A feed's calendar: its local days, its public holidays, and the ends of its months."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import lru_cache
from typing import Literal, TypeAlias
from zoneinfo import ZoneInfo

import numpy as np

from driftdesk.engine.contract.drift import Drift, holidays_of
from driftdesk.engine.detect.stats.arrays import Floats

Occasion: TypeAlias = Literal["holiday", "month end", "month start"]
DAY = timedelta(days=1)


@dataclass(frozen=True)
class Calendar:
    country: str | None = None
    zone: tzinfo = UTC

    @classmethod
    def of(cls, drift: Drift) -> "Calendar":
        return cls(drift.holidays, ZoneInfo(drift.timezone) if drift.timezone else UTC)

    def day(self, moment: datetime) -> date:
        return moment.astimezone(self.zone).date()

    def clock(self, moment: datetime) -> float:
        """Return seconds since 1970 on the local clock, on which a day always has 86,400."""
        if self.zone is UTC:
            return moment.timestamp()
        local = moment.astimezone(self.zone)
        return local.timestamp() + (local.utcoffset() or timedelta()).total_seconds()

    def clocks(self, seconds: Floats) -> Floats:
        if self.zone is UTC:
            return seconds
        return np.array([self.clock(datetime.fromtimestamp(s, UTC)) for s in seconds.tolist()])

    def holiday(self, day: date) -> str | None:
        return holidays_of(self.country).get(day) if self.country else None

    def is_business_day(self, day: date) -> bool:
        return day.weekday() < 5 and not self.holiday(day)


@lru_cache(maxsize=4096)
def occasion(calendar: Calendar, day: date) -> Occasion | None:
    """Return what sets a day apart, if anything. A month's outer business days count too."""
    if calendar.holiday(day):
        return "holiday"
    sides: dict[Occasion, timedelta] = {"month end": DAY, "month start": -DAY}
    for name, step in sides.items():
        other = day + step
        while other.month == day.month and not calendar.is_business_day(other):
            other += step
        outermost = (day + step).month != day.month
        if outermost or (other.month != day.month and calendar.is_business_day(day)):
            return name
    return None
