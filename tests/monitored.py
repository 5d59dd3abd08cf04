"""What must hold of a monitored table in any database. A `shop` fixture says which."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from driftdesk import DriftdeskError
from driftdesk.engine.api import InternalWorkspace as Workspace
from support import query, run, write_contract

TABLES = """CREATE TABLE orders (id BIGINT, amount BIGINT, currency TEXT, note TEXT, load_id TEXT);
    CREATE TABLE rejects (id INT, amount TEXT, currency TEXT, note TEXT, load_id TEXT, error TEXT);
    CREATE TABLE letters (payload JSON, reason TEXT)"""


def load(shop, number, rows=20, amount="500 + n * 37 % 900"):
    """Ids start at a hundred times the load's number."""
    shop.execute(
        f"""INSERT INTO orders SELECT n, {amount}, CASE n % 2 WHEN 0 THEN 'EUR' ELSE 'USD' END,
        'n' || n, 'load-{number:02}'
        FROM generate_series({number * 1000}, {number * 1000 + rows - 1}) s(n)"""
    )


def start(workspace, shop, loads=2, **options):
    shop.execute(TABLES)
    for number in range(1, loads + 1):
        load(shop, number)
    return workspace.monitor("orders", shop.url, table="orders", batch_by="load_id", **options)


def kinds(workspace):
    return sorted(each.finding.kind for each in workspace.incidents())


def refused(shop, script, said="no longer as listed"):
    with pytest.raises(Exception, match=said):
        shop.execute(script)


def everything(shop):
    casts = {"orders": "*", "rejects": "*", "letters": "CAST(payload AS TEXT), reason"}
    return [sorted(shop.execute(f"SELECT {c} FROM {t}"), key=repr) for t, c in casts.items()]


def test_only_new_batches_are_read_and_rows_that_break_a_rule_have_landed(workspace, shop):
    first = start(workspace, shop)
    assert [(r.status, r.file, r.rows.landed) for r in first] == [
        ("observed", "orders load-01", 20),
        ("observed", "orders load-02", 20),
    ]
    assert workspace.monitor("orders") == []
    load(shop, 3)
    shop.execute("UPDATE orders SET currency = 'CAD' WHERE id = 3001")
    shop.execute("INSERT INTO orders VALUES (1000, 5, 'EUR', 'again', 'load-03')")
    [report] = workspace.monitor("orders")
    assert (report.rows.read, report.rows.landed, report.rows.quarantined) == (21, 21, 0)
    assert kinds(workspace) == ["duplicates", "new_value"]
    assert all("have already landed in orders" in f.action for f in report.findings if f.alarming)
    kept = {r.cells["id"]: r.reasons[0].message for r in workspace.quarantine("orders")}
    assert kept.keys() == {"1000", "3001"} and all("already landed" in m for m in kept.values())
    assert not (workspace.path / "raw").exists()

    before = everything(shop)
    approved = workspace.edit("orders", approve=("currency", "CAD"), replay=True)
    assert (kinds(workspace), approved.sql, everything(shop)) == (["duplicates"], None, before)
    workspace.undo(approved.commit)
    assert kinds(workspace) == ["duplicates", "new_value"]
    # Mending a row by hand ends its incident, and is not damage in its turn.
    shop.execute("DELETE FROM orders WHERE note = 'again'")
    workspace.monitor("orders")
    shop.execute("UPDATE orders SET currency = 'EUR' WHERE id = 3001")
    workspace.monitor("orders")
    assert (kinds(workspace), workspace.quarantine("orders")) == ([], [])


