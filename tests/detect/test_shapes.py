"""Feeds that are not large daily batches of independent events."""

from datetime import timedelta

import pytest
from detect.feed import START, Feed, said
from detect.shop import changed, later

HOUR = timedelta(hours=1)


def trips(hour, chance):
    rows = []
    for _ in range(40):
        start, km = START + (hour + chance.random()) * HOUR, chance.lognormvariate(1, 0.5)
        rows.append(
            {
                "start": f"{start:%Y-%m-%dT%H:%M:%SZ}",
                "end": f"{start + km * timedelta(minutes=4):%Y-%m-%dT%H:%M:%SZ}",
                "km": round(km, 2),
                "riders": chance.randint(1, 4) if chance.random() < 0.95 else None,
            }
        )
    return rows


@pytest.fixture(scope="module")
def hourly(tmp_path_factory):
    contract = """event_time: start
fields: {start: {type: timestamp}, end: {type: timestamp}, km: {type: number},
  riders: {type: integer}}"""
    return Feed(tmp_path_factory.mktemp("trips"), contract, trips, 30, HOUR)


def test_an_end_that_moves_an_hour_against_its_start_is_shifted_back(hourly):
    (finding,) = hourly.findings(changed("end", later(1))(hourly.rows()))
    assert (finding.kind, finding.fields, finding.hours) == ("time_shift", ["end"], 1)
    assert finding.fix.repairs[0].argument == "-1"


def test_a_wild_value_is_noted_with_its_row(hourly):
    rows = changed("km", lambda _: 76160.01, lambda n, row: n == 6)(hourly.rows())
    (finding,) = hourly.findings(rows)
    assert said([finding]) == [("info", "outlier", "km")]
    assert [example.values for example in finding.examples] == [{"km": "76160.01"}]


def test_three_short_trips_are_no_change_of_unit(hourly):
    rows = changed("km", lambda _: 0.03, lambda n, row: n < 3)(hourly.rows())
    assert not any(finding.alarming for finding in hourly.findings(rows))


def test_what_one_small_batch_cannot_show_is_dated_from_its_start(hourly):
    history, spoil = hourly.history, changed("riders", lambda _: None, lambda n, row: n % 7 == 0)
    while not (found := hourly.findings(rows := spoil(hourly.rows(len(history))), history)):
        history = hourly.extended(history, rows)
        assert len(history) < 40
    assert len(history) > 30
    assert said(found) == [("warn", "null_rate", "riders")]
    assert "since b-30 " in found[0].message


def totals(day, chance):
    return [
        {"day": f"{START + timedelta(day):%F}", "store": f"store {n}", "line": line}
        | {"sales": round((50 + 37 * n) * size * chance.uniform(0.9, 1.1), 2)}
        for n in range(12)
        for line, size in (("food", 9), ("toys", 1))
    ]


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    contract = """fields: {day: {type: date}, store: {type: string}, line: {type: string},
  sales: {type: number}}"""
    return Feed(tmp_path_factory.mktemp("stores"), contract, totals, 22)


def one_line(number, row):
    return (row["store"], row["line"]) == ("store 5", "toys")


def test_one_missing_line_is_named_by_both_its_fields(stores):
    assert stores.findings(stores.rows()) == []
    (finding,) = stores.findings([row for row in stores.rows() if not one_line(0, row)])
    assert finding.kind == "vanished_value" and "'store 5' / 'toys'" in finding.message


def test_one_line_in_another_unit_warns_and_is_too_little_to_repair(stores):
    (finding,) = stores.findings(changed("sales", lambda v: v * 100, one_line)(stores.rows()))
    assert (finding.severity, finding.factor, finding.fix) == ("warn", 100, None)
    assert "store = store 5 and line = toys" in finding.message


def test_a_shuffled_column_is_given_no_factor(stores):
    rows = stores.rows()
    shuffled = [row | {"sales": rows[n * 7 % 24 - 1]["sales"]} for n, row in enumerate(rows)]
    alarms = [finding for finding in stores.findings(shuffled) if finding.alarming]
    assert [(f.kind, f.factor, f.fix) for f in alarms] == [("broken_relation", None, None)]


def test_a_group_booking_is_a_change_of_mix(tmp_path):
    def bookings(day, chance):
        group = [{"agent": f"tour {day}", "meal": "none"}] * (12 if day % 4 == 0 else 0)
        meals = chance.choices(["breakfast", "none", "full"], [60, 39, 1], k=60)
        rows = group + [{"agent": f"agent {chance.randint(1, 9)}", "meal": m} for m in meals]
        return [row | {"guest": f"{day}-{n}"} for n, row in enumerate(rows)]

    contract = "fields: {agent: {type: string}, meal: {type: string}, guest: {type: string}}"
    feed = Feed(tmp_path, contract, bookings, 15)
    full = changed("meal", lambda _: "full", lambda n, row: n < 26)(feed.rows())
    assert said(feed.findings(full)) == [("warn", "distribution", "meal")]
    of_one_tour = changed("agent", lambda _: "tour 15", lambda n, row: n < 26)(full)
    assert not any(finding.alarming for finding in feed.findings(of_one_tour))


def test_slow_drift_is_dated_from_its_start(tmp_path):
    def readings(day, chance):
        return [{"grams": round(chance.gauss(500 + max(day - 16, 0), 20), 1)} for _ in range(400)]

    feed = Feed(tmp_path, "fields: {grams: {type: number}}", readings, 29)
    (finding,) = feed.findings(feed.rows())
    assert "has drifted" in finding.message
    assert any(f"since b-{day} " in finding.message for day in range(14, 19))


def test_a_snapshot_is_compared_with_the_last_by_key(tmp_path):
    def table(day, chance):
        return [
            {"sku": f"s{n}", "stock": n % 17 + (n == day), "aisle": f"aisle {n % 5}"}
            for n in range(200)
        ]

    contract = """key: [sku]
key_scope: batch
snapshot: true
fields: {sku: {type: string}, stock: {type: integer}, aisle: {type: string}}"""
    feed = Feed(tmp_path, contract, table, 8)
    assert feed.findings(feed.rows(7)) == [], "a quiet table is not stale"
    (summary,) = feed.findings([*feed.rows()[2:], {"sku": "new", "stock": 3, "aisle": "aisle 1"}])
    assert summary.severity == "info"
    assert "1 row added, 2 removed and 2 changed: stock in 2" in summary.message
    shelves = [row | {"aisle": f"shelf {n % 60}"} for n, row in enumerate(feed.rows())]
    assert [f.fields for f in feed.findings(shelves) if f.holds] == [["aisle"]]
