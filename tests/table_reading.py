"""Reading a table, on every database. `theirs` has a `url`, and can `execute`."""

import random
from collections import Counter

import pytest

from driftdesk import DriftdeskError
from driftdesk.engine.inputs import ranges
from driftdesk.engine.inputs.user_table import UserTable
from support import assert_sound, column, query, write_contract

FIELDS = """source: s
drift: {mute: [volume, distribution, null_rate, new_value, vanished_value, unit_change, constant]}
fields: {id: {type: integer}, day: {type: integer}, changed: {type: integer}, v: {type: string}}
"""
KEY, LATEST = "key: [id]\n", "key: [id]\non_repeat: latest\n"
CURSOR, BY_DAY = {"cursor": "changed"}, {"batch_by": "day"}
WAYS = {
    "cursor": (LATEST, CURSOR),
    "cursor, no key": ("", CURSOR),
    "by day": (KEY, BY_DAY),
    "by day, no key": ("", BY_DAY),
    "whole": (KEY, {}),
}


@pytest.fixture(autouse=True)
def small_ranges(monkeypatch):
    monkeypatch.setattr(ranges, "_FEWEST_ROWS", 4)


def begin(workspace, theirs, settings, how, rows=12):
    """Load a table, and return a function that changes it and loads it again."""
    write_contract(workspace, FIELDS + settings, "s")

    def after(statements):
        theirs.execute(statements)
        reports = workspace.load("s", database=theirs.url, table="t", **how)
        return [report.status for report in reports if report.status != "skipped"]

    after(
        f"""CREATE TABLE t AS SELECT n AS id, n % 3 AS day, n AS changed, 'v' || n AS v
        FROM generate_series(1, {rows}) s(n)"""
    )
    return after


def landed(workspace):
    return Counter(query(workspace, "SELECT id, day, changed, v FROM landing.s"))


def asked(workspace):
    return [incident.finding.kind for incident in workspace.incidents()]


@pytest.mark.parametrize("on_delete", ["keep", "mirror"])
@pytest.mark.parametrize("way", WAYS)
def test_landing_has_each_committed_row_once(workspace, theirs, way, on_delete):
    settings, how = WAYS[way]
    after = begin(workspace, theirs, f"{settings}on_delete: {on_delete}\n", how)
    chance, rows = random.Random(way + on_delete), {row[0]: row for row in landed(workspace)}
    latest, ever = dict(rows), set(rows.values())
    for step in (100, 110, 120):
        ids = chance.sample(sorted(rows), 5)
        for id in ids[: chance.randrange(4)]:
            del rows[id]
        # One is updated, with a cursor that is late or stays as it was, and one only moves.
        id, day, changed, _ = rows[ids[3]]
        rows[id] = (id, day, chance.choice([changed, -step, step]), f"u{step}")
        rows[ids[4]] = (ids[4], chance.choice([None, 0, 1]), *rows[ids[4]][2:])
        for id in range(step, step + 2):
            rows[id] = (id, chance.randrange(2), chance.choice([None, 1, 7, step]), f"v{id}")
        if gone := sorted(latest.keys() - rows.keys()):
            rows[gone[0]] = latest[gone[0]]
        values = ", ".join(map(str, rows.values())).replace("None", "NULL")
        after(f"DELETE FROM t; INSERT INTO t VALUES {values}")
        latest, ever = latest | rows, ever | {*rows.values()}
        kept = ever if way == "cursor, no key" else latest.values()
        assert landed(workspace) == Counter(rows.values() if on_delete == "mirror" else kept), step
    before = landed(workspace)
    assert after("UPDATE t SET v = v") == []
    workspace.replay("s", whole=True)
    assert (landed(workspace), asked(workspace)) == (before, [])
    assert_sound(workspace)


