from datetime import UTC, date, datetime, timedelta

import numpy as np
import pytest

from driftdesk import ContractError
from driftdesk.engine.contract.load import parse
from driftdesk.engine.detect.cadence import cadence_of
from driftdesk.engine.detect.inputs import HISTORY, choose_history
from driftdesk.engine.detect.stats.calendar import Calendar, occasion
from driftdesk.engine.detect.stats.durations import DAY, HOUR
from driftdesk.engine.detect.stats.forecast import forecast

MONDAY = datetime(2025, 3, 3, 6, tzinfo=UTC)


def business_days(until):
    days = (MONDAY + timedelta(n) for n in range((until - MONDAY.date()).days + 1))
    return [day for day in days if day.weekday() < 5]


@pytest.mark.parametrize(
    ("last", "country", "overdue"),
    [
        (date(2025, 5, 21), None, date(2025, 5, 22)),
        (date(2025, 5, 23), None, date(2025, 5, 26)),
        (date(2025, 5, 23), "US", date(2025, 5, 27)),  # Monday is Memorial Day.
    ],
)
def test_a_batch_is_not_overdue_while_the_feed_is_closed(last, country, overdue):
    arrivals = business_days(last)
    seconds = [each.timestamp() for each in arrivals]
    assert cadence_of(None, seconds, arrivals[-1], Calendar(country)).overdue_at.date() == overdue


def test_an_hourly_feed_may_be_closed_at_night():
    arrivals = [MONDAY + timedelta(day, hours=hour) for day in range(10) for hour in range(12)]
    seconds = [each.timestamp() for each in arrivals]
    due = cadence_of(None, seconds, arrivals[-1], Calendar()).overdue_at
    assert timedelta(hours=13) < due - arrivals[-1] < timedelta(hours=15)


def test_the_size_follows_the_hour_of_the_day():
    hours = np.arange(24 * 5 + 1)
    rows = np.where(hours % 24 < 6, 20, 200).tolist()
    times = MONDAY.timestamp() - 6 * HOUR + hours * HOUR
    assert forecast(rows, times, [None] * len(rows), False).rows == pytest.approx(20)


def test_a_month_end_is_as_busy_as_the_last_ones():
    days = business_days(date(2025, 6, 30))
    occasions = [occasion(Calendar(), day.date()) for day in days]
    rows = [3000 if each == "month end" else 1000 for each in occasions]
    times = np.array([day.timestamp() for day in days])
    assert forecast(rows, times, occasions, False).rows == pytest.approx(3000)


def test_the_history_of_an_hourly_feed_reaches_back_for_weeks():
    arrivals = [float(hour * HOUR) for hour in range(800)]
    now = 800 * HOUR
    ages = {now - arrivals[index] for index in choose_history(arrivals, now)}
    assert len(ages) <= HISTORY
    assert {HOUR, DAY, 7 * DAY, 28 * DAY} <= ages


@pytest.mark.parametrize("setting", ["holidays: Atlantis", "timezone: Mars/Olympus"])
def test_an_unknown_calendar_is_an_error(setting):
    with pytest.raises(ContractError, match=setting.split()[1]):
        parse(f"source: a\nfields: {{n: {{type: integer}}}}\ndrift: {{{setting}}}", "a.yaml")


def test_a_first_live_batch_years_after_the_backfill_has_a_time_when_the_next_is_due():
    live = datetime(2025, 3, 1, tzinfo=UTC)
    seconds = [live.timestamp() - (1000 + day) * 86_400 for day in range(16)] + [live.timestamp()]
    cadence = cadence_of(None, seconds, live, Calendar())
    assert (cadence.every, cadence.overdue_at) == (timedelta(days=1), live + timedelta(hours=36))
