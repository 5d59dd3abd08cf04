import random
import shutil
import socket
import time

import duckdb
import pyarrow.parquet as pq
import pytest

from driftdesk import DriftdeskError, Workspace
from driftdesk.engine.ops.publish import check
from support import orders

ROWS = "FROM landing.orders ORDER BY _batch, _row"


def assert_whole(workspace, out):
    rows = workspace.sql(ROWS).to_pylist()
    plain = pq.read_table(out / "orders", partitioning=None)
    assert plain.sort_by([("_batch", "ascending"), ("_row", "ascending")]).to_pylist() == rows
    with duckdb.connect(out / "catalog.duckdb", read_only=True) as catalog:
        assert catalog.sql(ROWS).to_arrow_table().to_pylist() == rows
    assert not workspace.verify()[0].problems


@pytest.mark.parametrize("seed", range(3))
def test_whatever_is_removed_or_emptied_is_written_again(workspace, configure, deliver, seed):
    configure('[publish]\norders = "out"')
    out, chance = workspace.path / "out", random.Random(seed)
    deliver(orders(1, 10))
    for step in range(1, 7):
        if chance.random() < 0.5:
            deliver(orders(step * 10 + 1, 10))
        victim = chance.choice(sorted([out, out / "orders", *out.rglob("*")]))
        if victim.is_dir() and not victim.is_symlink():
            shutil.rmtree(victim)
        elif victim.is_symlink() or chance.random() < 0.5:
            victim.unlink()
        else:
            victim.write_bytes(b"")
        assert workspace.status()[0].health == "ok", victim
        assert_whole(workspace, out)


def test_verify_names_what_is_lost_and_status_says_that_it_is_back(
    workspace, configure, deliver, caplog
):
    configure('[publish]\norders = "out"')
    deliver(orders(1, 10))
    [file] = (workspace.path / "out" / "orders").glob("*.parquet")
    file.unlink()
    for _ in range(2):
        [problem] = workspace.verify()[0].problems
        assert f"has lost {file.name}. To write it again: driftdesk publish orders" in problem
    workspace.status()
    assert f"had lost {file.name}, and is whole again" in caplog.text


def test_status_does_not_wait_for_a_server_that_never_answers(
    workspace, configure, deliver, monkeypatch
):
    monkeypatch.setattr(check, "_WAIT_FOR_ANSWER", 0.2)
    deliver(orders(1, 10))
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"postgresql://me@127.0.0.1:{silent.getsockname()[1]}/db?connect_timeout=60"
        configure(f'[publish]\norders = "{url}"')
        began = time.monotonic()
        [status] = workspace.status()
    assert time.monotonic() - began < 30
    assert "did not answer" in status.incidents[0].finding.message


def test_an_incremental_export_refuses_a_restored_workspace(workspace, deliver, tmp_path_factory):
    backup, out = tmp_path_factory.mktemp("backup"), tmp_path_factory.mktemp("out")
    deliver(orders(1, 5))
    shutil.copytree(workspace.path, backup, dirs_exist_ok=True)
    deliver(orders(11, 5))
    workspace.export_to("orders", out, incremental=True)
    restored = Workspace(backup)
    for first in (21, 31):
        restored.ingest("orders", orders(first, 5))
        with pytest.raises(DriftdeskError, match="restored from a backup"):
            restored.export_to("orders", out, incremental=True)


def test_a_cursor_that_holds_only_a_commit_carries_on(workspace, deliver, tmp_path):
    deliver(orders(1, 5))
    first = workspace.export_to("orders", tmp_path / "out", incremental=True)
    (tmp_path / "out" / ".orders.cursor").write_text(f"{first.commit}\n")
    deliver(orders(11, 3))
    assert workspace.export_to("orders", tmp_path / "out", incremental=True).rows == 3


def test_verify_finds_a_dropped_view_and_watch_a_removed_file(workspace, configure, deliver):
    configure('[publish]\norders = "out"')
    deliver(orders(1, 10))
    out = workspace.path / "out"
    with duckdb.connect(out / "catalog.duckdb") as catalog:
        catalog.execute("DROP VIEW landing.orders")
    assert "has lost catalog.duckdb" in workspace.verify()[0].problems[0]
    workspace.publish("orders")
    assert_whole(workspace, out)
    next((out / "orders").glob("*.parquet")).unlink()
    list(workspace.watch(once=True))
    assert_whole(workspace, out)
