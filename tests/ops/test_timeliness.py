"""A source is as fresh as its newest period or live arrival, and nothing else makes it so."""

import random
from datetime import UTC, datetime, time, timedelta

import duckdb
import pytest

from driftdesk import DriftdeskError
from driftdesk.engine.api import InternalWorkspace as Workspace
from support import run_here, write_contract, write_csv

FIELDS = "source: orders\nfields:\n  id: {type: integer}\n  at: {type: timestamp}\n"
EVENTS = FIELDS + "event_time: at\n"
PAGER = "[routes.pager]\n<pagerduty>"
HOUR, DAY = timedelta(hours=1), timedelta(days=1)


def ago(length):
    return datetime.now(UTC) - length


def midnight(days_ago):
    return datetime.combine(ago(days_ago * DAY), time(), UTC)


@pytest.fixture
def file(tmp_path):
    """Write ten rows with new ids, of which the newest is at this time."""
    ids = iter(range(10**6))

    def file(newest, name=None):
        rows = [{"id": next(ids), "at": (newest - n * HOUR / 60).isoformat()} for n in range(10)]
        return write_csv(tmp_path / (name or f"part-{next(ids)}.csv"), rows)

    return file


@pytest.fixture
def dated(file):
    def dated(days_ago, prefix=""):
        return file(midnight(days_ago) + 12 * HOUR, f"{prefix}{midnight(days_ago).date()}.csv")

    return dated


def health(workspace):
    (status,) = workspace.status()
    return status.health, [incident.finding.kind for incident in status.incidents]


@pytest.mark.parametrize("seed", range(2))
def test_no_backfill_correction_or_replay_makes_a_source_fresh(workspace, file, dated, seed):
    write_contract(workspace, FIELDS + "cadence: 1d\n")
    files = {age: dated(age) for age in (7, 6, 5)}
    for age, path in files.items():
        last = workspace.ingest("orders", path, midnight(age - 1) + 6 * HOUR, id=f"run-{age}")
    due = workspace.status()[0].overdue_at
    assert due == midnight(4) + 36 * HOUR
    steps = [
        lambda: workspace.ingest("orders", dated(12), backfill=True),
        lambda: workspace.ingest("orders", dated(13)),
        lambda: workspace.ingest("orders", file(ago(5 * DAY)), replaces=last.batch),
        lambda: workspace.ingest("orders", dated(6, "fixed-"), id="run-6"),
        lambda: workspace.ingest("orders", dated(7)),
        lambda: workspace.ingest("orders", files[5]),
        lambda: workspace.replay("orders", whole=True),
    ]
    for step in random.Random(seed).sample(steps, len(steps)):
        step()
        (status,) = workspace.status()
        assert (status.overdue_at, workspace.incident("1").state) == (due, "open")
    workspace.ingest("orders", dated(1))
    assert (workspace.incident("1").state, workspace.status()[0].overdue) == ("resolved", False)


@pytest.mark.parametrize(("newest", "expected"), [(1, "ok"), (11, "overdue")])
def test_a_backfill_is_as_fresh_as_its_newest_period(
    workspace, configure, service, dated, newest, expected
):
    configure(PAGER)
    write_contract(workspace, FIELDS)
    list(workspace.load("orders", [dated(newest + n) for n in range(6)], backfill=True))
    assert (health(workspace)[0], service.events) == (expected, [])


def test_a_feed_that_had_stopped_pages_only_after_a_live_batch(
    workspace, configure, service, dated
):
    configure(PAGER)
    write_contract(workspace, FIELDS + "cadence: 1d\n")
    workspace.ingest("orders", dated(11), backfill=True)
    assert (health(workspace), service.events) == (("overdue", ["overdue"]), [])
    workspace.ingest("orders", dated(4), ago(3 * DAY))
    assert (health(workspace), service.events) == (("overdue", ["overdue"]), ["trigger"])