@pytest.mark.parametrize("way", ["cursor", "by day", "by day, no key"])
def test_rows_that_left_stay_until_one_question_is_answered(workspace, theirs, way, caplog):
    after = begin(workspace, theirs, *WAYS[way])
    assert after("DELETE FROM t WHERE day = 0") == []
    assert "4 rows left it: see i-" in caplog.text
    assert after("DELETE FROM t WHERE id = 1; UPDATE t SET v = 'new' WHERE id = 4")
    if way.endswith("no key"):
        workspace.replay("s")
    [incident] = workspace.incidents()
    assert (incident.finding.kind, incident.finding.rows) == ("deleted_rows", 5)
    assert landed(workspace).total() == 12
    answer = workspace.edit("s", option=("on_delete", "mirror"), replay=True)
    assert (answer.landed_diff.left, landed(workspace).total(), asked(workspace)) == (5, 7, [])
    workspace.undo(answer.commit)
    assert (after("SELECT 1"), asked(workspace)) == ([], ["deleted_rows"])
    workspace.edit("s", option=("on_delete", "keep"))
    assert (after("DELETE FROM t"), landed(workspace).total(), asked(workspace)) == ([], 12, [])
    assert_sound(workspace)


@pytest.mark.parametrize(
    ("answer", "rows"), [("on_delete: keep", 13), ("on_delete: mirror", 12), (LATEST, 12)]
)
def test_a_row_that_may_be_an_update_waits_for_the_answer(workspace, theirs, answer, rows):
    after = begin(workspace, theirs, "", CURSOR)
    assert after("UPDATE t SET changed = 99 WHERE id = 1") == ["held"]
    assert asked(workspace) == ["deleted_rows"]
    write_contract(workspace, FIELDS + answer, "s")
    workspace.replay("s", whole=True)
    assert (after("SELECT 1"), landed(workspace).total(), asked(workspace)) == ([], rows, [])


def test_ids_that_start_again_are_noticed(workspace, theirs):
    after = begin(workspace, theirs, KEY, {"cursor": "id"})
    assert after("DELETE FROM t; INSERT INTO t VALUES (1, 5, 5, 'other')") == ["held"]
    assert "deleted_rows" in asked(workspace)


def test_a_daily_count_that_is_purged_has_not_moved(workspace, theirs):
    after = begin(workspace, theirs, "on_delete: keep", BY_DAY, rows=0)
    after("INSERT INTO t VALUES (1, 1, 0, 'a'), (1, 2, 0, 'a')")
    after("UPDATE t SET day = 3 WHERE day = 1")
    assert column(workspace, "SELECT day FROM landing.s ORDER BY 1") == [1, 2, 3]


@pytest.mark.parametrize("how", [CURSOR, BY_DAY, {}])
def test_an_empty_table_is_a_batch_of_no_rows(workspace, theirs, how):
    after = begin(workspace, theirs, "", how, rows=0)
    assert after("SELECT 1") == []
    assert column(workspace, "SELECT read FROM ledger.batches") == [0]


def test_a_snapshot_says_for_itself_which_rows_there_are(workspace, theirs):
    after = begin(workspace, theirs, "snapshot: true", {})
    assert after("DELETE FROM t WHERE id = 1") == ["landed"]
    assert (landed(workspace).total(), asked(workspace)) == (11, [])
    assert after("DELETE FROM t") == ["held"]


def test_a_monitored_table_may_start_empty_and_lose_rows(workspace, theirs):
    write_contract(workspace, f"{FIELDS}{KEY}on_delete: mirror", "s")
    write_contract(workspace, FIELDS.replace("source: s", "source: whole"), "whole")
    theirs.execute("CREATE TABLE t (id INT, day INT, changed INT, v TEXT)")
    [report] = workspace.monitor("whole", theirs.url, table="t", batch_by="")
    assert (report.rows.read, workspace.monitor("whole", full=True)) == (0, [])
    [report] = workspace.monitor("s", theirs.url, table="t", batch_by="day")
    assert (report.rows.read, workspace.monitor("s", full=True)) == (0, [])
    for change, kinds in [
        ("INSERT INTO t VALUES (1, 1, 1, 'a'), (2, 1, 2, 'b')", []),
        ("DELETE FROM t WHERE id = 1", []),
        ("DELETE FROM t", ["vanished_rows"]),
    ]:
        theirs.execute(change)
        workspace.monitor("s", theirs.url, table="t", batch_by="day")
        assert asked(workspace) == kinds


def test_a_change_of_columns_lands_no_row_again(workspace, theirs):
    after = begin(workspace, theirs, "", CURSOR)
    for id, change in enumerate(
        ["ADD extra INT DEFAULT 1", "ALTER changed TYPE NUMERIC(9, 2)", "DROP extra"], 20
    ):
        row = f"(id, day, changed, v) VALUES ({id}, 0, -{id}, 'late')"
        assert after(f"ALTER TABLE t {change}; INSERT INTO t {row}") == ["landed"]
        assert landed(workspace).total() == id - 7


