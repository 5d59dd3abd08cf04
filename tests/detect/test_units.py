"""Changes of unit that a factor measured over the whole field would get wrong."""

import random

import pytest
from detect import shop
from detect.shop import alarms

from driftdesk import Workspace
from support import write_csv, write_jsonl

DAYS = 10
LEVELS = {"US": 1, "DE": 1, "IN": 8}


def rows(day):
    chance = random.Random(day)
    regions = chance.choices(list(LEVELS), [5, 3, 2], k=600)
    return [
        {
            "region": region,
            "amount": round(chance.lognormvariate(5, 0.8) * LEVELS[region], 2),
            "visits": int(chance.lognormvariate(6, 1)) + 1,
            "air": {
                "temp": round(chance.gauss(14 + day % 3, 4), 1),
                "humidity": round(chance.gauss(55, 5), 1),
            },
        }
        for region in regions
    ]


@pytest.fixture(scope="module")
def feed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("units")
    workspace = Workspace.create(folder / "workspace")
    files = [write_jsonl(folder / f"{day}.jsonl", rows(day)) for day in range(DAYS)]
    workspace.infer("feed", files)
    return workspace, folder / "today.jsonl"


def found(feed, spoil):
    workspace, file = feed
    today = rows(DAYS)
    for number, row in enumerate(today):
        spoil(number, row)
    return alarms(workspace.check("feed", write_jsonl(file, today), shop.arrival(DAYS)))


@pytest.mark.parametrize(("factor", "step"), [(10, 1), (100, 1), (1000, 1), (100, 2)])
def test_a_segment_is_measured_against_its_own_level(feed, factor, step):
    def spoil(number, row):
        if row["region"] == "IN" and number % step == 0:
            row["amount"] = round(row["amount"] * factor, 2)

    (finding,) = found(feed, spoil)
    assert (finding.kind, finding.factor) == ("unit_change", factor)
    assert step > 1 or finding.segment.value == "IN"


@pytest.mark.parametrize(
    ("field", "change", "words"),
    [
        ("temp", lambda c: c * 1.8 + 32, "Celsius became Fahrenheit?"),
        ("temp", lambda c: c + 273.15, "Celsius became kelvin?"),
        ("humidity", lambda percent: percent / 100, "percent became fractions?"),
    ],
)
def test_the_likely_meaning_fits_the_field(feed, field, change, words):
    (finding,) = found(
        feed, lambda _, r: r["air"].update({field: round(change(r["air"][field]), 3)})
    )
    assert finding.holds and finding.message.endswith(words)


def test_an_offset_is_no_factor(feed):
    (finding,) = found(
        feed, lambda _, row: row["air"].update(humidity=row["air"]["humidity"] + 605)
    )
    assert (finding.kind, finding.factor) == ("distribution", None)


def test_a_temperature_is_converted_back(feed, tmp_path):
    workspace = Workspace.create(tmp_path / "workspace")
    workspace.infer("feed", sorted(feed[1].parent.glob("[0-9].jsonl")))
    today = [
        row | {"air": row["air"] | {"temp": row["air"]["temp"] * 1.8 + 32}} for row in rows(DAYS)
    ]
    report = workspace.ingest("feed", write_jsonl(tmp_path / "today.jsonl", today))
    workspace = Workspace(workspace.path)
    workspace.fix(report.batch)
    landed = workspace.sql('SELECT "air.temp" AS temp FROM landing.feed ORDER BY _row')
    assert landed["temp"].to_pylist() == [row["air"]["temp"] for row in rows(DAYS)]


def test_a_renamed_object_is_one_finding(feed):
    (finding,) = found(feed, lambda _, row: row.update(weather=row.pop("air")))
    assert finding.message == "air now arrives as weather, with its 2 fields."
    assert [edit.name for edit in finding.fix.edits] == ["weather.humidity", "weather.temp"]


@pytest.mark.parametrize(
    ("columns", "fixable"), [(["visits"], True), (["visits", "amount"], False)]
)
def test_dots_between_thousands_are_no_fractions(tmp_path, columns, fixable):
    def table(day, spelled=str):
        cells = (row | {"visits": spelled(row["visits"])} for row in rows(day))
        kept = [{name: row[name] for name in ["region", *columns]} for row in cells]
        return write_csv(tmp_path / f"{day}.csv", kept)

    workspace = Workspace.create(tmp_path / "workspace")
    workspace.infer("feed", table(0))
    (finding,) = alarms(workspace.ingest("feed", table(1, lambda n: f"{n:,}".replace(",", "."))))
    assert "dots between thousands" in finding.message and bool(finding.fix) == fixable
    if fixable:
        workspace = Workspace(workspace.path)
        workspace.fix("b-000001")
        landed = workspace.sql("SELECT visits FROM landing.feed ORDER BY _row")
        assert landed["visits"].to_pylist() == [row["visits"] for row in rows(1)]


def test_quoted_numbers_are_offered_a_repair(tmp_path):
    workspace = Workspace.create(tmp_path / "workspace")
    workspace.infer("feed", write_jsonl(tmp_path / "0.jsonl", rows(0)))
    quoted = [row | {"visits": str(row["visits"])} for row in rows(1)]
    report = workspace.ingest("feed", write_jsonl(tmp_path / "1.jsonl", quoted))
    workspace = Workspace(workspace.path)
    workspace.fix(report.batch)
    landed = workspace.sql("SELECT visits FROM landing.feed ORDER BY _row")
    assert landed["visits"].to_pylist() == [row["visits"] for row in rows(1)]
    assert alarms(workspace.report(report.batch)) == []


def test_one_of_a_few_numbers_can_vanish(tmp_path):
    def sales(day, closed=None):
        stores = random.Random(day).choices(range(1, 7), k=400)
        kept = [{"store": n, "till": f"t{day}-{i}"} for i, n in enumerate(stores) if n != closed]
        return write_csv(tmp_path / f"{day}.csv", kept)

    workspace = Workspace.create(tmp_path / "workspace")
    workspace.infer("feed", [sales(day) for day in range(DAYS)])
    (finding,) = alarms(workspace.check("feed", sales(DAYS, closed=4)))
    assert (finding.kind, finding.values) == ("vanished_value", ["4"])
