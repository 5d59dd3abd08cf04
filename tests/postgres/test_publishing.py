import json
import subprocess
import time
from random import Random

import psycopg
import pytest

from driftdesk import DriftdeskError, Workspace
from servers import PASSWORD
from support import (
    COMMAND,
    CONTRACT,
    changes_of_every_kind,
    orders,
    query,
    run,
    write_contract,
    write_csv,
)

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
    lists = [[1, ""], {"a": "\ufffd"}]
    assert full == ("a\ufffd", *values[1:3], query(workspace, ROWS)[0][3], *lists)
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


def widen(workspace, more=""):
    write_contract(
        workspace, CONTRACT.replace("amount: {type: integer", "amount: {type: number") + more
    )


VIEWS = """SELECT relname, relowner::regrole::text, reloptions,
    coalesce(relacl, acldefault('r', relowner))::text,
    obj_description(oid), col_description(oid, 1),
    (SELECT array_agg(attacl::text ORDER BY attnum) FROM pg_attribute WHERE attrelid = c.oid)
    FROM pg_class c WHERE relkind = 'v' AND relname ~ '^(big|total)$' ORDER BY 1"""


@pytest.mark.parametrize("snapshot", [False, True])
def test_views_outlive_a_change_of_type_and_no_reader_sees_no_rows(
    workspace, postgres, deliver, snapshot
):
    more, role = ("snapshot: true\n", "analyst_a") if snapshot else ("", "analyst_b")
    write_contract(workspace, CONTRACT + more)
    deliver(orders(1, 10))
    workspace.publish("orders", postgres.url)
    postgres.execute(
        f"""CREATE ROLE {role};
        CREATE VIEW big WITH (security_barrier) AS SELECT id, amount
            FROM landing.orders{"_current" if snapshot else ""} WHERE amount % 1 IS NULL OR true;
        CREATE VIEW total AS SELECT count(*) AS n, sum(amount) FROM big JOIN landing.orders
            USING (id, amount);
        GRANT SELECT ON big TO {role} WITH GRANT OPTION; GRANT SELECT (n) ON total TO PUBLIC;
        COMMENT ON VIEW big IS '100% it''s'; COMMENT ON COLUMN big.id IS 'the key';
        ALTER VIEW big OWNER TO {role}; GRANT SELECT ON ALL TABLES IN SCHEMA landing TO {role};
        ALTER DEFAULT PRIVILEGES GRANT INSERT ON TABLES TO PUBLIC"""
    )
    widen(workspace, more)
    deliver(orders(1 if snapshot else 11, 11))
    # Postgres has no % for floating-point numbers.
    with pytest.raises(DriftdeskError, match=r"The view big .* Drop the view"):
        workspace.publish("orders", postgres.url)
    postgres.execute(
        f"""CREATE OR REPLACE VIEW big WITH (security_barrier) AS SELECT id, amount
        FROM landing.orders{"_current" if snapshot else ""} WHERE amount >= 0"""
    )
    before = postgres.execute(VIEWS)
    with psycopg.connect(postgres.url) as reader:
        reader.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        workspace.publish("orders", postgres.url)
        assert reader.execute("SELECT count(amount) FROM landing.orders").fetchall() == [(21,)]
        assert reader.execute("SELECT n FROM total").fetchone()[0] >= 10
    assert postgres.execute(ROWS) == query(workspace, ROWS)
    assert postgres.execute(VIEWS) == before


def test_any_field_name_and_any_json_can_be_read(workspace, postgres, tmp_path):
    names = ["xmin", "xmin_", "ctid", "é" * 40 + "a", "é" * 40 + "b", 'a "b" %s']
    fields = ", ".join(f"{json.dumps(name)}: {{type: integer}}" for name in names)
    write_contract(workspace, f"source: orders\nfields: {{{fields}, doc: {{type: json}}}}")
    random = Random(0)
    texts = ["".join(random.choices(["\\", "\0", "u0000", '"', "NaN"], k=5)) for _ in range(200)]
    numbers = dict(zip(names, range(len(names)), strict=True))
    workspace.ingest("orders", [numbers | {"doc": {"a": text, text: 1}} for text in texts])
    workspace.publish("orders", postgres.url)
    found = postgres.execute("SELECT doc ->> 'a', * FROM landing.orders ORDER BY _row")
    assert [row[:7] for row in found] == [
        (text.replace("\0", "\ufffd"), *numbers.values()) for text in texts
    ]

    # DuckDB takes some of these for JSON, and Postgres none.
    odd = ['{"a": NaN}', '{"a": [1, ], "b": ",]",}', '{"a": "\\ud800"}', "[-Infinity]", "[1,]"]
    contract = "source: odd\nhalt_above: 100%\nfields: {doc: {type: json}, items: {type: list}}"
    write_contract(workspace, contract, "odd")
    lines = tmp_path / "odd.jsonl"
    lines.write_text("".join(f'{{"doc": {text}, "items": [{text}]}}\n' for text in ["1", *odd]))
    workspace.ingest("odd", lines)
    rows = [{"doc": text, "items": f"[{text}]"} for text in ["2", *odd]]
    workspace.ingest("odd", write_csv(tmp_path / "odd.csv", rows))
    workspace.publish("odd", postgres.url)
    found = postgres.execute("SELECT items::jsonb, doc::jsonb FROM landing.odd")
    assert len(found) == query(workspace, "SELECT count(*) FROM landing.odd")[0][0]
    assert [{"a": [1], "b": ",]"}] in [items for items, _ in found]