def test_only_the_ranges_that_differ_are_read(workspace, theirs, monkeypatch):
    after, copied, copy = begin(workspace, theirs, LATEST, CURSOR, rows=40), [], UserTable.copy

    def counting(table, query):
        made = copy(table, query)
        copied.append(made.database.rows(f"SELECT count(*) FROM {made.relation}")[0][0])
        return made

    monkeypatch.setattr(UserTable, "copy", counting)
    assert (after("CREATE TABLE other (n INT)"), copied) == ([], [])
    assert after("INSERT INTO t VALUES (99, 0, 18, 'late')") == ["landed"]
    assert sum(copied) == 5


@pytest.mark.parametrize("change", ["ADD more INT", "DROP extra", "ALTER id TYPE BIGINT"])
def test_a_change_of_columns_hides_no_update(workspace, theirs, change):
    after = begin(workspace, theirs, LATEST, CURSOR)
    assert after("ALTER TABLE t ADD extra INT DEFAULT 1") == []
    assert after(f"ALTER TABLE t {change}; UPDATE t SET v = 'new' WHERE id = 2") == ["landed"]
    assert landed(workspace) == Counter(theirs.execute("SELECT id, day, changed, v FROM t"))
    assert column(workspace, "SELECT read FROM ledger.batches ORDER BY batch") == [12, 1]


def test_a_column_named_rowid_is_like_any_other(workspace, theirs):
    after = begin(workspace, theirs, LATEST, CURSOR)
    after("ALTER TABLE t ADD rowid INT DEFAULT 1")
    after("INSERT INTO t VALUES (20, 0, 20, 'a', 1), (21, 0, 21, 'b', NULL)")
    assert landed(workspace) == Counter(theirs.execute("SELECT id, day, changed, v FROM t"))


def test_no_row_is_left_out_for_the_spelling_of_its_batch(workspace, theirs):
    write_contract(workspace, FIELDS, "s")
    in_postgres = str(theirs.url).startswith("postgres")
    kind, one, other = ("NUMERIC", "1.0", "1.00") if in_postgres else ("TEXT COLLATE NOCASE", *"aA")
    theirs.execute(f"CREATE TABLE t (v {kind}); INSERT INTO t VALUES ('{one}'), ('{other}')")
    with pytest.raises(DriftdeskError, match="spelt differently"):
        workspace.monitor("s", theirs.url, table="t", batch_by="v")
    with pytest.raises(DriftdeskError, match="spelt differently"):
        list(workspace.load("s", database=theirs.url, table="t", batch_by="v"))


def test_a_change_of_spelling_alone_is_an_update(workspace, theirs):
    write_contract(workspace, FIELDS + LATEST, "s")
    in_postgres = str(theirs.url).startswith("postgres")
    kind = "TEXT" if in_postgres else "TEXT COLLATE NOCASE"
    theirs.execute(f"CREATE TABLE t (id INT, day INT, changed INT, v {kind})")
    for change in ("INSERT INTO t VALUES (1, 1, 1, 'a')", "UPDATE t SET v = 'A'"):
        theirs.execute(change)
        list(workspace.load("s", database=theirs.url, table="t", **CURSOR))
    assert column(workspace, "SELECT v FROM landing.s") == ["A"]


def test_a_cursors_first_batch_does_not_make_the_next_look_small(workspace, theirs):
    after = begin(workspace, theirs, "", CURSOR, rows=300)
    write_contract(workspace, FIELDS.replace("volume, ", ""), "s")
    assert (after("INSERT INTO t VALUES (301, 1, 301, 'v301')"), asked(workspace)) == (
        ["landed"],
        [],
    )


def test_rows_that_are_loaded_again_behind_a_cursor_are_held(workspace, theirs):
    after = begin(workspace, theirs, "", {"cursor": "day"}, rows=36)
    assert after("INSERT INTO t SELECT * FROM t WHERE id = 1") == ["landed"]
    assert after("INSERT INTO t SELECT * FROM t WHERE day = 0") == ["held"]
    [incident] = workspace.incidents()
    assert (incident.finding.kind, incident.finding.rows) == ("duplicates", 12)
