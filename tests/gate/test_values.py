"""What each type takes and refuses. None means that the row is quarantined."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from support import query, run, write_contract, write_csv, write_jsonl

NOON = datetime(2025, 3, 4, 12, tzinfo=UTC)
FROM_CSV = {
    "type: integer": {
        **dict.fromkeys(["17850", "17850.0", "1.785e4", " 17850 ", "+17850", "178500e-1"], 17850),
        **dict.fromkeys(["1.5", "0x1F", "1_000", "007", "1e-1", "1.23e1", "1,000", "e", "15e-1"]),
        "9223372036854775807": 2**63 - 1,
        "9223372036854775808": None,
    },
    "type: number": {".5": 0.5, "-1E3": -1000, **dict.fromkeys(["nan", "inf", "1e999", "1_0"])},
    "type: decimal, precision: 5, scale: 2": {
        **dict.fromkeys(["1.5", "1.500", "15e-1"], Decimal("1.50")),
        **dict.fromkeys(["1.005", "1000", "1e-3"]),
    },
    "type: boolean": {"true": True, "FALSE": False, **dict.fromkeys(["yes", "t", "1"])},
    "type: date": {
        **dict.fromkeys(["2025-03-04", "2025-03-04 00:00:00"], date(2025, 3, 4)),
        **dict.fromkeys(["03/04/2025", "2025-03-04 10:00:00", "2025-02-30", "infinity"]),
    },
    'type: date, formats: ["%d/%m/%Y"]': {
        "04/03/2025": date(2025, 3, 4),
        "04/03/25": None,
        "epoch": None,
    },
    "type: timestamp": {
        **dict.fromkeys(["2025-03-04T12:00:00Z", "2025-03-04 16:00:00+04:00"], NOON),
        **dict.fromkeys(["2025-03-04T07:00-0500", "2025-03-04 12:00:00.000000000 UTC"], NOON),
        **dict.fromkeys(["2025-03-04T12:00:00", "2025-03-04", "epoch", "1741089600"]),
        **dict.fromkeys(["2025-03-04T12:00:00.0000001Z", "2025-03-04T24:00:00Z"]),
    },
    "type: timestamp, timezone: America/New_York, formats: [epoch_ms]": dict.fromkeys(
        ["2025-03-04 07:00:00", "2025-03-04T12:00:00Z", "1741089600000"], NOON
    ),
    "type: string, pattern: 'o-[0-9]+'": {"o-1": "o-1", "xo-1": None, "o-1x": None},
    "type: string, values: [NO, 007, 1.10]": {"NO": "NO", "007": "007", "1.10": "1.10", "7": None},
    "type: integer, min: 1, max: 3": {"0": None, "1": 1, "3": 3, "4": None},
    "type: timestamp, min: 2025-01-01": {
        "2025-03-04T12:00:00Z": NOON,
        "2024-12-31T23:00:00Z": None,
    },
    "type: boolean, map: {Y: 'true'}": {"Y": True, "N": None},
    "type: list": {"[1]": "[1]", "{}": None, "a": None, "[NaN]": None, '["NaN"]': '["NaN"]'},
    "type: timestamp, timezone: America/New_York": {"2025-03-09 02:30:00": None},
}
FROM_JSON = {
    "type: integer": [(42, 42), (42.0, 42), ("42", None), (1.7, None), (True, None), ("", None)],
    "type: string": [("a", "a"), ("", ""), (1, None), (["a"], None)],
    "type: string, may_be_empty: false": [("", None)],
    "type: boolean": [(True, True), ("true", None), (1, None)],
    "type: json": [("a", '"a"'), ({"b": [1]}, '{"b":[1]}'), (1, "1")],
    "type: timestamp, formats: [epoch_s]": [(1741089600, NOON), (True, None)],
}


def landed(workspace, settings, file):
    write_contract(
        workspace,
        f"source: orders\nhalt_above: 100%\nfields:\n  n: {{type: integer}}\n  x: {{{settings}}}",
    )
    workspace.accept(workspace.ingest("orders", file).batch)
    return dict(query(workspace, "SELECT n, x FROM landing.orders"))


@pytest.mark.parametrize("settings", FROM_CSV)
def test_csv_spellings(workspace, tmp_path, settings):
    cases = FROM_CSV[settings]
    file = write_csv(tmp_path / "a.csv", [{"n": n, "x": text} for n, text in enumerate(cases)])
    found = landed(workspace, settings, file)
    assert {text: found.get(n) for n, text in enumerate(cases)} == cases
    assert None not in found.values()


@pytest.mark.parametrize("settings", FROM_JSON)
def test_json_types(workspace, tmp_path, settings):
    cases = FROM_JSON[settings]
    file = write_jsonl(tmp_path / "a.jsonl", [{"n": n, "x": x} for n, (x, _) in enumerate(cases)])
    expected = {n: value for n, (_, value) in enumerate(cases) if value is not None}
    assert landed(workspace, settings, file) == expected


@pytest.mark.parametrize(
    ("settings", "passing"),
    [
        ("", {0, 1, 2}),
        (", required: true", {2}),
        (", nullable: false", {0, 2}),
        (", may_be_absent: false", {1, 2}),
        (", may_be_empty: false", {0, 1}),
    ],
)
def test_absent_null_and_empty_are_three_states(workspace, tmp_path, settings, passing):
    file = write_jsonl(tmp_path / "a.jsonl", [{"n": 0}, {"n": 1, "x": None}, {"n": 2, "x": ""}])
    assert set(landed(workspace, "type: string" + settings, file)) == passing


def test_a_row_keeps_its_payload_and_every_reason_but_none_after_a_failed_cast(workspace, deliver):
    deliver([{"id": "", "amount": "-1.5", "currency": "CAD", "note": "x"}])
    ((payload, reasons),) = query(workspace, "SELECT payload, reasons FROM quarantine.orders")
    assert json.loads(payload) == {"id": "", "amount": "-1.5", "currency": "CAD", "note": "x"}
    assert [(r["field"], r["rule"], r["value"]) for r in reasons] == [
        ("id", "null", None),
        ("amount", "type", "-1.5"),
        ("currency", "values", "CAD"),
    ]


def test_the_machines_zone_and_locale_change_nothing(workspace, tmp_path):
    write_contract(workspace, "source: orders\nfields:\n  x: {type: timestamp, timezone: UTC}")
    file = write_csv(
        tmp_path / "a.csv", [{"x": "2025-03-04 12:00:00"}, {"x": "2025-03-04 13:00+01"}]
    )
    abroad = {"TZ": "Asia/Bangkok", "LC_ALL": "th_TH.UTF-8"}
    done = run(
        "ingest", "orders", file, "--at", "2025-03-05", "--json", workspace=workspace, env=abroad
    )
    assert json.loads(done.stdout)["arrived_at"] == "2025-03-05T00:00:00Z"
    assert query(workspace, "SELECT x FROM landing.orders") == [(NOON,), (NOON,)]
