from datetime import UTC, datetime, timedelta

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
