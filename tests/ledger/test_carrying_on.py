"""Workspaces that a release stored in format 2 open whole, and every input carries on from there.

These tests use only the commands and the documented methods, so they hold however the ledger is
laid out. `formats/make.py` says what each workspace contains.
"""

import json
import shlex
import tarfile
from pathlib import Path

import duckdb
import pytest

from driftdesk.engine.api import InternalWorkspace as Workspace
from support import run_here

FORMATS = Path(__file__).with_name("formats")


def unpack(name, folder):
    with tarfile.open(FORMATS / f"{name}.tar.xz") as archive:
        archive.extractall(folder, filter="tar")
    return Workspace(folder / "workspace")


@pytest.fixture
def plain(tmp_path):
    return unpack("format-2-plain", tmp_path)


@pytest.fixture
def monitored(tmp_path):
    return unpack("format-2-monitored", tmp_path)


def printed(workspace, *arguments):
    done = run_here(*arguments, "--json", workspace=workspace)
    assert done.returncode in (0, 1), done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def without_new_fields(now, then):
    """Drop the JSON fields that were added since, as a later release is free to add some."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: without_new_fields(now[key], then[key]) for key in now if key in then}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return [without_new_fields(new, old) for new, old in zip(now, then, strict=True)]
    return now


def execute(database, statements):
    with duckdb.connect(database) as db:
        return db.execute(statements).fetchall()


def landed(workspace, source, field):
    return workspace.sql(f"SELECT {field} FROM landing.{source} ORDER BY 1")[0].to_pylist()


def open_kinds(workspace, source):
    return sorted(incident.finding.kind for incident in workspace.incidents(source))


def commit_of(workspace, action):
    return next(entry.commit for entry in workspace.log() if entry.action == action)


def assert_verified(workspace):
    assert [problem for source in workspace.verify() for problem in source.problems] == []


@pytest.mark.parametrize("name", ["format-2-plain", "format-2-monitored"])
def test_every_command_shows_what_the_release_showed(tmp_path, name):
    workspace = unpack(name, tmp_path)
    shown = json.loads((tmp_path / "shown.json").read_text())
    assert {"status", "incidents --all", "report b-000001", "quarantine staff"} <= shown.keys()
    for command, then in shown.items():
        now = printed(workspace, *shlex.split(command))
        assert without_new_fields(now, then) == then, command
    assert_verified(workspace)


def test_a_cursor_takes_only_new_rows(plain):
    database = plain.path / "app.duckdb"

    def take():
        options = ["--from", database, "--table", "events", "--cursor", "n"]
        return [report["rows"]["landed"] for report in printed(plain, "ingest", "events", *options)]

    assert take() == []
    # One ties with the highest value that was taken, and one has no value.
    execute(database, "INSERT INTO events VALUES (3, 'f'), (NULL, 'g'), (4, 'h')")
    assert take() == [3]
    assert take() == []
    assert landed(plain, "events", "what") == list("abcdefgh")
    assert_verified(plain)


@pytest.mark.parametrize("pruned", [False, True])
def test_a_stored_cursor_finds_late_and_deleted_rows(plain, pruned):
    database = plain.path / "app.duckdb"
    options = ["--from", database, "--table", "events", "--cursor", "n"]
    plain.edit("events", option=("on_delete", "mirror"))
    if pruned:
        plain.prune("events", older_than="0s", why="old")
    assert printed(plain, "ingest", "events", *options) == []
    execute(database, "INSERT INTO events VALUES (0, 'f'); DELETE FROM events WHERE what = 'a'")
    list(plain.load("events", database=database, table="events", cursor="n"))
    assert landed(plain, "events", "what") == list("abcdef" if pruned else "bcdef")
    assert_verified(plain)


def test_retracting_a_stored_batch_moves_its_cursor_back(plain):
    plain.retract("15", why="to read it again")
    options = ["--from", plain.path / "app.duckdb", "--table", "events", "--cursor", "n"]
    [report] = printed(plain, "ingest", "events", *options)
    assert report["rows"]["landed"] == 2
    assert landed(plain, "events", "what") == list("abcde")


def test_a_table_that_is_read_by_batch_loads_only_its_new_batch(plain):
    database = plain.path / "app.duckdb"
    execute(
        database,
        "INSERT INTO hires SELECT id + 10, salary, currency, day + 1 FROM hires WHERE id >= 10",
    )
    options = ["--from", database, "--table", "hires", "--batch-by", "day"]
    reports = printed(plain, "ingest", "sliced", *options)
    assert [(report["batch"], report["status"]) for report in reports] == [
        ("b-000016", "skipped"),
        ("b-000017", "skipped"),
        ("b-000018", "landed"),
    ]
    assert landed(plain, "sliced", "id") == [n for n in range(30) if n != 7]


def test_watch_remembers_the_files_that_it_took_and_the_one_that_failed(plain):
    # A watch tries the unreadable file again when it starts. A forgotten file would give a report.
    [problem] = plain.watch(once=True)
    assert "3-unreadable.csv was not loaded" in str(problem)
    assert landed(plain, "dropped", "id") == list(range(100, 200))
    assert [incident.incident for incident in plain.incidents("dropped")] == ["i-000003"]

    rows = "".join(f"{n},{50_000 + n},{('EUR', 'USD')[n % 2]},n\n" for n in range(300, 400))
    (plain.path / "inbox/3-unreadable.csv").write_text("id,salary,currency,note\n" + rows)
    [report] = plain.watch(once=True)
    assert (report.file, report.rows.landed) == ("inbox/3-unreadable.csv", 100)
    assert open_kinds(plain, "dropped") == []
    assert_verified(plain)


def test_removing_the_file_that_failed_resolves_its_incident(plain):
    assert open_kinds(plain, "dropped") == ["unloaded_file"]
    (plain.path / "inbox/3-unreadable.csv").unlink()
    assert list(plain.watch(once=True)) == []
    assert open_kinds(plain, "dropped") == []


def test_stored_incidents_take_their_fixes_and_new_batches_join_them(plain):
    def staff(first, factor):
        return [
            {
                "id": n,
                "salary": (45_000 + n * 7919 % 12_000) * factor,
                "currency": ("EUR", "USD")[n % 2],
                "note": "n",
            }
            for n in range(first, first + 100)
        ]

    assert open_kinds(plain, "staff") == ["new_value", "overdue", "unit_change"]
    assert plain.ingest("staff", staff(1200, 100), "2025-03-12").status == "held"
    assert plain.incident("i-2").held == ["b-000011", "b-000018"]
    for incident in ("i-000001", "i-000002"):
        assert plain.fix(incident).resolved == [incident]
    salaries = landed(plain, "staff", "salary")
    assert len(salaries) == 1200
    assert max(salaries) < 99_000
    assert_verified(plain)


def test_stored_commits_can_be_undone(plain):
    plain.undo(commit_of(plain, "retract"))
    assert landed(plain, "dropped", "id") == list(range(100, 300))
    assert plain.undo(commit_of(plain, "repair")).landed_diff.left == 100
    assert plain.report("10").status == "held"
    assert_verified(plain)


def test_monitor_finds_nothing_new_and_then_only_a_new_batch(monitored):
    log, kinds = monitored.log(), open_kinds(monitored, "staff")
    assert monitored.monitor("staff") == []
    assert monitored.monitor("staff", full=True) == []
    assert monitored.log() == log
    execute(
        monitored.path / "shop.duckdb",
        "INSERT INTO staff SELECT id + 20, salary, currency, 'load-4' FROM staff WHERE id >= 60",
    )
    # A batch that is short of rows can be reported again whenever the table changes.
    [report] = [report for report in monitored.monitor("staff") if report.batch != "b-000002"]
    assert (report.batch, report.file, report.rows.landed) == ("b-000004", "staff load-4", 20)
    assert monitored.status()[0].rows.landed == 79
    assert open_kinds(monitored, "staff") == kinds
    assert_verified(monitored)


def test_monitor_tells_which_of_the_rows_that_the_release_read_have_changed(monitored):
    execute(
        monitored.path / "shop.duckdb",
        """UPDATE staff SET salary = salary + 1 WHERE id IN (30, 31);
        INSERT INTO staff VALUES (59, 47000 + 59 * 7919 % 8000, 'USD', 'load-2')""",
    )
    monitored.monitor("staff")
    rows = {incident.finding.kind: incident.finding.rows for incident in monitored.incidents()}
    assert rows["rewritten_rows"] == 2
    assert "vanished_rows" not in rows


def test_pending_sql_is_logged_once_it_has_run_and_can_then_be_undone(monitored):
    shop = monitored.path / "shop.duckdb"
    everything = "FROM staff UNION ALL BY NAME FROM rejects ORDER BY id"
    before = execute(shop, everything)
    [saved] = monitored.path.glob("fixes/*.sql")
    execute(shop, saved.read_text())
    monitored.monitor("staff", write=True)
    [entry] = [
        entry for entry in monitored.log() if entry.landed_diff and entry.landed_diff.entered
    ]
    assert (entry.why, entry.landed_diff.entered) == ("launch in Canada", 2)
    [status] = monitored.status()
    assert (status.rows.landed, status.rows.quarantined) == (61, 1)
    assert open_kinds(monitored, "staff") == ["new_value", "vanished_rows", "violation"]

    assert monitored.undo(entry.commit).landed_diff.left == 2
    assert execute(shop, everything) == before
    assert_verified(monitored)


def test_a_patch_that_the_release_applied_can_be_undone(monitored):
    monitored.monitor("staff", write=True)
    assert monitored.undo(commit_of(monitored, "repair")).landed_diff.fields == {"salary": 5}
    salaries = "SELECT salary FROM staff WHERE id < 40 ORDER BY id"
    assert execute(monitored.path / "shop.duckdb", salaries) == [
        (47_000 + n * 7919 % 8000,) for n in range(20, 40)
    ]
    assert monitored.monitor("staff") == []
    assert "rewritten_rows" not in open_kinds(monitored, "staff")
    assert_verified(monitored)


def test_leave_to_write_is_still_withheld(monitored):
    assert monitored.discard("staff", field="salary", why="junk").sql_file
    assert execute(monitored.path / "shop.duckdb", "SELECT count(*) FROM rejects") == [(3,)]
