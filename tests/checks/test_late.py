import random
from datetime import UTC, datetime, timedelta

import pytest

from support import write_jsonl

EVENTS = """
key: id
event_time: seen
fields:
  id: {type: string}
  seen: {type: timestamp}
  label: {type: boolean}
late_arrivals:
  rows_on_time: {}
  labels_on_time: {count: label}
"""
START = datetime(2030, 1, 1, tzinfo=UTC)


def events(day, numbers, **extra):
    seen = (START + timedelta(days=day, hours=12)).isoformat()
    return [{"id": f"{day}-{n}", "seen": seen, **extra} for n in numbers]


def test_a_backlog_of_rows_or_of_labels(declare, send, of_check):
    def morning(day, rows=100, labels=60, minutes=0, **options):
        """Yesterday's events, and some from the day before that waited for their label."""
        labelled = events(day - 2, range(100, 100 + labels), label=True)
        delivery = events(day - 1, range(rows)) + labelled
        at = START + timedelta(days=day, hours=6, minutes=minutes)
        return send("events", delivery, at=at, **options)

    declare("events", EVENTS)
    (learning,) = of_check(morning(1), "rows_on_time")
    assert (learning.kind, learning.severity) == ("unevaluated", "info")
    for day in (2, 3, 4):
        assert morning(day).status == "landed"

    usual = morning(5, rows=90, check=True)
    assert of_check(usual, "rows_on_time") + of_check(usual, "labels_on_time") == []

    few_rows = morning(5, rows=40, minutes=-20, check=True)
    (finding,) = of_check(few_rows, "rows_on_time")
    assert finding.message == (
        "2030-01-05 has 40 rows after 30h: 40% of the 100 that earlier periods had by then."
    )

    few_labels = morning(5, labels=35)
    (finding,) = of_check(few_labels, "labels_on_time")
    assert (few_labels.violations, of_check(few_labels, "rows_on_time")) == ([], [])
    assert (finding.kind, finding.fields) == ("late_arrivals", ["label"])
    assert (finding.expected, finding.observed) == ("about 60 for 2030-01-04", "35 for 2030-01-04")


DAILY = """
event_time: seen
fields:
  id: {type: string}
  seen: {type: timestamp}
late_arrivals:
  on_time: {}
"""


@pytest.mark.parametrize(("lag", "backfilled"), [(1, 0), (1, 15), (6, 0)])
def test_the_lag_and_the_closed_days_are_learned(
    declare, workspace, of_check, tmp_path, lag, backfilled
):
    """The shop is closed on Saturdays and quiet on Sundays, and its files come `lag` days later."""

    def deliver(load, day, share=1.0):
        when = START + timedelta(days=day)
        size = (60 if when.weekday() == 6 else 100) + random.Random(day).randrange(10)
        file = write_jsonl(tmp_path / f"{when:%F}.jsonl", events(day, range(int(size * share))))
        at = (
            {"at": when + timedelta(days=lag, hours=6)} if day >= backfilled else {"backfill": True}
        )
        return [f.kind for f in of_check(load("shop", file, **at), "on_time") if f.alarming]

    declare("shop", DAILY)
    for day in range(21):
        if (START + timedelta(days=day)).weekday() != 5:
            if day >= 17:
                assert deliver(workspace.check, day, share=0.2) == ["late_arrivals"]
            assert deliver(workspace.ingest, day) == []


def test_days_are_those_of_the_feed(declare, send, of_check):
    """Noon in UTC is one in the morning of the next day in Auckland."""
    declare("shop", DAILY + "drift: {timezone: Pacific/Auckland}\n")
    for day in range(4):
        send("shop", events(day + 4, range(100)), at=START + timedelta(days=day + 5, hours=14))
    few = send("shop", events(8, range(10)), at=START + timedelta(days=9, hours=14))
    (finding,) = of_check(few, "on_time")
    assert finding.message.startswith("2030-01-10 has 10 rows after 27h")


def test_an_incident_lasts_until_its_period_has_filled(declare, send, workspace, of_check):
    def morning(day, rows):
        report = send("shop", rows, at=START + timedelta(days=day + 1, hours=6))
        incidents = [each for each in workspace.incidents() if each.finding.check == "on_time"]
        return [found.severity for found in of_check(report, "on_time")], len(incidents)

    declare("shop", DAILY.replace("{}", "{open_periods: 2, every: 1d}"))
    for day in range(6, 10):
        morning(day, events(day, range(100)))
    assert morning(10, events(10, range(30))) == (["warn"], 1)
    assert morning(11, events(11, range(100))) == (["info"], 1)
    assert morning(12, events(12, range(100)) + events(10, range(30, 100))) == ([], 0)
