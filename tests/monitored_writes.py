"""A write to a team's table is never a guess, in any database. A `shop` fixture says which."""

import json
from pathlib import Path

import pytest
from monitored import kinds, start

from support import run, write_contract


def reject(shop, *rows):
    for id, currency, why in rows:
        shop.execute(
            f"INSERT INTO rejects VALUES ({id}, '5', '{currency}', '', 'load-01', '{why}')"
        )


def rejected(shop):
    return [id for (id,) in shop.execute("SELECT id FROM rejects ORDER BY id")]


def test_a_fix_moves_its_own_rows_and_the_loaders_own_reason_must_be_chosen(workspace, shop):
    start(workspace, shop, loads=1)
    reject(
        shop,
        (1, "CAD", "unknown currency"),
        (2, "CAD", "validation failed"),
        (3, "CAD", "fraud"),
        (4, "CAD", "bad currency; on a sanctions list"),
        (5, "MXN", "MXN is not known"),
        (6, "EUR", "fraud"),
        (7, "EUR", "unknown currency"),
    )
    workspace.monitor("orders", quarantine_table="rejects", write=True)
    workspace.edit("orders", approve=("currency", "MXN"))
    done = workspace.edit("orders", approve=("currency", "CAD"), replay=True)
    assert rejected(shop) == [3, 4, 5, 6, 7]
    assert "the loader's own: 2 rows" in done.notes[0]
    waiting = [i.finding.values for i in workspace.incidents() if i.finding.kind == "new_value"]
    assert waiting == [["MXN"]]
    workspace.replay("orders")
    workspace.replay("orders", rule="rejected")
    assert (rejected(shop), kinds(workspace)) == ([3, 4, 6, 7], ["violation"])
    workspace.replay("orders", value="fraud")
    assert rejected(shop) == [4, 7]


def test_an_incident_waits_for_its_sql_until_the_rows_have_moved(workspace, shop):
    start(workspace, shop, loads=1)
    reject(shop, (1, "CAD", "unknown currency"))
    workspace.monitor("orders", quarantine_table="rejects")
    [opened] = workspace.incidents()
    workspace.approve("orders", "currency", "CAD")
    assert workspace.incidents() == [opened]
    for _ in range(2):  # Its fix still works once the contract has the value.
        done = workspace.fix(opened.incident)
        reject(shop, (2, "CAD", "fraud"))
        workspace.monitor("orders")
        waiting = workspace.incident(opened.incident)
        assert (waiting.state, waiting.finding.kind) == ("open", "new_value")
        assert workspace.path / waiting.waiting_for == Path(done.sql_file)
    shown = run("incident", opened.incident, workspace=workspace).stdout
    assert f"waiting for someone to run {waiting.waiting_for}" in shown
    shop.execute(done.sql)
    workspace.monitor("orders")
    over = workspace.incident(opened.incident)
    assert (over.state, over.waiting_for, rejected(shop)) == ("resolved", None, [2, 2])


def test_saved_sql_gives_the_same_result_in_any_session(workspace, shop):
    contract = (
        "source: t\nfields: {n: {type: integer}, note: {type: string}, at: {type: timestamp}}"
    )
    write_contract(workspace, contract, "t")
    shop.execute(
        r"""CREATE TABLE t (n INT, note TEXT, "at" TIMESTAMPTZ);
        INSERT INTO t SELECT 1, 'a\b''é$$"\', TIMESTAMPTZ '2025-03-01 00:00Z' + n * INTERVAL '1h'
        FROM generate_series(1, 60) s(n)"""
    )
    report = workspace.monitor("t", shop.url, table="t", batch_by='CAST("at" AS DATE)')[1]
    saved = workspace.repair(report.batch, "n", scale=10).sql
    if shop.url.startswith("postgres"):
        session = "TimeZone=Asia/Tokyo standard_conforming_strings=off search_path= DateStyle=SQL"
        options = " ".join(f"-c {setting}" for setting in session.split())
        import psycopg

        with psycopg.connect(shop.url, autocommit=True, options=options) as other:
            other.execute(saved)
            assert other.execute("SHOW TimeZone").fetchall() == [("Asia/Tokyo",)]
    else:
        script = f"SET TimeZone = 'Asia/Tokyo'; {saved} SELECT current_setting('TimeZone')"
        assert shop.execute(script) == [("Asia/Tokyo",)]
    assert shop.execute("SELECT sum(n) FROM t") == [(60 + 9 * 24,)]


SALES = """source: sales
key: [{key}]
fields:
  id: {{type: integer, required: true}}
  code: {{type: integer, required: true}}
  state: {{type: string, required: true, values: [paid]}}
  doubled: {{type: integer, required: true}}
  region: {{type: string, required: true}}
  loaded_at: {{type: timestamp, required: true}}
"""


@pytest.mark.parametrize("key", ["id", "code"])
def test_the_database_fills_its_own_columns(workspace, shop, key):
    identity, stored = "DEFAULT nextval('ids')", ""
    if shop.url.startswith("postgres"):
        identity, stored = "GENERATED ALWAYS AS IDENTITY", "STORED"
    shop.execute(
        f"""CREATE SEQUENCE ids; CREATE TABLE sales (id INT {identity}, code INT, state TEXT,
            doubled INT GENERATED ALWAYS AS (2 * code) {stored}, region TEXT NOT NULL DEFAULT 'eu',
            loaded_at TIMESTAMPTZ NOT NULL DEFAULT now());
        CREATE TABLE sales_rejects (id INT {identity}, payload JSON, reason TEXT,
            size INT GENERATED ALWAYS AS (length(reason)) {stored});
        INSERT INTO sales (code, state, loaded_at) VALUES (1, 'paid', '2025-03-01 12:00Z')"""
    )
    for record in [{"code": 2}, {"code": 3, "region": "us", "doubled": 1, "loaded_at": None}]:
        payload = json.dumps(record | {"state": "sent"})
        shop.execute(f"INSERT INTO sales_rejects (payload, reason) VALUES ('{payload}', 'state')")
    write_contract(workspace, SALES.format(key=key), "sales")
    workspace.monitor(
        "sales", shop.url, table="sales", quarantine_table="sales_rejects", write=True
    )
    [incident] = workspace.incidents()
    done = workspace.fix(incident.incident)
    landed = "SELECT code, doubled, region, loaded_at > '2026-01-01' FROM sales ORDER BY code"
    assert shop.execute(landed)[1:] == [(2, 4, "eu", True), (3, 6, "us", True)]
    assert kinds(workspace) == []
    workspace.undo(done.commit)
    assert shop.execute("SELECT count(*), (SELECT sum(size) FROM sales_rejects) FROM sales") == [
        (1, 10)
    ]
