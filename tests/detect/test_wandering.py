"""Readings whose level moves from day to day, where chance can look like a mechanical fault."""

import math
import random

import pytest
from detect import shop
from detect.shop import alarms, said

from driftdesk import Workspace
from support import write_csv

DAYS = 24


def readings(day, dew=None, humidity=None):
    chance = random.Random(day)
    dew = dew or 6 + 6 * math.sin(day / 3) + chance.gauss(0, 1)
    humidity = humidity or chance.gauss(62, 12)
    pressure = chance.gauss(1015, 7)
    return [
        {
            "station": station,
            # Measured in tenths of a degree Celsius, and sent in Fahrenheit.
            "dew": round(round(dew + chance.gauss(0, 0.5), 1) * 1.8 + 32, 2),
            "humidity": round(humidity + chance.gauss(0, 3), 2),
            "pressure": round(pressure + chance.gauss(0, 1), 1),
            "sight": 10 if chance.random() < 0.9 else chance.choice([2, 4, 6, 7, 8, 9]),
        }
        for station in ("north", "east", "west")
        for _ in range(24)
    ]


@pytest.fixture(scope="module")
def check(tmp_path_factory):
    folder = tmp_path_factory.mktemp("weather")
    workspace = Workspace.create(folder / "workspace")
    files = [write_csv(folder / f"{day}.csv", readings(day)) for day in range(DAYS)]
    workspace.infer("weather", files)
    for day, file in enumerate(files):
        workspace.ingest("weather", file, shop.arrival(day))
    today = folder / "today.csv"
    return lambda rows: workspace.check("weather", write_csv(today, rows), shop.arrival(DAYS))


def diagnoses(report):
    return [each.message for each in alarms(report) if each.kind != "distribution"]


def test_a_converted_reading_has_no_factor_in_its_digits(check):
    assert diagnoses(check(readings(DAYS, dew=19))) == []


def test_levels_that_cross_are_no_swap(check):
    assert diagnoses(check(readings(DAYS, dew=17, humidity=46))) == []


def test_fog_is_no_change_of_unit(check):
    thickening = [0.1] * 10 + [0.25, 0.5, 0.75, 1, 1.5, 2, 2.5, 3] * 4
    rows = readings(DAYS)
    for row, sight in zip(rows, thickening, strict=False):
        row["sight"] = sight
    assert "unit_change" not in [finding.kind for finding in check(rows).findings]


def test_a_real_swap_is_named(check):
    rows = [row | {"dew": row["pressure"], "pressure": row["dew"]} for row in readings(DAYS)]
    assert said(check(rows)) == [("critical", "swapped_fields", "dew", "pressure")]
