from datetime import date
from itertools import combinations

import pytest

from driftdesk.engine.contract.compatibility import compare_contracts
from driftdesk.engine.contract.load import parse

TODAY = date(2030, 6, 30)
C, P, BOTH = ["consumers"], ["producers"], ["consumers", "producers"]
SOME_FIELDS = "x: {type: string}, t: {type: date}, u: {type: date}"


def contract(fields, more=""):
    return parse(f"source: s\nfields: {{id: {{type: integer}}, {fields}}}\n{more}").contract


def only_change(old, new):
    result = compare_contracts([old], new, TODAY)
    (change,) = result.against[0].changes
    return change.kind, change.breaks, result.compatibility


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("integer", "number", ("type_widened", C, "backward")),
        ("number", "integer", ("type_narrowed", P, "forward")),
        ("integer", "string", ("type_changed", BOTH, "none")),
        ("decimal, scale: 2, precision: 9", "decimal, scale: 2", ("type_widened", C, "backward")),
        ("decimal, scale: 2", "decimal, scale: 4", ("type_changed", BOTH, "none")),
        ("string", "string, required: true", ("required", P, "forward")),
        ("string, required: true", "string", ("required", C, "backward")),
        ("string, values: [a]", "string, values: [a, b]", ("values_added", C, "backward")),
        ("string, values: [a, b]", "string, values: [a]", ("values_removed", P, "forward")),
        ("string", "string, values: [a]", ("values_removed", P, "forward")),
        ("integer, min: 9", "integer, min: 10", ("range", P, "forward")),
        ("date, max: 2030-01-01", "date", ("range", C, "backward")),
        ("string, pattern: a", "string, pattern: b", ("pattern", BOTH, "none")),
        ("integer, unit: cents", "integer, unit: euros", ("unit", BOTH, "none")),
        ("integer", "integer, unit: cents", ("unit", [], "full")),
        ("integer, unit: cents", "integer", ("unit", C, "full")),
        ("timestamp, timezone: UTC", "timestamp, timezone: Asia/Tokyo", ("zone", BOTH, "none")),
        ("timestamp, timezone: UTC", "timestamp", ("zone", P, "forward")),
        ("date", "date, formats: ['%d/%m/%Y']", ("formats", [], "backward")),
        ("string", "string, null_tokens: [NA]", ("null_tokens", [], "full")),
        ("integer", "integer, null_tokens: [NA]", ("null_tokens", [], "backward")),
        ("integer", "integer, null_tokens: ['-999']", ("null_tokens", [], "full")),
        ("integer, null_tokens: [NA]", "integer", ("null_tokens", P, "forward")),
        (
            "string, required: true",
            "string, required: true, null_tokens: [NA]",
            ("null_tokens", P, "forward"),
        ),
        ("string, values: [a]", "string, values: [a], map: {A: a}", ("map", [], "backward")),
        ("string", "string, deprecated: 2031-01-01", ("deprecated", [], "full")),
        ("string", "string, deprecated: 2030-06-30", ("deprecated", C, "full")),
        ("date, deprecated: 2032-01-01", "date, deprecated: 2031-01-01", ("deprecated", C, "full")),
        (
            "date, deprecated: 2020-01-01",
            "date, deprecated: 2021-01-01",
            ("deprecated", [], "full"),
        ),
        ("string, sensitive: true", "string", ("sensitive", C, "full")),
        ("string", "string, description: new", ("description", [], "full")),
    ],
)
def test_a_changed_field(old, new, expected):
    assert only_change(*(contract(f"x: {{type: {spec}}}") for spec in (old, new))) == expected


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("", "x: {type: string}", ("field_added", [], "full")),
        ("", "x: {type: string, required: true}", ("field_added", P, "forward")),
        ("x: {type: string, required: true}", "", ("field_removed", C, "backward")),
        ("x: {type: string}", "", ("field_removed", C, "full")),
        ("x: {type: string, deprecated: 2030-06-30}", "", ("field_removed", [], "full")),
        ("x: {type: string, deprecated: 2030-07-01}", "", ("field_removed", C, "full")),
        (
            "x: {type: string, required: true}",
            "y: {type: string, required: true, aliases: x}",
            ("field_renamed", C, "backward"),
        ),
        (
            "total: {type: string, required: true}",
            "totals: {type: string, required: true}",
            ("field_renamed", BOTH, "none"),
        ),
        ("'l[].a': {type: integer}", "'l[].a': {type: number}", ("type_widened", C, "backward")),
    ],
)
def test_fields_that_come_and_go(old, new, expected):
    assert only_change(contract(old), contract(new)) == expected


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("key: id", "key: [id, x]", ("key", C, "backward")),
        ("key: [id, x]", "key: id", ("key", P, "forward")),
        ("key: id", "key: x", ("key", BOTH, "none")),
        ("", "key: id", ("key", P, "forward")),
        ("key: id", "", ("key", C, "backward")),
        ("", "rules: {r: id > 0}", ("check_added", [], "full")),
        ("", "rules: {r: {check: id > 0, on_fail: hold}}", ("check_added", P, "forward")),
        ("", "null_tokens: [NA]", ("setting", [], "backward")),
        ("null_tokens: [NA]", "", ("setting", P, "forward")),
        ("cadence: 1d", "cadence: 24h", ("setting", [], "full")),
        ("", "event_time: t", ("setting", [], "full")),
        ("event_time: t", "event_time: u", ("setting", C, "full")),
        ("event_time: t", "", ("setting", C, "full")),
        ("key: id", "key: id\non_repeat: latest", ("setting", C, "full")),
        ("", "redelivery: replace", ("setting", C, "full")),
        ("", "owner: data", ("setting", [], "full")),
        ("", "consumers: {bi: x}", ("setting", [], "full")),
        ("consumers: {bi: [x, id]}", "consumers: {bi: [id, x, t]}", ("setting", [], "full")),
        ("consumers: {bi: [x, id]}", "consumers: {bi: id}", ("setting", C, "full")),
        ("consumers: {bi: x}", "", ("setting", C, "full")),
        ("", "drift: {rows: {min: 0, on_fail: info}}", ("check_added", C, "full")),
        ("drift: {rows: {min: 1}}", "", ("check_removed", [], "full")),
    ],
)
def test_the_whole_contract(old, new, expected):
    assert only_change(*(contract(SOME_FIELDS, more) for more in (old, new))) == expected


