"""The cases that every database shares, on Postgres, and those of its own."""

import pytest
from monitored import *  # noqa: F403
from monitored import everything, kinds, refused, start
from monitored_catalog import *  # noqa: F403
from monitored_rewrites import *  # noqa: F403
from monitored_writes import *  # noqa: F403

from driftdesk import DriftdeskError
from driftdesk.engine.api import InternalWorkspace as Workspace
from driftdesk.engine.monitor import input as monitor_input
from driftdesk.engine.monitor import survey
from servers import PASSWORD
from support import write_contract


@pytest.fixture
def shop(postgres):
    postgres.env = {"PGPASSWORD": PASSWORD}
    return postgres


def test_types_arrive_right_and_a_repair_keeps_them(workspace, shop):
    write_contract(
        workspace,
        """source: prices
fields:
  price: {type: decimal, scale: 2, required: true}
  weight: {type: number}
  seen: {type: timestamp, timezone: Europe/Berlin}
  tags: {type: list}
  ok: {type: boolean}
  code: {type: string}
""",
        "prices",
    )
    shop.execute(
        """CREATE TABLE "Prices" (price numeric, weight numeric(6, 1), seen timestamp, tags text[],
            ok boolean, code char(4), extra json, day date);
        INSERT INTO "Prices" SELECT p, 1.5, '2025-03-04 12:00', '{a,"b c"}', true, 'x', '{"a":  1}',
            '2025-03-04' FROM unnest('{1, 1, 100.0, 12345678901234567890.25}'::numeric[]) p"""
    )
    [report] = workspace.monitor("prices", shop.url, table="Prices", batch_by="day", write=True)
    assert (report.rows.landed, report.violations) == (4, [])
    rows = 'SELECT price::text, seen::text FROM "Prices" ORDER BY price::numeric'
    before = shop.execute(rows)
    with pytest.raises(DriftdeskError, match="too few decimals"):
        workspace.repair(report.batch, "weight", scale=0.1)
    scaled = workspace.repair(report.batch, "price", scale=100)
    refused(shop, scaled.sql)  # With no key, 1 became 100, which must not become 10000.
    shifted = workspace.repair(report.batch, "seen", shift=-2)
    assert sorted(shop.execute(rows)) == [
        (price, "2025-03-04 10:00:00")
        for price in ("100.00", "100.00", "10000.00", "1234567890123456789025.00")
    ]
    workspace.undo(shifted.commit)
    workspace.undo(scaled.commit)
    assert sorted(shop.execute(rows)) == sorted(before)


def test_a_password_a_right_or_a_lock_gets_a_clear_error_and_no_password_is_kept(workspace, shop):
    import psycopg

    start(workspace, shop, loads=1)
    shop.execute("CREATE ROLE reader LOGIN PASSWORD 'h1dden'")
    reader = shop.url.replace(f"tester:{PASSWORD}", "reader:h1dden")
    for url, said in [(reader.replace("h1dden", "wr0ng"), "password"), (reader, "permission")]:
        with pytest.raises(DriftdeskError, match=said) as raised:
            workspace.monitor("orders", url)
        assert "h1dden" not in str(raised.value) and "wr0ng" not in str(raised.value)
    shop.execute("GRANT SELECT ON orders TO reader")
    workspace.monitor("orders", reader, write=True)
    with pytest.raises(DriftdeskError, match=r"Cannot write to .* permission denied"):
        workspace.repair("b-1", "amount", scale=2)
    with psycopg.connect(shop.url) as other, pytest.raises(DriftdeskError, match="holds a lock"):
        other.execute("LOCK orders")
        Workspace(workspace.path, wait=0.2).monitor("orders", reader, full=True)
    kept = b"".join(path.read_bytes() for path in workspace.path.rglob("*") if path.is_file())
    assert b"h1dden" not in kept and PASSWORD.encode() not in kept


def test_a_large_table_is_read_from_its_last_batch_on(workspace, shop, monkeypatch):
    monkeypatch.setattr(survey, "_SMALL_BYTES", 0)
    start(workspace, shop, loads=0)
    surveys, real = [], survey.survey
    monkeypatch.setattr(
        monitor_input, "survey", lambda *a, **k: surveys.append(real(*a, **k)) or surveys[-1]
    )

    def after(statement):
        shop.execute(f"{statement}; SELECT pg_stat_force_next_flush()")
        workspace.monitor("orders")
        return list(surveys[-1].found)

    row = "INSERT INTO orders VALUES ({0}, 5, 'EUR', 'n', 'load-0{1}')".format
    after(f"{row(1, 1)}; {row(2, 2)}")
    assert after(row(3, 3)) == ["load-02", "load-03"]
    assert after(row(4, 1)) == ["load-01", "load-02", "load-03"]
    after("UPDATE orders SET note = 'x' WHERE id = 1")
    assert "rewritten_rows" in kinds(workspace)


def test_a_table_that_cannot_be_read_is_named_and_the_others_are_drafted(shop, tmp_path):
    shop.execute(
        """CREATE ROLE drafter LOGIN PASSWORD 'pw'; CREATE SCHEMA closed;
        CREATE TABLE a AS SELECT 1 AS n; CREATE TABLE b AS SELECT 1 AS n;
        CREATE TABLE closed.c AS SELECT 1 AS n; CREATE TABLE d AS SELECT 1 AS n;
        CREATE TABLE d_rejects AS SELECT 1 AS n; GRANT SELECT ON b, d TO drafter"""
    )
    url = shop.url.replace(f"tester:{PASSWORD}", "drafter:pw")
    drafts = dict(
        Workspace.create(tmp_path / "drafts").draft_tables(
            url, None, overwrite=False, dry_run=False
        )
    )
    assert drafts.pop("b").monitor.table == "b"
    for source, named in {"a": "table a", "c": "schema closed", "d": "table d_rejects"}.items():
        assert named in str(drafts[source])


def test_sql_fails_whole_if_a_trigger_keeps_a_row_from_changing(workspace, shop):
    start(workspace, shop, loads=1, write=True)
    shop.execute(
        """CREATE FUNCTION skip() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
        CREATE TRIGGER t BEFORE UPDATE ON orders FOR EACH ROW WHEN (old.id = 1003)
            EXECUTE FUNCTION skip()"""
    )
    before = everything(shop)
    saved = workspace.repair("b-1", "amount", scale=2, dry_run=True).sql
    refused(shop, saved, "did not end up as listed")
    with pytest.raises(DriftdeskError, match="Look for a trigger"):
        workspace.repair("b-1", "amount", scale=2)
    assert everything(shop) == before


def test_a_reject_goes_with_the_day_that_its_database_gives_it(workspace, shop):
    shop.execute(f"ALTER DATABASE {shop.url.rpartition('/')[2]} SET TimeZone = 'America/New_York'")
    shop.execute(
        """CREATE TABLE t AS SELECT n, TIMESTAMPTZ '2025-03-01 12:00' + n * INTERVAL '1 day' AS seen
            FROM generate_series(0, 1) n;
        CREATE TABLE r AS SELECT 2 AS n, TIMESTAMPTZ '2025-03-01 23:00' AS seen, 'late' AS reason"""
    )
    write_contract(workspace, "source: t\nfields: {n: {type: integer}}", "t")
    found = workspace.monitor("t", shop.url, table="t", batch_by="seen::date", quarantine_table="r")
    assert [report.rows.quarantined for report in found] == [1, 0]
