import pytest

from support import assert_sound, column

SALES = """
fields:
  id: {type: integer, required: true}
  price: {type: number, required: true, min: 0}
  rate: {type: number, min: 0}
  amount_eur: {type: number, required: true, min: 0, max: 100000}
rules:
  converted:
    check: abs(amount_eur - price * rate) < 0.01
    owner: payments
    runbook: https://wiki.example.com/fx
"""
CARTS = """
halt_above: 100%
fields:
  id: {type: integer}
  lines[].sku: {type: string, required: true, pattern: "s-[0-9]+", owner: catalog, on_fail: FAIL}
  lines[].parts[].count: {type: integer, min: 1}
  tags[]: {type: string, values: [gift]}
"""


def sales(converted=True):
    rates = [0.9 if n % 25 == 0 else 1 for n in range(100)]
    return [
        {"id": n, "price": 50 + n, "rate": rate, "amount_eur": (50 + n) * rate**converted}
        for n, rate in enumerate(rates)
    ]


def test_amounts_that_are_no_longer_converted_break_only_the_rule(declare, send, of_check):
    declare("sales", SALES)
    assert of_check(send("sales", sales(), check=True), "converted") == []

    report = send("sales", sales(converted=False))

    (finding,) = of_check(report, "converted")
    assert (report.violations, report.rows.landed) == ([], 100)
    assert (finding.kind, finding.severity, finding.rows) == ("broken_rule", "warn", 4)
    assert (finding.owner, finding.runbook) == ("payments", "https://wiki.example.com/fx")
    assert finding.examples[1].values == {"amount_eur": "75.0", "price": "75.0", "rate": "0.9"}


@pytest.mark.parametrize(
    ("setting", "severity", "status", "quarantined"),
    [
        ("on_fail: info", "info", "landed", 0),
        ("on_fail: quarantine", "warn", "landed", 4),
        ("on_fail: hold", "critical", "held", 0),
        ("tolerance: 4%", "info", "landed", 0),
        ("tolerance: 3%", "warn", "landed", 0),
    ],
)
def test_the_contract_chooses_what_a_failure_does(
    declare, send, of_check, setting, severity, status, quarantined
):
    declare("sales", f"{SALES}    {setting}\n")
    report = send("sales", sales(converted=False), check=True)
    assert [finding.severity for finding in of_check(report, "converted")] == [severity]
    assert (report.status, report.rows.quarantined) == (status, quarantined)


def test_a_rule_that_reads_a_null_is_reported_and_not_passed(declare, send, of_check):
    declare("sales", SALES + "    on_fail: hold\n")
    some = [row | {"rate": None} if row["id"] < 7 else row for row in sales()]
    (few,) = of_check(send("sales", some, check=True), "converted")
    (every,) = of_check(send("sales", [r | {"rate": None} for r in some], check=True), "converted")
    assert (few.kind, few.severity, few.rows) == ("unevaluated", "info", 7)
    assert (every.kind, every.severity, every.rows) == ("unevaluated", "critical", 100)


def test_a_rule_that_raises_an_error_is_reported(declare, send, of_check):
    declare("codes", "fields: {code: {type: string}}\nrules: {small: 'code::integer < 9'}")
    (finding,) = of_check(send("codes", [{"code": "1"}, {"code": "x"}]), "small")
    assert (finding.kind, finding.severity, finding.examples[0].row) == ("unevaluated", "warn", 2)


def test_rows_that_leave_quarantine_meet_the_rules_too(workspace, declare, send, of_check):
    contract = "halt_above: 100%\nfields: {n: {type: integer}}\nrules: {small: n < 5}"
    declare("counts", contract)
    assert of_check(send("counts", [{"n": 1}, {"n": 7.5}]), "small") == []
    declare("counts", contract.replace("integer", "number"))

    (report,) = workspace.replay("counts")

    (finding,) = of_check(report, "small")
    assert (report.rows.landed, finding.severity, finding.examples[0].row) == (2, "warn", 2)


def test_a_bad_element_is_found_inside_a_list_that_passes(workspace, declare, send, of_check):
    declare("carts", CARTS.replace("FAIL", "warn"))
    report = send(
        "carts",
        [
            {"id": 1, "lines": [{"sku": "s-1", "parts": [{"count": 2}]}], "tags": ["gift"]},
            {"id": 2, "lines": [{"sku": "s-1"}, {"sku": "17", "parts": [{"count": "2"}]}]},
            {"id": 3, "lines": [{}, "s-2"]},
            {"id": 4, "lines": []},
            {"id": 5},
        ],
    )
    (sku,) = of_check(report, "lines[].sku")
    assert (report.violations, report.rows.landed) == ([], 5)
    assert (sku.rows, sku.owner, set(sku.values)) == (2, "catalog", {"17", '"s-2"'})
    assert "must be present" in sku.message
    assert "whole number" in of_check(report, "lines[].parts[].count")[0].message
    assert of_check(report, "tags[]") == []
    landed = column(workspace, "SELECT column_name FROM (DESCRIBE landing.carts)")
    assert [name for name in landed if name[0] != "_"] == ["id", "lines", "tags"]


def test_rows_quarantined_for_an_element_land_once_its_value_is_approved(
    workspace, declare, send, of_check
):
    declare("carts", CARTS.replace("FAIL", "warn").replace("[gift]", "[gift], on_fail: quarantine"))
    report = send("carts", [{"id": 1, "tags": ["gift"]}, {"id": 2, "tags": ["gift", "rush"]}])
    (finding,) = [each for each in report.findings if each.quarantined]
    assert (finding.check, finding.fix.edits[0].values) == ("tags[]", ["rush"])

    workspace.approve("carts", "tags[]", ["rush"])
    (after,) = workspace.replay("carts")

    assert (after.rows.landed, of_check(after, "tags[]")) == (2, [])
    assert_sound(workspace)


def test_a_sensitive_element_is_masked(declare, send):
    declare("people", "fields:\n  cards[].pan: {type: string, pattern: '[0-9]+', sensitive: true}")
    report = send("people", [{"cards": [{"pan": "4111-secret"}]}])
    assert "bad_element" in [finding.kind for finding in report.findings]
    assert "secret" not in report.model_dump_json()


def test_a_deprecated_field_names_who_still_reads_it(declare, send):
    declare("old", "fields: {fax: {type: string, deprecated: 2030-06-30}}\nconsumers: {crm: fax}")

    def notices(at):
        report = send("old", [{"fax": "1"}], check=True, at=at)
        return [finding.message for finding in report.findings if finding.kind == "deprecated"]

    assert notices("2030-01-01") == []
    assert notices("2030-06-15") == [
        "fax may be removed from 2030-06-30, and is still read by crm."
    ]
