import re
import tarfile
from pathlib import Path

import duckdb
import pytest

from driftdesk import ContractError, DriftdeskError
from driftdesk.engine.api import InternalWorkspace as Workspace
from driftdesk.engine.ledger import migrations, schema
from driftdesk.engine.model.actions import Undo
from support import CONTRACT, assert_sound, column, orders, query, write_contract, write_csv

FORMATS = Path(__file__).with_name("formats")
COLUMNS = """SELECT table_name, column_name, data_type FROM duckdb_columns()
    WHERE schema_name = 'ledger' AND table_name NOT LIKE 'standby.%'
    ORDER BY table_name, column_index"""


def unpacked(name, folder):
    with tarfile.open(FORMATS / f"{name}.tar.xz") as archive:
        archive.extractall(folder / "old", filter="tar")
    return Workspace(folder / "old/workspace")


def staff(first, count):
    return [
        {"id": n, "salary": 47_000 + n * 7919 % 8000, "currency": ("EUR", "USD")[n % 2]}
        for n in range(first, first + count)
    ]


@pytest.mark.parametrize("version", range(1, schema.FORMAT + 1))
def test_a_workspace_of_every_format_opens_whole(workspace, tmp_path, version):
    old = unpacked(f"format-{version}-spark", tmp_path)
    landed = {each.source: each.rows.landed for each in old.status()}
    assert landed == {"staff": 999, "sparked": 396}
    assert query(old, COLUMNS) == query(workspace, COLUMNS)
    assert_sound(old)
    [incident] = [each for each in old.status()[0].incidents if each.held]
    assert (incident.finding.kind, incident.held) == ("unit_change", ["b-000011"])

    old.fix(incident.incident)
    for source in landed:
        old.approve(source, "currency", ["MXN"])
        old.replay(source)
    old.edit("staff", adopt=("note", "string"))
    old.replay("staff", whole=True)
    old.undo(old.retract("12", why="a test").commit)
    old.ingest("sparked", staff(9000, 100))
    assert {each.source: each.rows.landed for each in old.status()} == {
        "staff": 1100,
        "sparked": 500,
    }
    assert query(old, "SELECT count(note), max(salary) < 99000 FROM landing.staff") == [
        (1100, True)
    ]
    assert_sound(old)


def test_stored_findings_display_and_are_masked_once_their_field_is_sensitive(tmp_path):
    old = unpacked("format-1-spark", tmp_path)
    [finding] = old.report("11").findings
    assert "salary is 100 times larger" in finding.message
    assert re.search(r"about 5\d,\d{3}", finding.expected)
    old.edit("staff", set=("salary", "sensitive", True))
    for shown in (old.report("11"), *old.status()):
        assert not re.search(r"about \d", shown.model_dump_json())


def test_format_1_keeps_its_log_and_what_can_be_undone(tmp_path):
    old = unpacked("format-1", tmp_path)
    workspace = Workspace(old.path)
    rows = workspace.status()[0].rows
    assert list(rows.model_dump().values()) == [80, 38, 11, 10, 1, 20]
    assert "launch in Canada" in [entry.why for entry in workspace.log()]
    assert workspace.report("4").findings[0].values == ["MXN"]
    assert_sound(old)

    workspace.perform(Undo(commit=next(e.commit for e in workspace.log() if e.action == "retract")))
    old.approve("orders", "currency", ["MXN"])
    old.replay("orders")
    for source in ("orders", "sampled"):
        assert old.ingest(source, write_csv(tmp_path / "new.csv", orders(81, 20))).rows.landed == 20
    assert column(old, "SELECT count(*) FROM landing.orders") == [99]


def test_migrations_run_in_order_and_all_or_nothing(workspace, deliver, monkeypatch):
    add = "ALTER TABLE ledger.commits ADD COLUMN extra INTEGER"
    fill = "CREATE TABLE ledger.extras AS SELECT extra FROM ledger.commits"
    fail = "SELECT error('interrupted')"
    deliver(orders(1, 5))
    now = schema.FORMAT
    monkeypatch.setattr(schema, "FORMAT", now + 2)
    monkeypatch.setattr(migrations, "MIGRATIONS", {now: add, now + 1: fail})
    columns = query(workspace, COLUMNS)
    with pytest.raises(duckdb.Error, match="interrupted"):
        Workspace(workspace.path).sql("SELECT 1")
    assert query(workspace, COLUMNS) == columns
    monkeypatch.setattr(migrations, "MIGRATIONS", {now: add, now + 1: fill})
    assert len(Workspace(workspace.path).sql("FROM ledger.extras")) == 2
    assert column(workspace, "SELECT version FROM ledger.format") == [now + 2]


def test_a_newer_warehouse_is_refused_untouched(workspace, tmp_path):
    path = workspace.path / "warehouse.duckdb"
    with duckdb.connect(path) as client:
        client.execute("UPDATE ledger.format SET version = 99")
    content = path.read_bytes()
    with pytest.raises(DriftdeskError, match=r"format 99.*upgrade driftdesk"):
        Workspace(workspace.path).ingest("orders", write_csv(tmp_path / "a.csv", orders(1, 5)))
    assert path.read_bytes() == content
    assert not (workspace.path / "raw").exists()


def test_a_newer_contract_is_refused(workspace, deliver):
    write_contract(workspace, "format: 99\nnew_setting: true\n" + CONTRACT)
    with pytest.raises(ContractError, match="Upgrade driftdesk"):
        deliver(orders(1, 5))


def test_an_older_current_view_goes_by_period(tmp_path):
    old = unpacked("format-2-plain", tmp_path)
    with duckdb.connect(old.path / "warehouse.duckdb") as db:
        db.execute('CREATE VIEW "current".staff AS FROM landing.staff')
        db.execute("UPDATE ledger.batches SET name = '2099-01-01.csv' WHERE batch = 'b-000001'")
    shown = old.sql("SELECT DISTINCT _batch FROM current.staff")
    assert shown.to_pylist() == [{"_batch": "b-000001"}]


def test_a_password_that_format_2_stored_is_removed(tmp_path):
    old = unpacked("format-2-monitored", tmp_path)
    url = 'postgresql://app:7,"Secret@db/shop'
    with duckdb.connect(old.path / "warehouse.duckdb") as db:
        patch = "json_merge_patch({}, json_object('{}', $1::VARCHAR))".format
        db.execute(f"UPDATE ledger.monitors SET monitor = {patch('monitor', 'database')}", [url])
        db.execute(f"UPDATE ledger.incidents SET finding = {patch('finding', 'message')}", [url])
    assert old.log()[0].summary
    tables = column(old, "SELECT table_name FROM duckdb_tables() WHERE schema_name = 'ledger'")
    stored = str([query(old, f'SELECT t::VARCHAR FROM ledger."{name}" t') for name in tables])
    assert "postgresql://app@db/shop" in stored and "Secret" not in stored
