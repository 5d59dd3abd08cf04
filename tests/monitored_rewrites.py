"""What a table's second look finds with no history, in any database. `shop` says which."""

from random import Random

import pytest
from monitored import kinds

from driftdesk import DriftdeskError
from support import write_contract

CONTRACT = """source: t
key: [id]
fields:
  id: {type: integer}
  day: {type: date}
  shop: {type: string}
  amount: {type: number}
"""


def add_day(shop, day, rows=60, scale=1):
    random = Random(day)
    values = ", ".join(
        f"""({1000 * day + n}, '2025-03-{day:02}', '{random.choice("abc")}',
        {random.randint(1000, 8000) * scale})"""
        for n in range(rows)
    )
    shop.execute(f"INSERT INTO t VALUES {values}")


def begin(workspace, shop, days=3, contract=CONTRACT, by="day", **options):
    write_contract(workspace, contract, "t")
    shop.execute("CREATE TABLE t (id INT, day DATE, shop TEXT, amount DOUBLE PRECISION)")
    for day in range(1, days + 1):
        add_day(shop, day)
    workspace.monitor("t", shop.url, table="t", batch_by=by, **options)


def amounts(shop):
    return pytest.approx(dict(shop.execute("SELECT id, amount FROM t")), rel=1e-9)


def incident(workspace, kind):
    [found] = [found for found in workspace.incidents() if found.finding.kind == kind]
    return found


@pytest.mark.parametrize(
    ("change", "by"),
    [("amount / 100", "day"), ("amount * 1000 WHERE shop = 'b'", "day"), ("amount / 100", "")],
)
def test_the_fix_for_a_full_refresh_brings_back_every_value(workspace, shop, change, by):
    """The oracle is the table as it was. The same refresh can come again, and a fix be undone."""
    begin(workspace, shop, by=by, write=True)
    right = amounts(shop)
    for _ in range(2):
        shop.execute(f"UPDATE t SET amount = {change}")
        workspace.monitor("t", write=True)
        done = workspace.fix(incident(workspace, "unit_change").incident)
        assert (right, kinds(workspace), done.notes) == (amounts(shop).expected, [], [])
    workspace.undo(done.commit)
    assert len(incident(workspace, "unit_change").batches) == (3 if by else 1)


def test_a_refresh_waits_for_its_sql_with_the_days_that_follow_it(workspace, shop):
    begin(workspace, shop)
    shop.execute("UPDATE t SET amount = amount / 100")
    workspace.monitor("t")
    add_day(shop, 4, scale=0.01)
    workspace.monitor("t")
    saved = workspace.fix(incident(workspace, "unit_change").incident).sql
    waiting = incident(workspace, "unit_change")
    assert (len(waiting.batches), bool(waiting.waiting_for)) == (4, True)
    shop.execute(saved)
    workspace.monitor("t")
    assert (kinds(workspace), shop.execute("SELECT min(amount) > 999 FROM t")) == ([], [(True,)])


def test_a_repair_says_what_it_cannot_bring_back_and_is_not_made_blind(workspace, shop):
    begin(workspace, shop, days=1, write=True)
    shop.execute("CREATE TABLE kept AS SELECT * FROM t; UPDATE t SET amount = round(amount / 100)")
    workspace.monitor("t", write=True)
    found = incident(workspace, "unit_change")
    assert "Load the rows again" in found.finding.action
    assert "Load the rows again" in workspace.fix(found.incident, dry_run=True).notes[0]
    shop.execute("DELETE FROM t; INSERT INTO t SELECT * FROM kept")
    with pytest.raises(DriftdeskError, match=r"have changed .* since they were read"):
        workspace.fix(found.incident)
    workspace.monitor("t")
    assert kinds(workspace) == []


def test_a_table_that_is_ingested_is_held_whole_after_a_refresh_in_other_units(workspace, shop):
    write_contract(workspace, CONTRACT, "t")
    shop.execute("CREATE TABLE t (id INT, day DATE, shop TEXT, amount DOUBLE PRECISION)")
    for day in (1, 2):
        add_day(shop, day)
    right = amounts(shop)
    for change in ("amount", "amount / 100"):
        shop.execute(f"UPDATE t SET amount = {change}")
        list(workspace.load("t", database=shop.url, table="t", batch_by="day"))
    [found] = workspace.incidents()
    assert len(found.held) == 2
    workspace.fix(found.incident)
    landed = workspace.sql("SELECT id, amount FROM landing.t").to_pydict()
    assert (dict(zip(*landed.values(), strict=True)), kinds(workspace)) == (right, [])


def test_keys_that_vanish_in_bulk_are_missed_until_they_are_back(workspace, shop):
    begin(workspace, shop, by="")
    shop.execute("CREATE TABLE kept AS SELECT * FROM t WHERE id < 2020")
    for change, lost in [
        ("DELETE FROM t WHERE id < 2020", [80]),
        ("DELETE FROM t WHERE id = 3000", [80]),
        ("INSERT INTO t SELECT * FROM kept", []),
        ("DELETE FROM t WHERE id > 3050", []),
        ("UPDATE t SET id = id + 5000 WHERE id < 2000", []),
    ]:
        shop.execute(change)
        workspace.monitor("t")
        found = [i.finding.rows for i in workspace.incidents() if i.finding.kind == "vanished_rows"]
        assert found == lost, change