def test_old_files_in_an_inbox_page_nobody(workspace, configure, service, dated, tmp_path):
    configure(f'[inboxes]\norders = "{tmp_path}/*.csv"\n[watch]\nsettle = "0s"\n{PAGER}')
    write_contract(workspace, FIELDS + "cadence: 1d\n")
    for age in (12, 11):
        dated(age)
    assert len(list(workspace.watch(once=True))) == 2
    assert (health(workspace), service.events) == (("overdue", ["overdue"]), [])


@pytest.mark.parametrize(
    "look",
    [
        ["monitor", "--batch-by", '"at"::DATE'],
        ["monitor", "--batch-by", "load"],
        ["monitor"],
        ["ingest", "--batch-by", '"at"::DATE'],
        ["ingest", "--cursor", "id"],
    ],
    ids=" ".join,
)
@pytest.mark.parametrize("stopped", [True, False])
def test_a_table_that_has_stopped_is_found_on_the_second_look(
    workspace, configure, service, tmp_path, look, stopped
):
    configure(PAGER)
    write_contract(workspace, EVENTS.replace("fields:", "key: id\nfields:\n  load: {type: string}"))
    first = midnight(16 if stopped else 6)
    with duckdb.connect(tmp_path / "shop.duckdb") as db:
        db.execute(
            f"""CREATE TABLE t AS SELECT n AS id, 'load-' || n // 12 AS load,
            TIMESTAMPTZ '{first}' + INTERVAL (2 * n) HOUR AS "at" FROM range(72) r(n)"""
        )
    command = [look[0], "orders", "--from", tmp_path / "shop.duckdb", "--table", "t", *look[1:]]
    run_here(*command, workspace=workspace)
    second = run_here(*command, workspace=workspace)
    assert [incident.finding.kind for incident in workspace.incidents()] == ["overdue"] * stopped
    assert ("one is expected every 24h" in second.stdout, service.events) == (stopped, [])
    assert second.returncode == (stopped and look[0] == "monitor")


@pytest.mark.parametrize("batch_by", [None, "load"])
def test_rows_that_are_added_to_a_monitored_batch_make_it_fresh(workspace, tmp_path, batch_by):
    # At some hours, the table's last day has only a row or two.
    settings = "event_time: at\nfreshness: 6h\ndrift: {mute: [volume]}\n"
    write_contract(workspace, FIELDS + "  load: {type: string}\n" + settings)
    shop = tmp_path / "shop.duckdb"
    rows = """SELECT n AS id, 'one' AS load, now() - INTERVAL (n) HOUR AS "at" FROM range{} r(n)"""
    with duckdb.connect(shop) as db:
        db.execute("CREATE TABLE t AS " + rows.format((100, 300)))
    workspace.monitor("orders", shop, table="t", batch_by=batch_by)
    # At some hours, the table's last day is short as well.
    assert sorted(set(health(workspace)[1]) - {"volume"}) == ["overdue", "stale"]
    with duckdb.connect(workspace.path / "warehouse.duckdb") as db:  # Four days pass.
        earlier = "now() - INTERVAL 99 HOUR"
        db.execute(f"UPDATE ledger.batches SET arrived_at = {earlier}, received_at = {earlier}")
    with duckdb.connect(shop) as db:
        db.execute("INSERT INTO t " + rows.format((0, 100)))
    workspace.monitor("orders")
    assert [i.finding.kind for i in workspace.incidents() if i.by_the_clock] == []
    assert not workspace.status()[0].overdue


def test_freshness_goes_by_the_clock(workspace, configure, service, file, monkeypatch):
    configure(PAGER)
    write_contract(workspace, EVENTS + "freshness: 6h\ndrift: {mute: [stale]}\n")
    fresh_then = workspace.ingest("orders", file(ago(7 * HOUR)), ago(5 * HOUR))
    assert (fresh_then.findings, service.events) == ([], [])
    assert (health(workspace), service.events) == (("overdue", ["stale"]), ["trigger"])
    with pytest.raises(DriftdeskError, match="would open again"):
        workspace.dismiss("1", why="known")

    (behind,) = workspace.ingest("orders", file(ago(6.5 * HOUR))).findings
    assert (behind.kind, behind.expected) == ("stale", "at most 6h old")
    assert (health(workspace), service.events) == (("overdue", ["stale"]), ["trigger"])

    newest = ago(HOUR)
    workspace.ingest("orders", file(newest))
    assert service.events == ["trigger", "resolve"]
    assert workspace.ingest("orders", file(ago(9 * DAY))).findings == []
    assert abs(workspace.status()[0].overdue_at - (newest + 6 * HOUR)) < timedelta(seconds=1)