def test_rows_that_vanish_or_change_stay_an_incident_until_mended_or_dismissed(workspace, shop):
    start(workspace, shop)
    shop.execute("CREATE TABLE kept AS SELECT * FROM orders WHERE id < 1003")
    shop.execute("DELETE FROM orders WHERE id < 1003; UPDATE orders SET note = 'x' WHERE id = 2005")
    assert len(workspace.verify()[0].problems) == 2
    load(shop, 3)
    found = {f.kind: f.rows for r in workspace.monitor("orders") for f in r.findings if f.alarming}
    assert found == {"vanished_rows": 3, "rewritten_rows": 1}
    assert workspace.status()[0].health == "critical"
    assert workspace.verify()[0].problems == []
    load(shop, 4)
    workspace.monitor("orders")
    assert kinds(workspace) == ["rewritten_rows", "vanished_rows"]

    shop.execute("INSERT INTO orders SELECT * FROM kept")
    workspace.monitor("orders")
    [left] = workspace.incidents()
    workspace.dismiss(left.incident, why="a correction")
    assert workspace.status()[0].health == "ok"
    shop.execute("UPDATE orders SET note = 'x' WHERE id = 2006")
    workspace.monitor("orders")
    assert kinds(workspace) == ["rewritten_rows"]


def test_a_merge_is_quiet_and_does_not_hide_a_delete(workspace, shop):
    start(workspace, shop)
    load(shop, 3, rows=15)
    shop.execute("UPDATE orders SET amount = amount + 1, load_id = 'load-03' WHERE id < 1005")
    assert [r.file for r in workspace.monitor("orders")] == ["orders load-03"]
    assert (kinds(workspace), workspace.status()[0].rows.landed) == ([], 55)
    load(shop, 4, rows=15)
    shop.execute("UPDATE orders SET load_id = 'load-04' WHERE id < 1010 AND id > 1004")
    shop.execute("DELETE FROM orders WHERE id = 1011")
    workspace.monitor("orders")
    assert [(i.finding.kind, i.finding.rows) for i in workspace.incidents()] == [
        ("vanished_rows", 1)
    ]


def test_a_repair_is_sql_that_cannot_run_twice_and_is_recorded_once_it_has_run(workspace, shop):
    start(workspace, shop)
    before = everything(shop)
    preview = workspace.repair("b-2", "amount", scale=100, where="currency = 'EUR'", dry_run=True)
    assert (preview.landed_diff.fields, preview.sql_file) == ({"amount": 10}, None)
    done = workspace.repair("b-2", "amount", scale=100, where="currency = 'EUR'", why="cents")
    assert everything(shop) == before
    assert Path(done.sql_file).read_text() == done.sql == preview.sql
    shop.execute(done.sql)
    refused(shop, done.sql)
    wanted = [(r[0], r[1] * (100 if r[0] >= 2000 and r[2] == "EUR" else 1)) for r in before[0]]
    assert shop.execute("SELECT id, amount FROM orders ORDER BY id") == wanted

    workspace.monitor("orders")
    entry = workspace.log()[0]
    assert (entry.action, entry.why, entry.landed_diff.changed) == ("repair", "cents", 10)
    assert "rewritten_rows" not in kinds(workspace)
    assert workspace.repair("b-2", "amount", scale=100, where="currency = 'EUR'").sql is None
    assert workspace.repair("b-2", "amount", scale=100, dry_run=True).landed_diff.changed == 10
    shop.execute(workspace.undo(entry.commit).sql)
    workspace.monitor("orders")
    assert (everything(shop), kinds(workspace)) == (before, [])


@pytest.fixture(params=["rejects", "letters"])
def rejecting(request, workspace, shop):
    """Two records that only lack an approval, one that is wrong, and one that only they refuse."""
    start(workspace, shop)
    for id, amount, currency, why in [
        (1, 5, "CAD", "unknown currency"),
        (2, 6, "CAD", "unknown currency"),
        (3, "n/a", "EUR", "bad amount"),
        (4, 7, "EUR", "it's fraud"),
    ]:
        record = {"id": id, "amount": amount, "currency": currency, "note": "a\\b"}
        cells = f"{id}, '{amount}', '{currency}', 'a\\b', 'load-01'"
        cells = cells if request.param == "rejects" else f"'{json.dumps(record, indent=1)}'"
        said = why.replace("'", "''")
        shop.execute(f"INSERT INTO {request.param} VALUES ({cells}, '{said}')")
    [report] = workspace.monitor("orders", quarantine_table=request.param, write=True)
    # A record that does not name its batch goes with the newest.
    assert report.batch == ("b-000001" if request.param == "rejects" else "b-000002")
    return request.param