@pytest.mark.parametrize(("key", "new_id"), [("", "id"), ("key: [id]", "id + 500")])
def test_a_day_that_is_loaded_twice_is_found_and_one_that_grows_is_not(
    workspace, shop, key, new_id
):
    begin(workspace, shop, days=2, contract=CONTRACT.replace("key: [id]", key))
    shop.execute(
        f"""INSERT INTO t SELECT {new_id}, day, shop, amount FROM t WHERE day = '2025-03-01';
        INSERT INTO t SELECT id + 500, day, shop, amount + 1 FROM t WHERE day = '2025-03-02'"""
    )
    workspace.monitor("t")
    workspace.replay("t", "b-1")
    found = incident(workspace, "duplicates")
    assert (found.severity, found.batches, found.finding.rows) == ("critical", ["b-000001"], 60)
    shop.execute(
        """CREATE TABLE once AS SELECT DISTINCT * FROM t WHERE id % 1000 < 500 OR id > 2000;
        DELETE FROM t; INSERT INTO t SELECT * FROM once"""
    )
    workspace.monitor("t")
    assert kinds(workspace) == []


def test_a_doubled_day_of_an_ingested_table_is_held(workspace, shop):
    write_contract(workspace, CONTRACT.replace("key: [id]", ""), "t")
    shop.execute("CREATE TABLE t (id INT, day DATE, shop TEXT, amount DOUBLE PRECISION)")
    for _ in range(2):
        add_day(shop, 1)
        [report] = workspace.load("t", database=shop.url, table="t", batch_by="day")
    assert (report.status, kinds(workspace)) == ("held", ["duplicates"])


def test_scaling_a_new_day_says_so_if_its_cents_were_rounded_away(workspace, shop):
    begin(workspace, shop, days=2)
    for day in (3, 4):
        add_day(shop, day, scale=0.01)
    shop.execute("UPDATE t SET amount = round(amount) WHERE day = '2025-03-03'")
    workspace.monitor("t")
    previews = [workspace.repair(b, "amount", scale=100, dry_run=True) for b in ("b-3", "b-4")]
    assert ["Load the rows again" in preview.notes[0] for preview in previews] == [True, False]


def test_a_refresh_is_one_incident_and_later_changes_count_from_its_dismissal(workspace, shop):
    begin(workspace, shop, days=1)
    shop.execute("UPDATE t SET amount = amount / 100")
    workspace.monitor("t")
    [found] = workspace.incidents()
    workspace.dismiss(found.incident, why="dollars from now on")
    shop.execute("UPDATE t SET amount = amount + 1 WHERE id < 1003")
    workspace.monitor("t")
    assert [(i.finding.kind, i.finding.rows) for i in workspace.incidents()] == [
        ("rewritten_rows", 3)
    ]


def test_a_new_column_with_a_default_rewrites_no_row_and_a_merge_beside_it_loses_none(
    workspace, shop
):
    begin(workspace, shop, days=1)
    add_day(shop, 2)
    shop.execute("UPDATE t SET day = '2025-03-02' WHERE id < 1005")
    shop.execute("ALTER TABLE t ADD version INT DEFAULT 1")
    workspace.monitor("t")
    assert kinds(workspace) == []


@pytest.mark.parametrize(
    ("setting", "keeps_versions", "moved"),
    [
        ("on_repeat: latest", False, 0),
        ("on_repeat: latest", True, 1),
        ("key_scope: batch", False, 0),
    ],
)
def test_a_replay_repeats_a_key_only_in_a_table_of_versions(
    workspace, shop, setting, keeps_versions, moved
):
    shop.execute(
        """CREATE TABLE r AS SELECT 1001 AS id, DATE '2025-03-01' AS day, 'a' AS shop,
        2000 AS amount, 'late' AS reason"""
    )
    begin(workspace, shop, days=1, contract=CONTRACT + setting, quarantine_table="r", write=True)
    if keeps_versions:
        shop.execute("INSERT INTO t VALUES (1002, '2025-03-01', 'a', 3000)")
        workspace.monitor("t", write=True)
    workspace.replay("t", value="late")
    assert shop.execute("SELECT count(*) FROM t WHERE id = 1001") == [(1 + moved,)]


def test_a_replay_keeps_every_digit_of_a_number(workspace, shop):
    write_contract(workspace, "source: t\nfields: {amount: {type: number}}", "t")
    shop.execute(
        """CREATE TABLE t (amount NUMERIC(30, 3)); CREATE TABLE r (amount TEXT, reason TEXT);
        INSERT INTO t VALUES (1); INSERT INTO r VALUES ('12345678901234567.891', 'late')"""
    )
    workspace.monitor("t", shop.url, table="t", quarantine_table="r", write=True)
    workspace.replay("t", value="late")
    assert shop.execute("SELECT CAST(max(amount) AS TEXT) FROM t") == [("12345678901234567.891",)]
