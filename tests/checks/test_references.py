import pytest

from driftdesk.engine.model.actions import Replay
from support import assert_sound, column

CUSTOMERS = "key: id\nfields: {id: {type: integer}, region: {type: string}}"
ORDERS = """
key: id
fields:
  id: {type: integer, required: true}
  customer_id: {type: integer, min: 0}
references:
  has_customer:
    source: customers
    match: {customer_id: id}
    owner: crm
"""


def orders(count=100):
    return [{"id": n, "customer_id": n} for n in range(count)]


def customers(ids):
    return [{"id": n, "region": "eu"} for n in ids]


@pytest.fixture(autouse=True)
def _customers(declare):
    declare("customers", CUSTOMERS)


def test_three_percent_of_orders_with_no_customer(declare, send, of_check):
    declare("orders", ORDERS)
    send("customers", customers(range(97)))
    assert of_check(send("orders", orders(97), check=True), "has_customer") == []

    report = send("orders", orders())

    (finding,) = of_check(report, "has_customer")
    assert (report.violations, report.rows.landed) == ([], 100)
    assert (finding.kind, finding.severity, finding.owner) == ("broken_reference", "warn", "crm")
    assert (finding.values, finding.observed) == (["97", "98", "99"], "100 rows in, 97 out")
    assert "3 rows (3%)" in finding.message


def test_rows_replay_as_a_late_dimension_arrives(workspace, declare, send, of_check):
    declare("orders", ORDERS + "    on_fail: quarantine\n")
    send("customers", customers(range(97)))
    first = send("orders", orders())
    assert (first.rows.landed, first.rows.quarantined) == (97, 3)
    assert '"customer_id": 99' in column(workspace, "SELECT payload FROM quarantine.orders")[-1]
    assert workspace.perform(Replay(source="orders"), dry_run=True).gained("landed") == 0

    late = send("customers", customers([97, 98]))

    assert "2 rows landed" in late.findings[-1].message
    (left,) = of_check(workspace.report(first.batch), "has_customer")
    assert (left.rows, left.quarantined, left.values) == (1, 1, ["99"])

    send("customers", customers([99]))

    done = workspace.report(first.batch)
    assert (done.rows.landed, of_check(done, "has_customer")) == (100, [])
    states = "SELECT state FROM ledger.incidents WHERE finding ->> 'check' = 'has_customer'"
    assert column(workspace, states) == ["resolved"]
    assert_sound(workspace)


@pytest.mark.parametrize("on_fail", ["quarantine", "hold"])
def test_a_batch_waits_for_a_dimension_that_has_never_landed(workspace, declare, send, on_fail):
    declare("orders", f"{ORDERS}    on_fail: {on_fail}\n")
    first = send("orders", orders())
    assert first.status == "held"

    send("customers", customers(range(100)))

    assert workspace.report(first.batch).rows.landed == 100
    assert_sound(workspace)


def test_a_quarantined_row_has_every_reason_and_owns_no_key(workspace, declare, send):
    declare("orders", "halt_above: 100%" + ORDERS + "    on_fail: quarantine\n")
    send("customers", customers([1]))
    rows = [{"id": 1, "customer_id": 7}, {"id": 1, "customer_id": 1}, {"id": 2, "customer_id": -1}]
    send("orders", [*rows, {"id": 3}])
    assert column(workspace, "SELECT _row FROM landing.orders ORDER BY 1") == [2, 4]
    rules = "SELECT list_transform(reasons, lambda r: r.rule) FROM quarantine.orders ORDER BY _row"
    assert column(workspace, rules) == [["rule:has_customer"], ["min", "rule:has_customer"]]
    assert_sound(workspace)


def test_a_join_that_multiplies_rows(declare, send, of_check):
    declare("customers", CUSTOMERS.removeprefix("key: id\n"))
    declare("orders", ORDERS)
    send("customers", customers([*range(100), 5, 5]))
    (finding,) = of_check(send("orders", orders(), check=True), "has_customer")
    assert (finding.kind, finding.values) == ("fan_out", ["5"])
    assert finding.observed == "100 rows in, 102 out"

    declare("orders", ORDERS + "    cardinality: many\n")
    assert of_check(send("orders", orders(), check=True), "has_customer") == []


def test_keys_of_several_parts_and_other_types(declare, send, of_check):
    send("customers", customers([1]))
    fields = "fields: {id: {type: string}, region: {type: string}}\n"
    declare("visits", fields + "references: {known: {source: customers, match: [id, region]}}")
    rows = [{"id": "1", "region": "eu"}, {"id": "1", "region": "us"}, {"id": "x"}]
    (finding,) = of_check(send("visits", rows), "known")
    assert (finding.values, finding.observed) == (["1, us"], "3 rows in, 1 out (1 with no key)")


def test_a_row_may_point_at_another_in_its_batch(declare, send, of_check):
    fields = "fields: {id: {type: integer}, boss: {type: integer}}\n"
    declare("staff", fields + "references: {has_boss: {source: staff, match: {boss: id}}}")
    rows = [{"id": 1}, {"id": 2, "boss": 1}, {"id": 3, "boss": 9}]
    assert of_check(send("staff", rows), "has_boss")[0].values == ["9"]


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("source: customers", "source: clients", "clients has landed nothing"),
        ("customer_id: id}", "customer_id: ident}", "customers has no field 'ident'"),
    ],
)
def test_a_reference_that_cannot_be_followed_is_reported(declare, send, of_check, old, new, reason):
    send("customers", customers([1]))
    declare("orders", ORDERS.replace(old, new))
    (finding,) = of_check(send("orders", orders(2)), "has_customer")
    assert (finding.kind, finding.severity) == ("unevaluated", "warn")
    assert reason in finding.message