def test_their_rejects_are_the_quarantine_and_move_once_and_back(workspace, shop, rejecting):
    assert workspace.status()[0].rows.quarantined == 4
    said = {
        r.cells["id"]: [(x.rule, x.value) for x in r.reasons]
        for r in workspace.quarantine("orders")
    }
    assert said["1"] == [("values", "CAD"), ("rejected", "unknown currency")]
    assert said["4"] == [("rejected", "it's fraud")]
    before = everything(shop)
    preview = workspace.edit("orders", approve=("currency", "CAD"), replay=True, dry_run=True)
    assert (preview.gained("landed"), len(preview.resolved), everything(shop)) == (2, 1, before)
    done = workspace.edit("orders", approve=("currency", "CAD"), replay=True)
    assert (done.landed_diff.entered, done.gained("landed")) == (2, 2)
    moved = "SELECT id, amount, note FROM orders WHERE id < 10 AND load_id IS NOT NULL ORDER BY id"
    refused(shop, done.sql)
    assert shop.execute(moved) == [(1, 5, "a\\b"), (2, 6, "a\\b")]
    assert workspace.monitor("orders", write=True) == []
    assert (len(workspace.quarantine("orders")), kinds(workspace)) == (2, ["violation"] * 2)

    discarded = workspace.discard("orders", field="amount", why="junk")
    assert shop.execute(f"SELECT count(*) FROM {rejecting}") == [(1,)]
    workspace.undo(discarded.commit)
    assert workspace.undo(done.commit).landed_diff.left == 2
    assert everything(shop) == before
    assert "vanished_rows" not in kinds(workspace)
    assert workspace.status()[0].rows.model_dump(exclude_defaults=True) == {
        "read": 44,
        "landed": 40,
        "quarantined": 4,
    }
    # Leave to write lasts only until a run does not give it.
    workspace.monitor("orders")
    workspace.replay("orders", value="it's fraud")
    assert everything(shop) == before


@pytest.mark.parametrize("rejecting", ["rejects"], indirect=True)
def test_saved_sql_does_not_add_a_key_that_has_landed_since(workspace, shop, rejecting):
    workspace.monitor("orders")
    saved = workspace.edit("orders", approve=("currency", "CAD"), replay=True).sql
    shop.execute("INSERT INTO orders VALUES (2, 6, 'CAD', 'sent again', 'load-02')")
    before = everything(shop)
    refused(shop, saved)
    assert everything(shop) == before


KILLED = """
import os, signal, sys
from driftdesk import Workspace
from driftdesk.engine.monitor import patches

def run(*arguments, real=patches.run):
    if sys.argv[2] == "after":
        real(*arguments)
    os.kill(os.getpid(), signal.SIGKILL)

patches.run = run
Workspace(sys.argv[1]).replay("orders", value="it's fraud")
"""


@pytest.mark.parametrize("moment", ["before", "after"])
@pytest.mark.parametrize("rejecting", ["letters"], indirect=True)
def test_a_kill_beside_their_commit_moves_a_record_once(workspace, shop, rejecting, moment):
    before, command = everything(shop), [sys.executable, "-c", KILLED, workspace.path, moment]
    assert subprocess.run(command, env=os.environ | shop.env).returncode == -signal.SIGKILL
    workspace.replay("orders", value="it's fraud")
    assert shop.execute("SELECT id FROM orders WHERE id < 10") == [(4,)]
    assert (workspace.status()[0].rows.landed, len(workspace.quarantine("orders"))) == (41, 3)
    [entry] = [each for each in workspace.log() if each.landed_diff]
    workspace.undo(entry.commit)
    assert everything(shop) == before


