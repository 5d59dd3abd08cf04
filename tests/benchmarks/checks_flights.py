"""Every kind of declared check on New York's flights of 2013, on clean days and with its fault.

    make accuracy-checks

It fails if a check misses its fault, or alarms on more than 1 clean day in 30. Storms and holidays
are in the data, and count as clean. Give a first day and a number of days to try other weeks:

    python tests/benchmarks/checks_flights.py 2013-01-01 365
"""

import json
import sys
import tempfile
from bisect import bisect
from collections import Counter, defaultdict
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path

from drift_flights import HOUR, read_table
from drift_score import alarms, cells, stamp

from driftdesk.engine.api import InternalWorkspace as Workspace

WARM_UP = 14
FAULTS_EVERY = 15
RETIRED = "CO"
"""An airline that only the first snapshot has."""

FLIGHTS = """
event_time: time_hour
freshness: 12h
fields:
  time_hour: {type: timestamp}
  carrier: {type: string}
  tailnum: {type: string}
  origin: {type: string}
  distance: {type: integer}
  air_time: {type: integer}
  dep_delay: {type: integer}
  temp: {type: number}
  route[]: {type: string, pattern: "[A-Z]{3}"}
rules:
  subsonic: distance / air_time < 12.7
references:
  known_airline: {source: airlines, match: [carrier]}
  known_plane: {source: planes, match: [tailnum], tolerance: 25%}
reconcile:
  control: {}
  same_day: {source: totals, against: sum(flights), period: 1d}
  same_miles:
    {source: totals, total: sum(distance), against: sum(miles), match: carrier, period: 1d}
agreements:
  same_weather: {source: weather, match: [origin], compare: [temp]}
  like_training: {source: training, compare: [distance, carrier], max_skew: 10%}
late_arrivals:
  on_time: {}
metrics:  # With an owner, a metric alarms even where another finding names the cause.
  cancelled: {value: avg((dep_delay IS NULL)::int), max: 0.25, by: origin}
  miles: {value: sum(distance), owner: planning}
  departures: {value: count(*), by: origin, owner: planning}
  stage_length: {value: avg(distance), by: carrier, owner: planning}
  delay: {value: avg(dep_delay), owner: operations}
  diverted: {value: count_if(air_time IS NULL AND dep_delay IS NOT NULL), owner: operations}
drift:
  holidays: US
  timezone: America/New_York
  fields: {distance: {mute: [distribution], median: {min: 700, max: 1100}}}
"""
OTHERS = {
    "airlines": "key: [carrier]\nsnapshot: true\nfields: {carrier: {type: string}}",
    "planes": "key: [tailnum]\nfields: {tailnum: {type: string}}",
    "training": "fields: {carrier: {type: string}, distance: {type: integer}}",
    "weather": "event_time: at\n"
    "fields: {at: {type: timestamp}, origin: {type: string}, temp: {type: number}}",
    "totals": "event_time: day\nfields: {day: {type: date}, carrier: {type: string},"
    " flights: {type: integer}, miles: {type: integer}}",
}


class Weather:
    def __init__(self, rows):
        self.rows = [
            {"at": row["time_hour"], "origin": row["origin"], "temp": float(row["temp"])}
            for row in sorted(rows, key=lambda row: row["time_hour"])
            if row["temp"]
        ]
        self._at = defaultdict(list)
        for row in self.rows:
            self._at[row["origin"]].append(row)

    def temp(self, flight, hours_later=0):
        at = stamp(datetime.fromisoformat(flight["time_hour"]) + hours_later * HOUR)
        readings = self._at[flight["origin"]]
        return readings[bisect(readings, at, key=lambda row: row["at"]) - 1]["temp"]


