from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from table_reading import *  # noqa: F403

from driftdesk import DriftdeskError
from servers import PASSWORD, free_port
from support import assert_sound, column, query, run, write_contract


@pytest.fixture
def theirs(postgres):
    return postgres


def load(workspace, url, table="sales", **how):
    return list(workspace.load("sales", database=url, table=table, **how))


def test_every_type_keeps_its_value(workspace, postgres):
    postgres.execute(
        r"""CREATE TYPE mood AS ENUM ('glad'); CREATE SCHEMA "Shop";
        CREATE TABLE "Shop"."My sales" AS SELECT n::bigint AS id, 19.90::numeric(9, 2) AS price,
            12345678901234567890.123456789 AS exact, 0.1::float8 + 0.2 AS share, n > 1 AS paid,
            date '2025-03-01' AS day, timestamptz '2025-03-01 10:00:00.123456+02' AS at,
            (ARRAY[E'a,"b"\r\n€', '', NULL])[n] AS note, ARRAY[1, n] AS tags,
            '{"a": 1}'::jsonb AS extra, 'glad'::mood AS mood FROM generate_series(1, 3) n"""
    )
    table = ("sales", "--from", postgres.url, "--table", "shop.my sales")
    done = [run(command, *table, workspace=workspace) for command in ("infer", "ingest")]
    assert [(each.returncode, each.stderr) for each in done] == [(0, "")] * 2
    assert query(workspace, "SELECT COLUMNS('^[a-z]') FROM landing.sales WHERE id = 1") == [
        (
            *(1, Decimal("19.90"), Decimal("12345678901234567890.123456789"), 0.1 + 0.2, False),
            *(date(2025, 3, 1), datetime(2025, 3, 1, 8, 0, 0, 123456, UTC), 'a,"b"\r\n€'),
            *("[1,1]", '{"a": 1}', "glad"),
        )
    ]
    assert column(workspace, "SELECT note FROM landing.sales WHERE id > 1 ORDER BY id") == [
        "",
        None,
    ]
    stored = [path.read_bytes() for path in workspace.path.rglob("*") if path.is_file()]
    assert not any(PASSWORD.encode() in content for content in stored)


def test_only_the_days_that_changed_are_loaded_again(workspace, postgres):
    fields = "{day: {type: date}, price: {type: decimal, scale: 3}}"
    write_contract(workspace, f"source: sales\nhalt_above: 90%\nfields: {fields}", "sales")
    postgres.execute(
        """CREATE TABLE sales (day date, price numeric);
        INSERT INTO sales VALUES ('2025-03-01', 10), ('2025-03-02', 1.5)"""
    )
    assert [r.status for r in load(workspace, postgres.url, batch_by="day")] == ["landed"] * 2
    for price in ("1.125", "NaN"):  # Each changes the type that the whole column is read as.
        postgres.execute(f"INSERT INTO sales VALUES ('2025-03-02', '{price}')")
        reports = load(workspace, postgres.url, batch_by="day")
        assert [report.status for report in reports] == ["skipped", "landed"]
    assert (reports[1].rows.landed, reports[1].rows.quarantined) == (2, 1)
    assert_sound(workspace)


def test_a_cursor_takes_each_row_once(workspace, postgres):
    fields = "{at: {type: timestamp}, price: {type: decimal, scale: 3}}"
    write_contract(workspace, f"source: sales\nfields: {fields}", "sales")
    postgres.execute("CREATE TABLE sales (at timestamptz, price numeric)")
    taken = []
    for rows in ("('2025-03-01', 1), ('2025-03-02', 1)", "('2025-03-02', 1), (NULL, 1.25)", None):
        if rows:
            postgres.execute(f"INSERT INTO sales VALUES {rows}")
        taken.append([report.rows.landed for report in load(workspace, postgres.url, cursor="at")])
    assert taken == [[2], [2], []]


def test_a_row_that_commits_late_lands(workspace, postgres):
    import psycopg

    postgres.execute("CREATE TABLE sales (code char(6), at timestamptz DEFAULT now())")
    for cursor in ("at", "code"):
        write_contract(workspace, f"source: {cursor}\nfields: {{code: {{type: string}}}}", cursor)

    def take():
        ways = [{"source": name, "cursor": name} for name in ("at", "code")]
        runs = [workspace.load(database=postgres.url, table="sales", **way) for way in ways]
        return [sum(report.rows.landed for report in run) for run in runs]

    with psycopg.connect(postgres.url) as slow:
        slow.execute("INSERT INTO sales VALUES ('a')")
        postgres.execute("INSERT INTO sales VALUES ('b')")
        assert take() == [1, 1]
    assert (take(), take()) == ([1, 1], [0, 0])


def test_each_failure_is_named_without_the_password(workspace, postgres, postgres_server):
    postgres.execute(
        """CREATE VIEW sales AS SELECT n, n = 5000 AND pg_terminate_backend(pg_backend_pid()) AS cut
        FROM generate_series(1, 9999) n"""
    )
    url, port = postgres.url, str(postgres_server.port)
    for location, table, said in [
        (url, "sales", "Nothing is lost"),
        (url, "sale", "Did you mean 'sales'"),
        (url + "x", "sales", "does not exist"),
        (url.replace(PASSWORD, PASSWORD * 2), "sales", "password authentication failed"),
        (url.replace(PASSWORD, f"x@{PASSWORD}"), "sales", "percent-encoded"),
        (url.replace(PASSWORD, f"%{PASSWORD}"), "sales", "percent-encoded"),
        (url.replace(port, str(free_port())), "sales", "Connection refused"),
    ]:
        with pytest.raises(DriftdeskError, match=said) as raised:
            load(workspace, location, table, cursor="n")
        assert PASSWORD not in str(raised.value)
    assert workspace.log() == []
