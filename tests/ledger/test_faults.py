"""Crashes, full disks and crowds, with real processes."""

import multiprocessing
import os
import resource
import shutil
import signal
import tempfile
from itertools import count
from pathlib import Path

import duckdb
import pytest

import faults
from driftdesk import WorkspaceBusy
from driftdesk.engine.api import InternalWorkspace as Workspace
from driftdesk.engine.views import lookup
from support import (
    assert_sound,
    column,
    orders,
    query,
    run,
    write_csv,
)

# Children fork from a process that has imported the engine but never started DuckDB.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["driftdesk.engine"])


def start(function, *arguments):
    process = PROCESSES.Process(target=function, args=arguments)
    process.start()
    return process


def finish(process):
    process.join(180)
    return process.exitcode


def state(workspace):
    workspace = Workspace(workspace.path)
    log = [(entry.action, entry.summary) for entry in workspace.log()]
    assert (
        workspace.view(lookup.contract_versions, "orders")[-1].text
        == workspace.view(lookup.contract, "orders").text
    )
    rows = [
        query(workspace, f"FROM {table}.orders ORDER BY ALL") for table in ("landing", "quarantine")
    ]
    return log, workspace.view(lookup.contract, "orders").text, rows


@pytest.mark.parametrize("action", faults.ACTIONS)
def test_a_kill_at_any_point_leaves_all_or_nothing(workspace, deliver, tmp_path, action):
    deliver(orders(1, 10, currency={3: "CAD", 4: "MXN"}))
    Workspace(workspace.path).perform(faults.approval("MXN", replay=action == "undo"))
    file = write_csv(tmp_path / "next.csv", orders(11, 10, amount={12: -1}))
    before = state(workspace)
    done = Workspace(shutil.copytree(workspace.path, tmp_path / "done"))
    faults.ACTIONS[action](done.path, file)
    after, seen = state(done), set()
    for point in count(1):
        copy = Workspace(shutil.copytree(workspace.path, tmp_path / f"killed-{point}"))
        code = finish(start(faults.killed_at, point, action, copy.path, file))
        if code == 0:
            break
        assert code == -signal.SIGKILL
        seen.add([before, after].index(state(copy)))
        faults.ACTIONS[action](copy.path, file)
        assert state(copy) == after
    assert seen == {0, 1}


@pytest.mark.parametrize("limit", [1000, 300_000])
def test_a_full_disk_is_a_clear_error_and_a_rerun_finishes(workspace, deliver, tmp_path, limit):
    deliver(orders(1, 10))
    file = write_csv(tmp_path / "big.csv", orders(11, 9000))

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    failed = run("ingest", "orders", file, workspace=workspace, preexec_fn=small_disk)
    assert (failed.returncode, failed.stderr.startswith("error: The disk is full")) == (2, True)
    workspace.ingest("orders", file)
    assert query(workspace, "SELECT count(*), count(DISTINCT id) FROM landing.orders") == [
        (9010, 9010)
    ]
    assert_sound(workspace)


def test_eight_ingests_two_consoles_and_a_replay_at_once(workspace, deliver, tmp_path):
    deliver(orders(1, 10, currency={3: "CAD"}))
    # Each file shares half its keys with the next.
    files = [write_csv(tmp_path / f"{n}.csv", orders(11 + n * 5, 10)) for n in range(8)]
    processes = [start(faults.perform, "ingest", workspace.path, file) for file in files]
    processes += [start(faults.watch_like_a_console, workspace.path) for _ in range(2)]
    processes.append(start(faults.perform, "approve and replay", workspace.path, None))
    assert [finish(process) for process in processes] == [0] * 11
    for (batch,) in query(workspace, "SELECT batch FROM ledger.batches WHERE status = 'held'"):
        workspace.accept(batch)
    assert column(workspace, "SELECT id FROM landing.orders ORDER BY id") == list(range(1, 56))
    assert_sound(workspace)


def test_operators_edits_never_overwrite_each_other(
    workspace,
):
    values = ["CAD", "CHF", "GBP", "JPY", "MXN"]
    processes = [start(faults.approve, workspace.path, value) for value in values]
    assert [finish(process) for process in processes] == [0] * 5
    contract = workspace.view(lookup.contract, "orders").contract
    assert (contract.version, sorted(contract.fields["currency"].values[2:])) == (6, values)


def test_an_outside_client_is_waited_for_and_then_named(workspace, tmp_path):
    (workspace.path / "driftdesk.toml").write_text("wait = 0.3\n")
    file = write_csv(tmp_path / "a.csv", orders(1, 10))
    with duckdb.connect(workspace.path / "warehouse.duckdb", read_only=True):
        busy = run("ingest", "orders", file, workspace=workspace)
    assert (busy.returncode, f"PID {os.getpid()}" in busy.stderr) == (75, True)
    assert run("ingest", "orders", file, workspace=workspace).returncode == 0


def test_a_client_in_the_same_process_is_not_written_under(workspace, tmp_path):
    (workspace.path / "driftdesk.toml").write_text("wait = 0\n")
    with duckdb.connect(workspace.path / "warehouse.duckdb"), pytest.raises(WorkspaceBusy):
        Workspace(workspace.path).ingest("orders", write_csv(tmp_path / "a.csv", orders(1, 10)))


@pytest.mark.skipif(os.geteuid() != 0, reason="needs to act as other users")
def test_a_group_shares_a_workspace_and_others_cannot_read_it():
    with tempfile.TemporaryDirectory() as folder:
        root, file = (
            Path(folder, "shared"),
            write_csv(Path(folder, "a.csv"), orders(1, 10, currency={3: "CAD"})),
        )
        os.chown(folder, 0, faults.GROUP)
        Path(folder).chmod(0o775)
        file.chmod(0o644)
        for user, step in enumerate(["create", "ingest", "approve and replay"], 60_001):
            assert finish(start(faults.as_user, user, [faults.GROUP], step, root, file)) == 0
        assert column(Workspace(root), "SELECT count(*) FROM landing.orders") == [10]
        assert [path for path in root.rglob("*") if path.stat().st_mode & 0o007] == []
        assert finish(start(faults.as_user, 60_009, [], "check", root, file)) == 2

        for path in [root, *root.rglob("*")]:
            path.chmod(path.stat().st_mode & ~0o222)
        other = write_csv(Path(folder, "b.csv"), orders(11, 10))
        other.chmod(0o644)
        assert finish(start(faults.as_user, 60_002, [faults.GROUP], "check", root, other)) == 0
        assert finish(start(faults.as_user, 60_002, [faults.GROUP], "ingest", root, other)) == 2
        assert column(Workspace(root), "SELECT count(*) FROM ledger.batches") == [1]