def test_the_command_exits_1_on_a_critical_finding_and_2_on_a_wrong_name(workspace, shop):
    shop.execute(TABLES)
    load(shop, 1, amount="-1")
    given = {"database": shop.url, "table": "orders"}
    for wrong, said in [
        ({"table": "order"}, "no table 'order'. Did you mean 'orders'"),
        ({"batch_by": "load"}, '--batch-by: .*column "load"'),
        ({"batch_by": "year(note)"}, "--batch-by: .*year"),
        ({"quarantine_table": "orders"}, "is the landing table"),
    ]:
        with pytest.raises(DriftdeskError, match=said):
            workspace.monitor("orders", **given | wrong)
    result = run("monitor", "orders", "--from", shop.url, "--table", "orders", workspace=workspace)
    assert (result.returncode, result.stderr) == (1, "")
    assert "observed  orders load-01  20 rows: 20 landed" in result.stdout
    assert Workspace(workspace.path).status()[0].health == "critical"
    assert query(workspace, "SELECT count(*) FROM quarantine.orders") == [(20,)]


CUSTOMERS = """source: customers
key: [id]
fields: {id: {type: integer}, name: {type: string, aliases: [full_name]}, spent: {type: integer}}
"""
PAYMENTS = """source: payments
key: [id]
fields: {id: {type: integer}, customer: {type: integer}, name: {type: string}}
references:
  known: {source: customers, match: {customer: id}, on_fail: quarantine}
agreements:
  same_name: {source: customers, match: {customer: id}, compare: {name: name}}
reconcile:
  everyone: {source: customers, total: count(*), against: sum(spent)}
halt_above: 100%
"""


def checks_of(report):
    return sorted((f.check, f.kind, f.rows, f.factor) for f in report.findings if f.check)


@pytest.mark.parametrize("monitored", ["customers", "payments", "customers payments"])
def test_checks_between_sources_find_the_same_wherever_the_rows_are(shop, tmp_path, monitored):
    """The oracle is a workspace that ingests both."""
    shop.execute(
        """CREATE TABLE customers (id INT, full_name TEXT, spent INT, day DATE);
        CREATE TABLE payments (id INT, customer INT, name TEXT, day DATE);
        INSERT INTO customers VALUES (1, 'Ann', 2, '2025-03-01'), (2, 'Bo', 1, '2025-03-01'),
            (3, 'Cy', 2, '2025-03-02'), (4, 'Di', 2, '2025-03-02');
        INSERT INTO payments VALUES (1, 1, 'Ann', '2025-03-01'), (2, 1, 'Ann', '2025-03-01'),
            (3, 2, 'Bo', '2025-03-01'), (4, 3, 'Sy', '2025-03-02'), (5, 9, 'Ed', '2025-03-02')"""
    )

    def found(folder, in_place):
        gate = Workspace.create(tmp_path / folder)
        for source, contract in (("customers", CUSTOMERS), ("payments", PAYMENTS)):
            write_contract(gate, contract, source)
            where = {"table": source, "batch_by": "day"}
            if source in in_place:
                reports = gate.monitor(source, shop.url, **where)
            else:
                reports = list(gate.load(source, database=shop.url, **where))
        return [checks_of(report) for report in reports]

    expected = found("ingested", [])
    assert expected == [
        [],
        [
            ("everyone", "unreconciled", None, 0.5),
            ("known", "broken_reference", 1, None),
            ("same_name", "disagreement", 1, None),
            ("same_name", "unevaluated", 1, None),
        ],
    ]
    assert found("monitored", monitored.split()) == expected


def test_rows_wait_for_a_monitored_source_and_see_its_table_as_it_is(workspace, shop):
    shop.execute(
        """CREATE TABLE customers (id INT, name TEXT, spent INT, load_id TEXT);
        INSERT INTO customers VALUES (1, 'Ann', 1, 'a')"""
    )
    write_contract(workspace, CUSTOMERS, "customers")
    write_contract(workspace, PAYMENTS, "payments")
    workspace.monitor("customers", shop.url, table="customers", batch_by="load_id")
    shop.execute("INSERT INTO customers VALUES (2, 'Bo', 1, 'b')")  # No poll has seen this one.
    paid = workspace.ingest("payments", [{"id": n, "customer": n} for n in (1, 2, 3)])
    assert (paid.rows.landed, paid.rows.quarantined) == (2, 1)
    shop.execute("INSERT INTO customers VALUES (3, 'Cy', 1, 'c')")
    workspace.monitor("customers")
    assert workspace.report(paid.batch).rows.landed == 3

    shop.execute("ALTER TABLE customers RENAME TO gone")
    blind = workspace.ingest("payments", [{"id": 4, "customer": 1}])
    assert blind.rows.quarantined == 1
    assert any("of customers could not be read" in f.message for f in blind.findings)


