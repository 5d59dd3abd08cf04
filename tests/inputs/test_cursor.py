"""Taking only a table's new rows."""

import duckdb
import pyarrow as pa
import pytest
from deltalake import write_deltalake

from driftdesk import WorkspaceBusy
from driftdesk.engine.api import InternalWorkspace as Workspace
from support import assert_sound, column, run_here, write_contract

EVENTS = "source: events\nfields: {n: {type: integer}, v: {type: string}}"


@pytest.fixture
def table(workspace, tmp_path):
    write_contract(workspace, EVENTS, "events")
    return tmp_path / "app.duckdb"


def change(table, statement):
    with duckdb.connect(table) as db:
        db.execute(f"CREATE TABLE IF NOT EXISTS events (n INT, v TEXT); {statement}")


def load(workspace, table, cursor):
    return workspace.load("events", database=table, table="events", cursor=cursor)


def add(workspace, table, values, cursor="N"):
    change(table, f"INSERT INTO events (n, v) VALUES {values}" if values else "")
    return [report.rows.read for report in load(workspace, table, cursor)]


def test_ties_repeats_and_nulls_are_each_taken_once(workspace, table, caplog):
    assert add(workspace, table, "(1, 'a'), (2, 'a'), (NULL, 'a')") == [3]
    assert add(workspace, table, "") == []
    assert add(workspace, table, "(2, 'a')") == add(workspace, table, "(2, 'a')") == [1]
    change(table, "ALTER TABLE events ADD extra INT")
    assert add(workspace, table, "(2, 'b'), (10, 'a'), (NULL, 'a')") == [3]
    workspace.retract("4", why="to read it again")
    change(table, "ALTER TABLE events DROP extra")
    assert add(workspace, table, "") == [3]
    assert column(workspace, "SELECT count(*) FROM landing.events") == [8]
    assert add(workspace, table, "(5, 'late')") == [1]
    assert caplog.text == ""
    assert_sound(workspace)


def test_another_cursor_doubles_no_rows(workspace, table):
    add(workspace, table, "(1, 'a')")
    (refused,) = load(workspace, table, "v")
    assert 'has read this table by "n"' in str(refused)
    write_contract(workspace, f"{EVENTS}\nkey: [v]", "events")
    assert add(workspace, table, "(2, 'b')", "v") == [2]
    assert column(workspace, "SELECT n FROM landing.events ORDER BY n") == [1, 2]


def test_two_runs_cannot_both_take_a_row(workspace, table):
    change(table, "INSERT INTO events VALUES (1, 'a')")
    first = load(workspace, table, "n")
    assert next(first).rows.landed == 1
    with pytest.raises(WorkspaceBusy, match="is reading events"):
        add(Workspace(workspace.path, wait=0), table, "(2, 'a')")
    assert list(first) == []
    assert add(workspace, table, "") == [1]
    assert column(workspace, "SELECT n FROM landing.events") == [1, 2]


def test_a_delta_table_has_a_cursor_too(workspace, table, tmp_path):
    for rows in (3, 2):
        more = pa.table({"n": [10 - rows] * rows, "v": ["a"] * rows})
        write_deltalake(tmp_path / "lake", more, mode="append")
        done = run_here(
            "ingest", "events", "--from", tmp_path / "lake", "--cursor", "n", workspace=workspace
        )
        assert f"{rows} rows: {rows} landed" in done.stdout, done.stderr
