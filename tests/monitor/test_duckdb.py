"""The cases that every database shares, on DuckDB, and those that need no second one."""

import os
import shutil
from datetime import UTC, datetime, timedelta

import duckdb
import pytest
from monitored import *  # noqa: F403
from monitored import TABLES, kinds, load, start
from monitored_catalog import *  # noqa: F403
from monitored_rewrites import *  # noqa: F403
from monitored_writes import *  # noqa: F403

from driftdesk import DriftdeskError, Workspace
from driftdesk.engine.monitor import input as monitor_input
from driftdesk.engine.monitor.survey import survey
from support import CONTRACT, run, write_contract


class Shop:
    def __init__(self, path):
        self.url, self.env = str(path), {}

    def execute(self, statements):
        with duckdb.connect() as db:
            db.execute(f"ATTACH '{self.url}' AS shop (ROW_GROUP_SIZE 2048); USE shop")
            return db.execute(statements).fetchall()


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path / "shop.duckdb")


def test_what_needs_a_copy_is_refused_with_the_next_step(workspace, shop, tmp_path):
    start(workspace, shop, loads=1)
    for attempt, said in [
        (lambda: workspace.sql("SELECT count(*) FROM landing.orders"), "Read them there"),
        (lambda: workspace.export("orders"), "Read them there"),
        (lambda: workspace.publish("orders", tmp_path / "copy"), "Read them there"),
        (lambda: workspace.rebuild("orders", tmp_path / "all.parquet"), "Read them there"),
        (lambda: workspace.ingest("orders", [{"id": 1}]), "under another source"),
        (lambda: workspace.retract("b-1", why="wrong"), "Delete its rows there"),
        (lambda: workspace.repair("b-1", "amount", scale=2, onward=True), "Mend the loader"),
        (lambda: workspace.repair("b-1", "amount", scale=0.001), "not of its field's type"),
        (lambda: workspace.undo(workspace.log()[0].commit), "only recorded"),
        (lambda: workspace.monitor("orders", batch_by="note"), "use a new source"),
    ]:
        with pytest.raises(DriftdeskError, match=said):
            attempt()
    assert workspace.prune(older_than="0s")[0].files == 0


def test_a_table_that_is_replaced_is_one_batch_at_a_time(workspace, shop):
    shop.execute(TABLES)
    load(shop, 1)
    workspace.monitor("orders", shop.url, table="orders", batch_by="", write=True)
    shop.execute("UPDATE orders SET currency = 'eur' WHERE id = 1000")
    assert [report.batch for report in workspace.monitor("orders", write=True)] == ["b-000002"]
    assert workspace.fix("b-2").landed_diff.fields == {"currency": 1}
    assert shop.execute("SELECT currency FROM orders WHERE id = 1000") == [("EUR",)]
    assert (kinds(workspace), workspace.status()[0].batches) == ([], 2)
    shop.execute("DELETE FROM orders")
    workspace.monitor("orders")
    assert kinds(workspace) == ["vanished_rows"]
    load(shop, 1, rows=19)
    workspace.monitor("orders")
    assert (kinds(workspace), workspace.status()[0].rows.landed) == ([], 19)


def test_only_the_row_groups_that_were_written_are_compared(workspace, shop, monkeypatch):
    shop.execute(TABLES)
    for number in (10, 20, 30):
        load(shop, number, rows=2048)
    workspace.monitor("orders", shop.url, table="orders")
    surveys = []
    monkeypatch.setattr(
        monitor_input, "survey", lambda *a, **k: surveys.append(survey(*a, **k)) or surveys[-1]
    )
    assert (workspace.monitor("orders"), surveys) == ([], [])
    load(shop, 40, rows=2048)
    workspace.monitor("orders")
    assert list(surveys[-1].found) == ["load-40"]
    shop.execute("UPDATE orders SET note = 'x' WHERE id = 30001")
    workspace.monitor("orders")
    assert (surveys[-1].complete, kinds(workspace)) == (False, ["rewritten_rows"])
    shop.execute("DELETE FROM orders WHERE id = 10001")
    workspace.monitor("orders")
    assert kinds(workspace) == ["rewritten_rows", "vanished_rows"]


def test_watch_reports_a_busy_file_and_raises_a_table_that_is_gone(workspace, shop):
    shop.execute(TABLES)
    settings = f'wait = 0.2\n[monitors.orders]\nfrom = "{shop.url}"\ntable = "orders"\n'
    (workspace.path / "driftdesk.toml").write_text(settings)
    workspace = Workspace(workspace.path)
    with duckdb.connect(shop.url):
        result = run("monitor", "orders", workspace=workspace)
    assert result.returncode == 75 and f"(PID {os.getpid()}) has" in result.stderr
    shop.execute("ALTER TABLE orders RENAME TO gone")
    [error] = workspace.watch(once=True)
    assert "no table 'orders'" in str(error) and workspace.status()[0].health == "broken"
    shop.execute("ALTER TABLE gone RENAME TO orders")
    load(shop, 1)
    assert [report.status for report in workspace.watch(once=True)] == ["observed"]
    assert workspace.status()[0].health == "ok"