WIDENING = ["min: 1, max: 1", "min: 0, max: 1", "min: 0"]
FROM_STRICT_TO_LOOSE = [
    ["cadence: 90m", "cadence: 6h", "cadence: 1w", ""],
    ["event_time: t\n" + more for more in ("freshness: 6h", "freshness: 1d", "")],
    ["halt_above: 0", "", "halt_above: 0.2", "halt_above: 50%"],
    ["drift: {sensitivity: high}", "", "drift: {sensitivity: low}"],
    ["", "drift: {mute: volume}", "drift: {mute: [volume, unit_change]}"],
    ["", "drift: {fields: {id: {mute: unit_change}}}"],
    ["", "drift: {holidays: US}"],
    *(
        [frame.replace("LIMITS", f"{limits}, on_fail: hold") for limits in WIDENING] + [""]
        for frame in (
            "drift: {rows: {LIMITS}}",
            "drift: {fields: {id: {median: {LIMITS}}}}",
            "drift: {fields: {x: {null_rate: {LIMITS}}}}",
            "metrics: {m: {value: count(*), LIMITS}}",
        )
    ),
]


@pytest.mark.parametrize("ladder", FROM_STRICT_TO_LOOSE)
def test_a_weaker_promise_breaks_consumers_and_a_stronger_one_producers(ladder):
    for strict, loose in combinations([contract(SOME_FIELDS, more) for more in ladder], 2):
        assert (only_change(strict, loose)[1], only_change(loose, strict)[1]) == (C, P)


def test_only_the_consumers_of_a_field_are_named_even_past_its_notice():
    old = contract("x.y: {type: string, deprecated: 2030-01-01}", "consumers: {bi: x.y, ml: id}")
    result = compare_contracts([old], contract("", "consumers: {ml: id}"), TODAY)
    assert (result.breaks_consumers, result.consumers) == (True, ["bi"])


def test_a_version_can_suit_the_last_one_and_not_all():
    first, second, third = map(contract, ("x: {type: string}", "", "x: {type: integer}"))
    assert compare_contracts([second], third, TODAY).compatibility == "full"
    assert compare_contracts([first, second], third, TODAY).compatibility == "none"


@pytest.mark.parametrize(
    ("field", "more"),
    [
        ("", "rules: {r: {check: id > 0, SETTINGS}}"),
        ("", "references: {r: {source: other, match: id, SETTINGS}}"),
        ("'tags[]': {type: string, SETTINGS}", ""),
    ],
)
def test_an_on_fail_that_lands_more_rows_breaks_consumers(field, more):
    def breaks(old, new, tolerance):
        settings = (f"on_fail: {on_fail}, tolerance: {tolerance}" for on_fail in (old, new))
        texts = ([text.replace("SETTINGS", each) for text in (field, more)] for each in settings)
        return only_change(*(contract(*pair) for pair in texts))[1]

    assert breaks("hold", "quarantine", "0%") == breaks("quarantine", "hold", "5%") == C
    assert breaks("quarantine", "hold", "0%") == []
