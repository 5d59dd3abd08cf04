"""What the baseline learns from, and what a contract can say about it."""

import random
from datetime import timedelta

import pytest
from detect import shop
from detect.shop import alarms, changed, every, said

from driftdesk import ContractError, Workspace
from support import write_contract, write_csv, write_jsonl

GAPPY = changed("weight", lambda _: None, every(3))
NULLS = [("warn", "null_rate", "weight")]


@pytest.mark.parametrize(
    ("lesson", "following"),
    [
        (None, [NULLS, NULLS]),
        ({"once": True}, [NULLS, NULLS]),
        ({}, [[], []]),
        ({"new_normal": True}, [[], []]),
    ],
)
def test_a_lasting_change_stops_alarming_as_it_is_accepted(own, ingest, lesson, following):
    heard = []
    for day in range(shop.DAYS, shop.DAYS + 3):
        report = ingest(GAPPY, day)
        heard.append(said(report))
        if lesson is not None and alarms(report):
            own.accept(report.batch, **lesson)
    assert heard == [NULLS, *following]


@pytest.mark.parametrize(
    ("settings", "spoil", "expected"),
    [
        ("{mute: null_rate}", GAPPY, []),
        ("{fields: {weight: {mute: [null_rate]}}}", GAPPY, []),
        ("{fields: {note: {mute: [null_rate]}}}", GAPPY, NULLS),
        ("{fields: {weight: {null_rate: {max: 50%}}}}", GAPPY, []),
        ("{fields: {note: {null_rate: {max: 5%}}}}", list, [("warn", "null_rate", "note")]),
        ("{fields: {weight: {median: {min: 50}}}}", list, [("warn", "distribution", "weight")]),
        ("{rows: {min: 100}}", lambda rows: rows[::2], []),
        ("{rows: {min: 1000, on_fail: hold}}", list, [("critical", "volume")]),
        ("{}", changed("weight", lambda _: None, every(45)), []),
        ("{sensitivity: high}", changed("weight", lambda _: None, every(45)), NULLS),
    ],
)
def test_the_contract_overrides_what_was_learned(own, tmp_path, settings, spoil, expected):
    write_contract(own, f"{shop.CONTRACT}drift: {settings}\n", "shop")
    file = write_csv(tmp_path / "today.csv", spoil(shop.lines(shop.DAYS)))
    assert said(own.check("shop", file, shop.arrival(shop.DAYS))) == expected


@pytest.mark.parametrize("settings", ["{mute: nul_rate}", "{fields: {wieght: {mute: volume}}}"])
def test_a_misspelt_setting_is_an_error(own, tmp_path, settings):
    write_contract(own, f"{shop.CONTRACT}drift: {settings}\n", "shop")
    with pytest.raises(ContractError, match=r"null_rate|weight"):
        own.check("shop", write_csv(tmp_path / "today.csv", shop.lines(0)))


def test_batches_from_before_a_field_existed_are_not_null_history(own, ingest):
    write_contract(
        own, shop.CONTRACT.replace("metrics:", "  tip: {type: integer}\nmetrics:"), "shop"
    )
    assert said(ingest(lambda rows: [row | {"tip": n} for n, row in enumerate(rows)])) == []
    emptied = ingest(lambda rows: [row | {"tip": None} for row in rows], shop.DAYS + 1)
    assert said(emptied) == [("critical", "null_rate", "tip")]


def test_the_samples_of_infer_are_the_first_baseline(tmp_path):
    workspace = Workspace.create(tmp_path / "workspace")
    sample = write_jsonl(tmp_path / "sample.jsonl", shop.lines(0))
    workspace.infer("shop", sample)
    assert workspace.check("shop", sample).findings == []
    faults = {
        "unit_change": changed("price", lambda cents: cents * 1000),
        "type_change": changed("price", str),
        "null_rate": lambda rows: [row | {"note": row["note"] or ""} for row in rows],
    }
    for kind, spoil in faults.items():
        report = workspace.check("shop", write_jsonl(tmp_path / "next.jsonl", spoil(shop.lines(1))))
        assert report.learning and [finding.kind for finding in alarms(report)] == [kind]


def _stock(tmp_path):
    workspace = Workspace.create(tmp_path / "workspace")
    contract = "source: stock\nfields: {store: {type: string}, items: {type: integer}}"
    write_contract(workspace, contract, "stock")

    def deliver(day, closed=0):
        moving = random.Random(day)
        rows = [
            {"store": f"store {n}", "items": 100 + n + (moving.randint(0, 9) if n % 20 == 0 else 0)}
            for n in range(closed, 200)
        ]
        file = write_csv(tmp_path / f"stock-{day}.csv", rows)
        return workspace.ingest("stock", file, shop.START + timedelta(days=day))

    return deliver


def test_a_snapshot_may_repeat_its_rows_but_not_lose_a_few_regulars(tmp_path):
    deliver = _stock(tmp_path)
    assert [said(deliver(day)) for day in range(16)] == [[]] * 16
    (finding,) = alarms(deliver(16, closed=8))
    assert (finding.kind, len(finding.values)) == ("vanished_value", 8)
    assert [said(deliver(day)) for day in range(17, 23)] == [[]] * 6
    assert said(deliver(23, closed=8)) == [], "the same weekday again is a day off"


def test_a_week_of_steady_sizes_is_enough_to_miss_a_quarter(tmp_path):
    deliver = _stock(tmp_path)
    assert [said(deliver(day)) for day in range(8)] == [[]] * 8
    assert said(deliver(8, closed=55)) == [("warn", "volume")]