def faults_of(weather):
    """Each fault has the checks that must catch it. None is meant to be another check's."""

    def one_airline_for_another(rows):
        return [rows[0] | {"carrier": "AA" if rows[0]["carrier"] != "AA" else "UA"}, *rows[1:]]

    def backlog(rows):
        return sorted(rows, key=lambda row: row["time_hour"])[: len(rows) // 3]

    def leaked(rows):
        return [row | {"temp": weather.temp(row, hours_later=1)} for row in rows]

    def gone(field, share=1, **segment):
        return cells(field, lambda _: None, share, **segment)

    return [
        (cells("air_time", lambda minutes: minutes // 60 + 1, 0.01), ["subsonic"]),
        (gone("air_time", 0.7), ["subsonic", "diverted"]),
        (cells("route", lambda route: [route[0], route[1].lower()], 0.01), ["route[]"]),
        (cells("carrier", lambda _: RETIRED, carrier="UA"), ["known_airline", "like_training"]),
        (cells("tailnum", lambda text: text[1:], 0.3), ["known_plane"]),
        (gone("tailnum", 0.95), ["known_plane"]),
        (lambda rows: rows[:-1], ["control", "same_day"]),
        (backlog, ["on_time", "freshness"]),
        (one_airline_for_another, ["same_miles"]),
        (leaked, ["same_weather"]),
        (cells("distance", lambda miles: round(miles * 1.609)), ["like_training", "miles", "band"]),
        (gone("dep_delay", 0.4, origin="LGA"), ["cancelled"]),
        (lambda rows: [row for row in rows if row["origin"] != "EWR"], ["departures"]),
        (cells("distance", lambda miles: round(miles * 1.609), carrier="DL"), ["stage_length"]),
        (cells("dep_delay", lambda minutes: abs(minutes) * 60), ["delay"]),
    ]


def by_day(flights, weather):
    days = defaultdict(list)
    for row in flights:
        numbers = {n: row[n] and int(row[n]) for n in ("distance", "air_time", "dep_delay")}
        kept = {name: row[name] for name in ("time_hour", "carrier", "tailnum", "origin")}
        derived = {"route": [row["origin"], row["dest"]], "temp": weather.temp(row)}
        days[date(*(int(row[part]) for part in ("year", "month", "day")))].append(
            kept | numbers | derived
        )
    return days


def totals_of(day, rows):
    flights, miles = Counter(), Counter()
    for row in rows:
        flights[row["carrier"]] += 1
        miles[row["carrier"]] += row["distance"]
    return [
        {"day": str(day), "carrier": c, "flights": flights[c], "miles": miles[c]} for c in miles
    ]


def written(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def walk(folder, contracts, days, faults):
    """Load each day the morning after. Return the clean days, the alarms and the missed faults.

    A day has rows by source. The last source is the one under test.
    """
    workspace, source = Workspace.create(folder / "workspace"), [*contracts][-1]
    for name, text in contracts.items():
        workspace.contract_path(name).write_text(f"source: {name}\n{text}", encoding="utf-8")
    flagged, tried, missed = Counter(), Counter(), Counter()
    for number, (day, deliveries) in enumerate(days.items(), -WARM_UP):
        at, rows = datetime.combine(day, time(10), UTC) + timedelta(days=1), deliveries[source]
        for name, theirs in deliveries.items():
            if name != source:
                report = workspace.ingest(name, written(folder / f"{name}-{day}.jsonl", theirs), at)
                if report.status == "held":
                    workspace.accept(report.batch)
        file, control = folder / f"{source}-{day}.jsonl", {"control": len(rows)}
        if number > 0 and (number + 1) % FAULTS_EVERY == 0:
            for spoil, checks in faults:
                report = workspace.check(source, written(file, spoil(rows)), at, control=control)
                tried.update(checks)
                missed.update(set(checks) - {found.check for found in alarms(report)})
        report = workspace.ingest(source, written(file, rows), at, control=control)
        declared = {found.check: found for found in alarms(report) if found.check}
        for check, found in declared.items():
            print(f"  {day} {found.message}", flush=True)
            flagged[check] += number >= 0
        if alarms(report):
            workspace.accept(report.batch)
    return len(days) - WARM_UP, flagged, tried, missed


def score(contracts, days, faults):
    """Print each check's figures, and exit with an error if any is not good enough."""
    with tempfile.TemporaryDirectory() as folder:
        clean, flagged, tried, missed = walk(Path(folder), contracts, days, faults)
    checks = sorted({*tried, *flagged})
    for check in checks:
        caught = f"{tried[check] - missed[check]} of {tried[check]} faults caught"
        print(f"{check}: {flagged[check]} of {clean} clean days flagged, {caught}")
    if failing := [check for check in checks if missed[check] or flagged[check] > clean / 30]:
        sys.exit(f"Not accurate enough: {', '.join(failing)}.")


def main(first="2013-04-01", count=WARM_UP + 30):
    weather = Weather(read_table("weather.csv"))
    flights = by_day(read_table("flights.csv.zip"), weather)
    dates = [date.fromisoformat(first) + timedelta(days=n) for n in range(int(count))]
    airlines = [{"carrier": row["carrier"]} for row in read_table("airlines.csv")]
    days = {day: {"totals": totals_of(day, flights[day]), "flights": flights[day]} for day in dates}
    days[dates[0]] |= {
        "airlines": [*airlines, {"carrier": RETIRED}],
        "planes": [{"tailnum": row["tailnum"]} for row in read_table("planes.csv")],
        "weather": weather.rows,
        "training": [
            {"carrier": row["carrier"], "distance": row["distance"]}
            for day in dates[:7]
            for row in flights[day]
        ],
    }
    days[dates[1]]["airlines"] = airlines
    score(OTHERS | {"flights": FLIGHTS}, days, faults_of(weather))


if __name__ == "__main__":
    main(*sys.argv[1:])
