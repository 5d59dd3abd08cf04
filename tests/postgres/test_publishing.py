import subprocess
import time

import psycopg
import pytest

from driftdesk import DriftdeskError, Workspace
from servers import PASSWORD
from support import COMMAND, CONTRACT, changes_of_every_kind, orders, query, run, write_contract

ROWS = "SELECT * FROM landing.orders ORDER BY _batch, _row"


def follow(workspace, url):
    (workspace.path / "driftdesk.toml").write_text(f'[publish]\norders = "{url}"')
    Workspace.__init__(workspace, workspace.path)


def test_the_table_follows_every_change_under_a_view(workspace, postgres, deliver):
    follow(workspace, postgres.url)
    for step in changes_of_every_kind(workspace, deliver):
        assert postgres.execute(ROWS) == query(workspace, ROWS), step
        postgres.execute("CREATE OR REPLACE VIEW theirs AS SELECT id FROM landing.orders")


def test_a_snapshot_has_a_view_of_the_latest(workspace, postgres, deliver):
    follow(workspace, postgres.url)
    for rows, kind in ((10, "integer"), (9, "number")):
        text = CONTRACT.replace("amount: {type: integer", f"amount: {{type: {kind}")
        write_contract(workspace, text + "snapshot: true\n")
        deliver(orders(1, rows))
        assert postgres.execute("SELECT count(*) FROM landing.orders_current") == [(rows,)]


def test_every_type_arrives(workspace, postgres):
    kinds = "string number boolean timestamp list json".split()
    fields = ", ".join(f"{kind} %: {{type: {kind}}}" for kind in kinds)
    write_contract(workspace, f"source: orders\nfields: {{{fields}}}")
    values = ["a\0", 0.1 + 0.2, True, "2025-03-01T10:00:00.123456Z", [1, ""], {"a": "\0"}]
    row = {f"{kind} %": value for kind, value in zip(kinds, values, strict=True)}
    workspace.ingest("orders", [row, {"string %": ""}])
    workspace.publish("orders", f"{postgres.url}?schema=public&sslmode=disable")
    full, empty = (each[:6] for each in postgres.execute("SELECT * FROM orders ORDER BY _row"))
    assert full == ("a\ufffd", *values[1:3], query(workspace, ROWS)[0][3], *values[4:])
    assert empty == ("", *[None] * 5)


def test_a_kill_between_the_rows_and_the_mark_doubles_nothing(workspace, postgres, deliver):
    deliver(orders(1, 10))
    workspace.publish("orders", postgres.url)
    deliver(orders(1, 15), replaces="1")
    with psycopg.connect(postgres.url) as holder:
        holder.execute("SELECT FROM landing._driftdesk_published FOR UPDATE")
        command = [*COMMAND, "publish", "orders", "--to", postgres.url, "-w", workspace.path]
        with subprocess.Popen(command) as publisher:
            while not postgres.execute("SELECT 1 FROM pg_locks WHERE NOT granted"):
                assert publisher.poll() is None
                time.sleep(0.02)
            publisher.kill()
        assert len(postgres.execute(ROWS)) == 10
    assert [workspace.publish("orders", postgres.url)[0].rows for _ in "ab"] == [15, 0]
    assert postgres.execute(ROWS) == query(workspace, ROWS)


def test_a_server_that_is_down_fails_no_load(workspace, postgres, postgres_server, deliver):
    follow(workspace, postgres.url)
    deliver(orders(1, 10))
    postgres_server.stop()
    try:
        assert deliver(orders(11, 10)).status == "landed"
        shown = run("status", workspace=workspace)
    finally:
        postgres_server.start()
    assert "1 commit behind" in shown.stdout
    assert "Connection refused" in shown.stdout
    stored = [
        path for path in workspace.path.rglob("*") if path.is_file() and path.suffix != ".toml"
    ]
    assert not any(PASSWORD.encode() in path.read_bytes() for path in stored)
    assert PASSWORD not in shown.stdout + shown.stderr
    deliver(orders(21, 10))
    assert (len(postgres.execute(ROWS)), workspace.status()[0].incidents) == (30, [])


def test_a_table_of_someone_elses_is_left_alone(workspace, postgres, deliver):
    deliver(orders(1, 10))
    postgres.execute("CREATE SCHEMA landing; CREATE TABLE landing.orders AS SELECT 1")
    with pytest.raises(DriftdeskError, match="not the last to write it"):
        workspace.publish("orders", postgres.url, whole=True)


@pytest.mark.parametrize(
    "harm",
    [
        "TRUNCATE landing.orders",
        "DROP TABLE landing.orders",
        "DROP SCHEMA landing CASCADE",
        "DELETE FROM landing.orders WHERE id <= 10",
    ],
)
def test_status_writes_again_what_was_removed(workspace, postgres, deliver, harm):
    follow(workspace, postgres.url)
    deliver(orders(1, 10))
    postgres.execute(harm)
    assert "has lost" in workspace.verify()[0].problems[0]
    deliver(orders(11, 10))
    assert workspace.status()[0].health == "ok"
    assert postgres.execute(ROWS) == query(workspace, ROWS)


def test_verify_and_publish_notice_a_single_row(workspace, postgres, deliver):
    follow(workspace, postgres.url)
    deliver(orders(1, 10))
    deliver(orders(11, 5))
    postgres.execute("DELETE FROM landing.orders WHERE id = 12")
    assert "has lost rows of b-000002" in workspace.verify()[0].problems[0]
    assert workspace.publish("orders")[0].rows == 5
    assert postgres.execute(ROWS) == query(workspace, ROWS)
