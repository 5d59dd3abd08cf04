import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import duckdb
import pyarrow.parquet as pq
import pytest

from driftdesk import DriftdeskError, WorkspaceBusy
from driftdesk.engine.api import InternalWorkspace as Workspace
from driftdesk.engine.ops.prometheus import metrics_text
from driftdesk.engine.ops.publish import folder, parts
from driftdesk.engine.system import files
from support import CONTRACT, changes_of_every_kind, orders, write_contract

ROWS = "FROM landing.orders ORDER BY _batch, _row"
HOLD = """import duckdb, sys
db = duckdb.connect(sys.argv[1], read_only=sys.argv[2] == "True"); print(flush=True); input()"""


@contextmanager
def held_open(path, read_only):
    command = [sys.executable, "-c", HOLD, path, str(read_only)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as client:
        client.stdout.readline()
        yield client
        client.communicate(b"\n")


def catalog_of(out):
    return duckdb.connect(out / "catalog.duckdb", read_only=True)


def landed(workspace):
    return workspace.sql(ROWS).to_pylist()


def test_an_open_catalog_and_plain_parquet_follow_every_change(workspace, configure, deliver):
    configure('[publish]\n"*" = "env=prod/out"')
    deliver(orders(1000, 3))
    out = workspace.path / "env=prod" / "out"
    with catalog_of(out) as catalog:
        for step in changes_of_every_kind(workspace, deliver):
            rows = landed(workspace)
            assert catalog.sql(ROWS).to_arrow_table().to_pylist() == rows, step
            plain = pq.read_table(out / "orders", partitioning=None)
            assert (
                plain.sort_by([("_batch", "ascending"), ("_row", "ascending")]).to_pylist() == rows
            ), step
            found = f"FROM read_parquet('{out}/**/*.parquet', hive_partitioning = false)"
            assert len(catalog.sql(found).fetchall()) == len(plain), step
    assert [copy.commits_behind for copy in workspace.status()[0].published] == [0]


def test_the_catalog_shows_the_latest_snapshot(workspace, configure, deliver):
    configure('[publish]\norders = "out"')
    write_contract(workspace, CONTRACT + "snapshot: true\n")
    deliver(orders(1, 10), at="2025-03-02")
    with catalog_of(workspace.path / "out") as catalog:
        for rows, at, shown in ((9, "2025-03-03", 9), (11, "2025-03-01", 9)):
            deliver(orders(1, rows), at=at)
            assert catalog.execute("SELECT count(*) FROM current.orders").fetchall() == [(shown,)]


def test_a_batch_costs_its_own_rows_and_small_files_merge(
    workspace, deliver, tmp_path, monkeypatch
):
    monkeypatch.setattr(parts, "MERGED_AT_ONCE", 3)
    monkeypatch.setattr(folder, "_GRACE", 0)
    written, out = [], tmp_path / "out"
    for first, rows in ((1000, 100), (1, 2), (11, 2), (21, 2), (31, 2)):
        deliver(orders(first, rows))
        written += [done.rows for done in workspace.publish("orders", out)]
    workspace.retract("3", why="testing")
    written += [workspace.publish("orders", out)[0].rows for _ in range(2)]
    assert written == [100, 2, 2, 2, 6 + 2, 4, 0]  # A merge leaves out the batch that is new.
    assert len(list((out / ".driftdesk").rglob("*.link"))) == 3
    min((out / "orders").glob("*.parquet")).unlink()
    assert workspace.publish("orders", out)[0].rows == 100
    with catalog_of(out) as catalog:
        assert catalog.sql(ROWS).to_arrow_table().to_pylist() == landed(workspace)


def test_readers_see_whole_commits_while_files_come_and_go(
    workspace, configure, deliver, monkeypatch
):
    monkeypatch.setattr(parts, "MERGED_AT_ONCE", 2)
    configure('[publish]\norders = "out"')
    batch, seen, done = deliver(orders(1, 10)).batch, set(), threading.Event()

    def read():
        with catalog_of(workspace.path / "out") as catalog:
            while not done.wait(0.02):
                seen.update(catalog.execute("SELECT count(id) FROM landing.orders").fetchall())

    with ThreadPoolExecutor() as pool:
        reader = pool.submit(read)
        try:
            for first in (11, 21, 31):
                batch = deliver(orders(first, 10), replaces=batch).batch
        finally:
            done.set()
    assert (reader.result(), seen) == (None, {(10,)})


def test_a_crash_at_any_rename_is_made_good(workspace, deliver, tmp_path, monkeypatch):
    out, rename = tmp_path / "out", files.publish
    deliver(orders(1, 5))
    workspace.publish("orders", out)
    after = landed(workspace)
    for crash_at, corrects in enumerate([False, False, False, True, True, True]):
        before, calls = after, iter(range(9))
        deliver(orders(10 * crash_at + 10, 5), replaces=str(crash_at) if corrects else None)
        after = landed(workspace)

        def crashing(draft, path, calls=calls, at=crash_at % 3):
            if next(calls) == at:
                raise KeyboardInterrupt
            rename(draft, path)

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(files, "publish", crashing)
            workspace.publish("orders", out)
        with catalog_of(out) as catalog:
            assert catalog.sql(ROWS).to_arrow_table().to_pylist() in (before, after)
            workspace.publish("orders", out)
            assert catalog.sql(ROWS).to_arrow_table().to_pylist() == after


def test_a_new_source_joins_a_catalog_that_is_open(workspace, deliver, tmp_path):
    out = tmp_path / "out"
    deliver(orders(1, 5))
    write_contract(workspace, CONTRACT.replace("source: orders", "source: more"), "more")
    workspace.ingest("more", orders(1, 3))
    workspace.publish("orders", out)
    with duckdb.connect(out / "catalog.duckdb") as db:
        db.execute("CREATE TABLE model AS SELECT 7")
    with held_open(out / "catalog.duckdb", False), pytest.raises(WorkspaceBusy, match="read-only"):
        workspace.publish("more", out)
    with held_open(out / "catalog.duckdb", True):
        workspace.publish("more", out)
    both = "SELECT count(*) FROM landing.more, landing.orders"
    with catalog_of(out) as catalog:
        assert catalog.execute(f"{both}, model").fetchall() == [(15,)]
    (out / "catalog.duckdb").unlink()
    workspace.publish("more", out)
    with catalog_of(out) as catalog:
        assert catalog.execute(both).fetchall() == [(15,)]


def test_what_others_wrote_is_left_alone(workspace, deliver, tmp_path):
    deliver(orders(1, 5))
    (tmp_path / "theirs" / "orders").mkdir(parents=True)
    with pytest.raises(DriftdeskError, match="not the last to write it"):
        workspace.publish("orders", tmp_path / "theirs", whole=True)
    other = Workspace.create(tmp_path / "other")
    write_contract(other, CONTRACT)
    other.ingest("orders", orders(1, 2))
    other.publish("orders", tmp_path / "out")
    with pytest.raises(DriftdeskError, match="another workspace"):
        workspace.publish("orders", tmp_path / "out")
    assert workspace.publish("orders", tmp_path / "out", whole=True)[0].rows == 5


def test_a_destination_that_is_down_lags_and_catches_up(workspace, configure, deliver, service):
    configure('[publish]\norders = "out"\n[routes.hook]\n<webhook>\nseverity = "warn"')
    (workspace.path / "out").touch()
    assert [deliver(orders(first, 5)).status for first in (1, 11)] == ["landed"] * 2
    (status,) = workspace.status()
    assert [each.finding.kind for each in status.incidents] == ["unpublished"]
    lag = f'publish_lag_commits{{source="orders",destination="{workspace.path}/out",'
    lag += f'workspace="{workspace.path}"}} 3'
    assert lag in workspace.view(metrics_text, [status])
    (workspace.path / "out").unlink()
    assert (workspace.status()[0].incidents, service.events) == ([], ["opened", "resolved"])
    assert len(pq.read_table(workspace.path / "out" / "orders")) == 10


@pytest.mark.parametrize("read_only", [True, False])
def test_a_client_in_the_way_pages_once_and_is_named(
    workspace, configure, deliver, service, read_only
):
    configure("wait = 0\n[routes.pager]\n<pagerduty>")
    deliver(orders(1, 5))
    with held_open(workspace.path / "warehouse.duckdb", read_only) as client:
        for _ in range(2):
            with pytest.raises(WorkspaceBusy, match="driftdesk publish"):
                deliver(orders(11, 5))
        assert service.events == ["trigger"]
        assert not read_only or f"PID {client.pid}" in workspace.status()[0].blocked
    (incident,) = workspace.status()[0].incidents
    assert f"PID {client.pid}" in incident.finding.message
    deliver(orders(11, 5))
    assert (workspace.status()[0].health, service.events) == ("ok", ["trigger", "resolve"])
    assert len({body["dedup_key"] for body in service.accepted}) == 1
