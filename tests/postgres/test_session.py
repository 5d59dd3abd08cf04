"""A table is read as its owner sees it."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import psycopg
import pytest

from driftdesk import DriftdeskError, WorkspaceBusy
from driftdesk.engine.api import InternalWorkspace as Workspace
from driftdesk.engine.inputs import databases, periods
from driftdesk.engine.system import sql
from servers import PASSWORD
from support import column, write_contract

ROWS = "SELECT n AS id, timestamptz '2025-03-02 01:00Z' AS at FROM generate_series(1, 20) n"
RELOADS = {
    "truncate": f"TRUNCATE t; INSERT INTO t {ROWS}",
    "drop": f"CREATE TABLE new AS {ROWS}; DROP TABLE t; ALTER TABLE new RENAME TO t",
    "swap": f"CREATE TABLE new AS {ROWS}; ALTER TABLE t RENAME TO old; ALTER TABLE new RENAME TO t",
}


@pytest.fixture(params=["ingest", "monitor"])
def read(request, workspace, postgres):
    """Reads the table `t` in one of the two ways, and returns the reports."""
    write_contract(
        workspace, "source: s\nfields: {id: {type: integer}, at: {type: timestamp}}", "s"
    )
    postgres.execute(f"CREATE TABLE t AS {ROWS}")

    def read(url=postgres.url, table="t", batch_by="at::date", wait=None):
        own = Workspace(workspace.path, wait=wait)
        if request.param == "monitor":
            return own.monitor("s", url, table=table, batch_by=batch_by)
        return list(own.load("s", database=url, table=table, batch_by=batch_by))

    return read


def until_blocked(postgres):
    deadline = time.monotonic() + 60
    while not postgres.execute("SELECT 1 FROM pg_locks WHERE NOT granted"):
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("reload", RELOADS)
def test_a_reload_is_waited_for_and_never_looks_empty(read, postgres, reload):
    with ThreadPoolExecutor(1) as pool, psycopg.connect(postgres.url) as loader:
        loader.execute(RELOADS[reload])
        reading = pool.submit(read)
        until_blocked(postgres)
        loader.commit()
        assert [report.rows.landed for report in reading.result()] == [20]


def test_waiting_for_one_table_holds_no_other(postgres):
    postgres.execute("CREATE TABLE a (n int); CREATE TABLE b (n int)")

    def count():
        with sql.scratch() as db, databases.opened(postgres.url, db, 30, ["a", "b"]) as database:
            return database.rows("SELECT count(*) FROM a, b")

    with ThreadPoolExecutor(1) as pool, psycopg.connect(postgres.url) as loader:
        loader.execute("TRUNCATE b; INSERT INTO b VALUES (1)")
        reading = pool.submit(count)
        until_blocked(postgres)
        loader.execute("LOCK a NOWAIT; INSERT INTO a VALUES (1)")
        loader.commit()
        assert reading.result() == [(1,)]


def test_a_lock_that_lasts_is_no_incident(read, workspace, postgres):
    read()
    with psycopg.connect(postgres.url) as loader, pytest.raises(WorkspaceBusy, match="a lock"):
        loader.execute("LOCK t")
        read(wait=0.1)
    assert workspace.incidents() == []


def test_the_batch_expression_means_what_it_does_in_psql(read, workspace, postgres):
    name = postgres.url.rpartition("/")[2]
    postgres.execute(f"ALTER DATABASE {name} SET TimeZone = 'America/New_York'")
    for wrong in ["max(id)", "id), (id", "nothing", "id) AS TEXT); COMMIT; DROP TABLE t; --"]:
        with pytest.raises(DriftdeskError, match=r"--batch-by: .* Give one expression"):
            read(batch_by=wrong)
    by = "to_char(at, 'YYYY-MM-DD')"
    assert [report.file for report in read(batch_by=by)] == ["t 2025-03-01"]
    postgres.execute(f"ALTER DATABASE {name} SET TimeZone = 'Asia/Tokyo'; UPDATE t SET id = id")
    read(batch_by=by)
    assert column(workspace, "SELECT sum(landed) FROM ledger.batches") == [20]
    assert workspace.incidents() == []


def test_a_day_ends_at_the_databases_midnight():
    for value in ["2025-03-01", "2025-03-01 00:00:00-05"]:
        end = periods.end_of(value, "date_trunc('day', at)", "America/New_York")
        assert end == datetime(2025, 3, 2, 5, tzinfo=UTC)


def test_a_policy_that_can_hide_rows_is_an_error(read, postgres):
    role = f"of_{postgres.url.rpartition('/')[2]}"
    url = postgres.url.replace("tester", role)
    postgres.execute(
        f"""CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'; GRANT SELECT ON t TO {role};
        ALTER TABLE t ENABLE ROW LEVEL SECURITY"""
    )
    for policies in [
        "SELECT",
        "CREATE POLICY few ON t USING (id < 5)",
        "CREATE POLICY yes ON t USING (true); CREATE POLICY no ON t AS RESTRICTIVE USING (id < 5)",
    ]:
        postgres.execute(policies)
        with pytest.raises(DriftdeskError, match=r"row-level security.*BYPASSRLS"):
            read(url)
    postgres.execute("DROP POLICY no ON t")
    assert [report.rows.landed for report in read(url)] == [20]


def test_a_time_that_no_calendar_has_is_quarantined_with_its_text(workspace, postgres):
    fields = "{day: {type: date}, at: {type: timestamp}, local: {type: timestamp, timezone: UTC}}"
    write_contract(workspace, f"source: s\nhalt_above: 90%\nfields: {fields}", "s")
    postgres.execute(
        """CREATE TABLE t AS SELECT v::date AS day, v::timestamptz AS at, v::timestamp AS local
        FROM unnest(ARRAY['infinity', '-infinity', '0044-03-15 BC', '1800-03-01 12:00']) v"""
    )
    [report] = workspace.load("s", database=postgres.url, table="t")
    assert (report.rows.landed, report.rows.quarantined) == (1, 3)
    [(instant,)] = postgres.execute("SELECT at FROM t WHERE day = '1800-03-01'")
    assert column(workspace, 'SELECT "at" FROM landing.s') == [instant]
    for name in ("day", "at", "local"):
        texts = column(workspace, f"SELECT payload ->> '{name}' FROM quarantine.s ORDER BY _row")
        assert texts[:2] == ["infinity", "-infinity"] and "(BC)" in texts[2]
