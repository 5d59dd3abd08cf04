"""An imported contract takes the rows that its specification takes, and no others."""

import json
import re

import pytest

from driftdesk.engine.contract.load import parse
from driftdesk.engine.exchange.convert import export_odcs, import_contract
from driftdesk.engine.exchange.patterns import to_ecma
from support import column, write_contract, write_jsonl

NOT_NEGATIVE = {"type": "sql", "query": "SELECT COUNT(*) FROM {object} WHERE {property} < 0"}


def typed(kind, **options):
    return {"logicalType": kind, "logicalTypeOptions": options}


def rule(metric, severity="error", **arguments):
    return {
        "quality": [{"metric": metric, "mustBe": 0, "severity": severity, "arguments": arguments}]
    }


TWO_PATTERNS = typed("string", pattern="^[A-Z]+$") | rule("invalidValues", pattern="^..$")
# Each field, a value that it takes, and one that it refuses.
ODCS = {
    "no_zone": (typed("timestamp"), "2024-03-10T14:22:35", "2024-03-10"),
    "zoned": (typed("timestamp", timezone=True), "2024-03-10T14:22:35Z", "2024-03-10T14:22:35"),
    "old_time": ({"logicalType": "date", "physicalType": "TIMESTAMP"}, "2024-03-10 14:22:35", "x"),
    "clocked": (typed("date", format="d/M/yyyy h:mm a"), "1/2/2024 3:04 PM", "1/2/2024"),
    "short_year": (typed("date", format="dd/MM/yy", minimum="2050-01-01"), "01/02/70", "01/02/49"),
    "compact": (typed("date", format="yyyyMMdd", minimum="20200101"), "20200101", "20191231"),
    "unsigned": (typed("integer", format="u64"), 2**64 - 1, -1),
    "nullable": (typed("string") | {"unique": True}, None, 1),
    "physical": ({"physicalType": "bigint"}, 1, "a"),
    "flagged": (typed("number", minimum=0, exclusiveMinimum=True), 0.5, 0),
    "first": (TWO_PATTERNS, "AB", "ab"),
    "second": (TWO_PATTERNS, "AB", "A"),
    "counted": (
        typed("number") | {"quality": [NOT_NEGATIVE | {"mustBe": 0, "severity": "error"}]},
        None,
        -1,
    ),
    "advised": (typed("string") | rule("nullValues", "warning"), None, 1),
    "listed": (typed("integer") | rule("invalidValues", "info", validValues=[1, 2]), 3, "a"),
}
JSON_SCHEMA = {
    "nanos": ({"type": "string", "format": "date-time"}, "2024-01-01T00:00:00.123456789Z", "2024"),
    "leap": (
        {"type": "string", "format": "date-time"},
        "2016-12-31T23:59:60Z",
        "2016-12-31T24:00Z",
    ),
    "early": ({"type": "string", "format": "date"}, "0001-01-01", "0000-01-01"),
    "pair": ({"type": "array", "prefixItems": [{}], "items": {"type": "integer"}}, ["a", 1], 1),
    "closed": ({"type": ["string", "null"], "enum": ["a"]}, "a", None),
    "accented": ({"type": "string", "pattern": r"^\u00e9"}, "\xe9\n", "e"),
}


def odcs(fields):
    properties = [{"name": name} | node for name, node in fields.items()]
    return {"apiVersion": "v3.1.0", "schema": [{"name": "t", "properties": properties}]}


@pytest.mark.parametrize(
    ("cases", "document", "left", "alarms"),
    [
        (ODCS, odcs, ["unique"], ["advised_nullValues"]),
        (JSON_SCHEMA, lambda fields: {"properties": fields}, ["prefixItems", "items"], []),
    ],
    ids=["odcs", "json schema"],
)
def test_valid_rows_land_and_invalid_ones_do_not(
    workspace, tmp_path, cases, document, left, alarms
):
    (path := tmp_path / "t.json").write_text(
        json.dumps(document({n: c[0] for n, c in cases.items()}))
    )
    result = import_contract(path)
    assert [note.split()[1] for note in result.not_carried] == left
    write_contract(workspace, result.text, "t")
    good = {name: case[1] for name, case in cases.items()}
    report = workspace.check("t", write_jsonl(tmp_path / "good.jsonl", [good]))
    assert (report.status, [f.check for f in report.findings if f.alarming]) == ("landed", alarms)
    rows = [good | {name: case[2]} for name, case in cases.items()]
    workspace.ingest("t", write_jsonl(tmp_path / "bad.jsonl", rows))
    assert column(workspace, "SELECT reasons[1].field FROM quarantine.t ORDER BY _row") == [*cases]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("(?i)ab[[:digit:]]+", "^[aA][bB][0-9]+$"),
        (r"(?i)[a-c\d_]\d", r"^[A-Ca-c\d_]\d$"),
        (r"\A(?P<n>\x{e9}|\pL)\z", r"^(?:^(?<n>\u00e9|\p{L})$)$"),
        ("(?s:.*)a", r"^[\s\S]*a$"),
        (r"a(?i:b)", None),
        (r"\p{Greek}", None),
    ],
)
def test_a_pattern_is_exported_as_ecma_or_not_at_all(tmp_path, ours, theirs):
    assert to_ecma(ours) == theirs
    contract = parse(f"source: t\nfields: {{a: {{type: string, pattern: '{ours}'}}}}").contract
    (path := tmp_path / "t.yaml").write_text(text := export_odcs(contract))
    assert parse(import_contract(path).text).contract == contract
    if theirs:
        path.write_text(re.sub(r'pattern: "\^.*', 'pattern: "^x$"', text))
        assert parse(import_contract(path).text).contract.fields["a"].pattern == "x"


def test_yaml_1_1_has_its_own_booleans():
    text = "%YAML 1.1\n---\nsource: t\nfields: {a: {type: string, sensitive: yes, required: off}}"
    spec = parse(text).contract.fields["a"]
    assert (spec.sensitive, spec.required) == (True, False)