def test_a_stray_time_in_the_future_does_not_keep_a_source_fresh(workspace, tmp_path):
    write_contract(workspace, EVENTS + "freshness: 6h\n")
    times = [ago(DAY)] * 500 + [ago(-400 * DAY)]
    rows = [{"id": n, "at": at.isoformat()} for n, at in enumerate(times)]
    workspace.ingest("orders", write_csv(tmp_path / "a.csv", rows))
    assert workspace.status()[0].stale


def test_a_source_with_no_event_times_is_not_fresh(workspace, tmp_path):
    write_contract(workspace, EVENTS + "freshness: 6h\n")
    workspace.ingest("orders", write_csv(tmp_path / "a.csv", [{"id": 1, "at": ""}]))
    assert health(workspace) == ("overdue", ["stale"])


def test_status_says_what_is_not_yet_checked(workspace, file):
    sees_most = "rules: {sees_most: 'nullif(id % 5, 0) > 0'}\n"
    write_contract(workspace, EVENTS + sees_most + "late_arrivals: {on_time: {period: 1h}}\n")
    said = []
    for age in range(8, 0, -1):
        before = Workspace(workspace.path).status()[0]
        report = workspace.ingest("orders", file(ago(age * HOUR)), ago((age - 0.9) * HOUR))
        assert age == 8 or before.learning == report.learning
        said.append(run_here("status", workspace=workspace).stdout if age in (8, 1) else "")
    first = " ".join(said[0].split())
    for words in ("learning", "6 more batches", "is overdue", "age of its events", "check on_time"):
        assert words in first
    assert "not yet checked" not in said[-1]
    assert (workspace.status()[0].health, workspace.status()[0].unchecked) == ("ok", [])


@pytest.mark.parametrize(("newest", "expected"), [(1, "ok"), (11, "overdue")])
def test_first_files_that_come_at_once_are_history(workspace, dated, newest, expected):
    write_contract(workspace, FIELDS + "cadence: 1d\n")
    for age in (newest + 1, newest):
        workspace.ingest("orders", dated(age))
    assert health(workspace)[0] == expected


def test_files_with_no_rows_do_not_keep_a_source_fresh(workspace, tmp_path):
    write_contract(workspace, EVENTS + "freshness: 6h\n")
    (tmp_path / "a.csv").write_text("id,at\n")
    workspace.ingest("orders", tmp_path / "a.csv", ago(7 * HOUR))
    assert health(workspace) == ("overdue", ["stale"])


def test_an_undo_reopens_the_incidents_of_missed_deadlines(workspace, file):
    write_contract(workspace, EVENTS + "freshness: 6h\ncadence: 1h\n")
    workspace.ingest("orders", file(ago(9 * HOUR)), ago(8 * HOUR))
    raised = {incident.incident for incident in workspace.status()[0].incidents}
    assert len(raised) == 2
    longer = [("freshness", "1d"), ("cadence", "1d")]
    for mend in (
        lambda: workspace.edit("orders", option=longer),
        lambda: workspace.ingest("orders", file(ago(HOUR))),
    ):
        mend()
        assert workspace.incidents() == []
        workspace.undo(next(e.commit for e in workspace.log() if e.action != "overdue"))
        assert {incident.incident for incident in workspace.incidents()} == raised


def test_an_open_incident_names_the_limit_that_is_now_missed(workspace, file):
    write_contract(workspace, EVENTS + "freshness: 2h\n")
    workspace.ingest("orders", file(ago(9 * HOUR)))
    write_contract(workspace, EVENTS + "freshness: 6h\n")
    (incident,) = workspace.status()[0].incidents
    assert (incident.incident, "the 6h" in incident.finding.message) == ("i-000001", True)
    logged = workspace.log()
    workspace.status()
    assert workspace.log() == logged
