import json
from decimal import Decimal

import pytest

from driftdesk.engine.read import stream

FIELDS = ["id: {type: integer, required: true}", "to.city: {type: string}"]
RECORDS = [{"id": 1, "to": {"city": 'Z"ü}r,\\'}}, {"id": 2, "to": None}, {"id": 3}]
ROWS = [(1, 'Z"ü}r,\\'), (2, None), (3, None)]
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)


@pytest.mark.parametrize("block", [7, 4096])
def test_lines_arrays_and_pretty_objects_land_the_same_rows(load, monkeypatch, block):
    monkeypatch.setattr(stream, "BLOCK", block)
    for content in (
        LINES,
        "\n" + LINES.replace("\n", "\r\n \n").rstrip(),
        LINES.encode("utf-16"),
        json.dumps(RECORDS),
        json.dumps(RECORDS, indent=2) + "\n",
        "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    ):
        report, landed, _ = load(content, FIELDS, "data.json")
        assert (landed, report.rows.read) == (ROWS, 3)


def test_each_unsound_line_is_one_quarantined_row_with_its_bytes(load):
    unsound = [
        b"not json",
        b"[1, 2]",
        b"42",
        b'{"id": 4, "id": 5}',
        b'{"id": 4, "to": {"city": "a", "city": "b"}}',
        b'{"id": 4, "to": {"city": "\xff"}}',
        b'{"id": 4, "x": ' + b"[" * 5000 + b"]" * 5000 + b"}",
        b'{"id": 4, "to": {"ci',
    ]
    _, landed, failed = load(LINES.encode() + b"\n".join(unsound), FIELDS, "data.jsonl")
    assert landed == ROWS
    assert failed == [(n, raw, ["malformed"]) for n, raw in enumerate(unsound, 4)]


def test_a_cut_off_array_keeps_its_whole_items(load):
    _, landed, failed = load(json.dumps(RECORDS)[:-4], FIELDS, "data.json")
    assert (landed, [(row, rules) for row, _, rules in failed]) == (ROWS[:2], [(3, ["malformed"])])
    assert load("[]", FIELDS, "data.json")[0].rows.read == 0


def test_an_object_that_becomes_something_else_is_not_read_as_absent(load):
    assert load('{"id": 1, "to": ["x"]}\n', FIELDS, "data.jsonl")[2][0][2] == ["type"]


def test_keys_are_data(load):
    record = {"a.b": 1, "a": {"b": 2}, 'it\'s "x"': 3, "p/q~": 4, "c.d": 5, "*": 6}
    names = ["a\\.b", "a.b", 'it\'s "x"', "p/q~", "c.d", "*"]
    fields = [f"{json.dumps(name)}: {{type: integer}}" for name in names]
    assert load(json.dumps(record), fields, "data.jsonl")[1] == [(1, 2, 3, 4, 5, 6)]


def test_long_numbers_stay_exact(load):
    long, huge = "12345678901234567890123456789012345.678", str(2**70)
    line = f'{{"s": "-1 \\" 2", "d": {long}, "w": {huge}, "j": [{long}, "3"], "e": "4"}}\n'
    fields = ["s: {type: string}", "d: {type: decimal, scale: 3}", "w: {type: decimal, scale: 0}"]
    _, landed, _ = load(line, [*fields, "j: {type: list}"], "data.jsonl")
    assert landed == [('-1 " 2', Decimal(long), Decimal(huge), f'[{long},"3"]')]
    for number in (huge, "1.00000000000000000001"):
        assert load(f'{{"id": {number}}}', FIELDS, "data.jsonl")[2][0][2] == ["type"]


def test_a_field_that_first_appears_late_is_logged(load):
    content = '{"id": 1}\n' * 500 + '{"id": 2, "to": {"zip": "1"}}\n'
    report, landed, _ = load(content, FIELDS, "data.jsonl")
    assert len(landed) == 501
    assert ("new_field", "info", ["to.zip"]) in [
        (f.kind, f.severity, f.fields) for f in report.findings
    ]