def test_a_day_that_is_still_filling_is_not_short(workspace, shop):
    write_contract(workspace, CONTRACT + "drift: {rows: {min: 15}}\n")
    shop.execute(TABLES)
    load(shop, 1, rows=10)
    load(shop, 2, rows=10)
    today = datetime.now(UTC).date()
    for number, day in enumerate([today - timedelta(2), today + timedelta(1)], 1):
        shop.execute(f"UPDATE orders SET load_id = '{day}' WHERE load_id = 'load-0{number}'")
    over, open = workspace.monitor("orders", shop.url, table="orders", batch_by="load_id::date")
    assert ["volume" in [f.kind for f in each.findings] for each in (over, open)] == [True, False]


def test_sensitive_values_stay_out_of_their_reasons_and_the_sql(workspace, shop):
    write_contract(
        workspace, CONTRACT.replace("note: {type: string", "note: {type: string, sensitive: true")
    )
    shop.execute(TABLES)
    shop.execute("INSERT INTO rejects VALUES (1, '5', 'EUR', 'secret', 'load-01', 'saw secret')")
    reports = workspace.monitor("orders", shop.url, table="orders", quarantine_table="rejects")
    shown = [
        reports,
        workspace.quarantine("orders"),
        done := workspace.replay("orders", value="saw secret"),
    ]
    shown += [workspace.incidents(), workspace.repair("b-1", "amount", scale=2), workspace.log()]
    assert done and "secret" not in repr(shown)
    [saved] = workspace.path.glob("fixes/*.sql")
    assert "'secret'" in saved.read_text()


def test_rows_that_are_put_back_end_every_finding_of_their_change(workspace, shop):
    write_contract(workspace, CONTRACT + "rules:\n  small: {check: amount < 2000}\n")
    start(workspace, shop, loads=1, write=True)
    shop.execute("UPDATE orders SET amount = amount * 100")
    workspace.monitor("orders", write=True)
    assert kinds(workspace) == ["broken_rule", "unit_change"]
    (workspace.path / "driftdesk.toml").write_text('[publish]\n"*" = "published"\n')
    workspace = Workspace(workspace.path)
    workspace.repair("b-1", "amount", scale=0.01)
    assert kinds(workspace) == []


def test_deleting_a_bad_batch_is_reported_and_emptying_the_table_is_critical(workspace, shop):
    start(workspace, shop, loads=0)
    for number in (1, 2):
        load(shop, number, amount="-1")
    workspace.monitor("orders")
    shop.execute("DELETE FROM orders WHERE load_id = 'load-02'")
    assert [(r.batch, r.rows.landed) for r in workspace.monitor("orders")] == [("b-000003", 0)]
    assert "vanished_rows" not in kinds(workspace)
    shop.execute("DELETE FROM orders")
    workspace.monitor("orders")
    assert kinds(workspace) == ["vanished_rows"]


def test_a_table_that_can_no_longer_be_read_is_an_incident_but_a_typo_is_not(workspace, shop):
    start(workspace, shop, loads=1)
    shop.execute("ALTER TABLE orders RENAME TO gone")
    for table, open in [("typo", []), (None, ["unreadable_table"])]:
        with pytest.raises(DriftdeskError, match="no table"):
            workspace.monitor("orders", table=table)
        assert kinds(workspace) == open
    shop.execute("ALTER TABLE gone RENAME TO orders")
    workspace.monitor("orders", table='"main"."orders"')
    assert kinds(workspace) == []


def test_settings_keep_the_quarantine_table_and_take_back_leave_to_write(workspace, shop, tmp_path):
    def configured(url, write):
        settings = f'[monitors.orders]\nfrom = "{url}"\ntable = "orders"\nwrite = {write}\n'
        (workspace.path / "driftdesk.toml").write_text(settings)
        return Workspace(workspace.path)

    start(workspace, shop, loads=1, quarantine_table="rejects")
    shop.execute("INSERT INTO rejects VALUES (1, '5', 'EUR', '', 'load-01', 'late')")
    configured(shop.url, "true").monitor("orders")
    assert workspace.status()[0].rows.quarantined == 1
    assert configured(shop.url, "false").discard("orders", all=True, why="x").sql_file
    configured(shop.url, "false").monitor("orders", write=True)
    other = Shop(shutil.copy(shop.url, tmp_path / "other.duckdb"))
    assert configured(other.url, "false").discard("orders", all=True, why="x").sql_file
    assert [each.execute("SELECT id FROM rejects") for each in (shop, other)] == [[(1,)]] * 2


def test_a_dismissed_finding_does_not_excuse_the_loss_of_its_batch(workspace, shop):
    start(workspace, shop, loads=1)
    load(shop, 2, amount="CASE WHEN n < 2008 THEN -1 ELSE 500 END")
    workspace.monitor("orders")
    for each in workspace.incidents():
        workspace.dismiss(each.incident, why="they can stay")
    shop.execute("DELETE FROM orders WHERE load_id = 'load-02'")
    workspace.monitor("orders")
    assert kinds(workspace) == ["vanished_rows"]