def test_late_arrivals_are_the_same_as_for_ingested_rows(shop, tmp_path):
    shop.execute("CREATE TABLE events (id INT, seen DATE, day DATE)")
    for day, rows in enumerate([100, 100, 100, 100, 100, 30], 10):
        shop.execute(
            f"""INSERT INTO events SELECT n, DATE '2025-03-{day - 1}', DATE '2025-03-{day}'
            FROM generate_series({day * 1000 + 1}, {day * 1000 + rows}) s(n)"""
        )
    contract = """source: events
key: [id]
event_time: seen
fields: {id: {type: integer}, seen: {type: date}}
late_arrivals: {on_time: {}}
"""
    gates = [Workspace.create(tmp_path / name) for name in ("ingested", "monitored")]
    for gate in gates:
        write_contract(gate, contract, "events")
    where = {"table": "events", "batch_by": "day"}
    expected = [*map(checks_of, gates[0].load("events", database=shop.url, **where))]
    assert expected[-2:] == [[], [("on_time", "late_arrivals", None, 0.3)]]
    assert [*map(checks_of, gates[1].monitor("events", shop.url, **where))] == expected


def test_a_reject_stays_until_the_source_that_it_refers_to_has_its_key(workspace, shop):
    shop.execute(
        """CREATE TABLE customers (id INT, name TEXT, spent INT);
        CREATE TABLE payments (id INT, customer INT, name TEXT);
        CREATE TABLE refused (id INT, customer INT, name TEXT, reason TEXT);
        INSERT INTO customers VALUES (1, 'Ann', 1);
        INSERT INTO payments VALUES (1, 1, 'Ann');
        INSERT INTO refused VALUES (2, 1, 'Ann', 'late'), (3, 2, 'Bo', 'late')"""
    )
    write_contract(workspace, CUSTOMERS, "customers")
    write_contract(workspace, PAYMENTS, "payments")
    workspace.monitor("customers", shop.url, table="customers")
    workspace.monitor(
        "payments", shop.url, table="payments", quarantine_table="refused", write=True
    )
    workspace.replay("payments", value="late")
    assert [tuple(row) for row in shop.execute("SELECT id FROM refused")] == [(3,)]
    shop.execute("INSERT INTO customers VALUES (2, 'Bo', 1)")
    workspace.replay("payments", value="late")
    assert not shop.execute("SELECT id FROM refused")


@pytest.mark.parametrize("column", ["commit", "arrived_at", "_value"])
def test_rows_land_once_a_repair_gives_them_their_key_whatever_its_column(workspace, shop, column):
    shop.execute(f'CREATE TABLE customers ("{column}" INT); INSERT INTO customers VALUES (1), (2)')
    write_contract(
        workspace, f"source: customers\nfields: {{{column}: {{type: integer}}}}", "customers"
    )
    known = f"known: {{source: customers, match: {{customer: {column}}}, on_fail: quarantine}}"
    contract = PAYMENTS.partition("references:")[0] + f"halt_above: 100%\nreferences: {{{known}}}"
    write_contract(workspace, contract, "payments")
    [seen] = workspace.monitor("customers", shop.url, table="customers", write=True)
    paid = workspace.ingest("payments", [{"id": 1, "customer": 1}, {"id": 2, "customer": 20}])
    assert paid.rows.landed == 1
    workspace.repair(seen.batch, column, scale=10, where=f'"{column}" = 2')
    assert workspace.report(paid.batch).rows.landed == 2
