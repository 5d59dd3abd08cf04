"""On a real standalone master with two workers, all on loopback."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pyspark
import pytest
from triage.test_landing_follows_deliveries import Story, compare_with_fresh_workspace

from driftdesk import DriftdeskError
from driftdesk.engine.api import InternalWorkspace as Workspace
from driftdesk.engine.model.actions import EditContract, Retract, Selection, Undo
from driftdesk.engine.model.fixes import Adopt, Fix, SetKey
from driftdesk.engine.views.rows import quarantined
from support import COMMAND, CONTRACT, assert_sound, orders, query, run, write_contract, write_csv

LOOPBACK = "127.0.0.1"
PARTS = 8


def free_port():
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return str(probe.getsockname()[1])


def wait_for(condition):
    deadline = time.monotonic() + 180
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """The master's address, the environment for a driver, and the workers' process groups."""
    folder, port = tmp_path_factory.mktemp("spark"), free_port()
    (folder / "spark-defaults.conf").write_text(
        f"spark.ui.enabled false\nspark.driver.host {LOOPBACK}\nspark.master.rest.enabled false\n"
        "spark.sql.shuffle.partitions 2\n"
    )
    home = Path(pyspark.__file__).parent
    settings = {"SPARK_HOME": home, "SPARK_CONF_DIR": folder, "SPARK_LOCAL_IP": LOOPBACK}
    env = {name: str(value) for name, value in settings.items()} | {
        "PYSPARK_PYTHON": sys.executable
    }
    master, log, daemons = f"spark://{LOOPBACK}:{port}", folder / "log", []

    def start(name, *arguments):
        command = [home / "bin/spark-class", f"org.apache.spark.deploy.{name}", "--host", LOOPBACK]
        with log.open("a") as out:
            daemons.append(
                subprocess.Popen(
                    [*command, "--webui-port", free_port(), *arguments],
                    env=os.environ | env,
                    stdout=out,
                    stderr=out,
                    start_new_session=True,
                )
            )

    try:
        start("master.Master", "--port", port)
        wait_for(lambda: "ALIVE" in log.read_text())
        for number in range(2):
            start("worker.Worker", "-c", "1", "-m", "1g", "-d", folder / f"work{number}", master)
        wait_for(lambda: log.read_text().count("Successfully registered") == 2)
        yield master, env, [daemon.pid for daemon in daemons[1:]]
    finally:
        for daemon in daemons:
            with suppress(ProcessLookupError):
                os.killpg(daemon.pid, signal.SIGKILL)
            daemon.wait()


def parts(folder, first, size=4000, bad=False):
    """With bad rows, a malformed line, and keys repeated across parts, identically and not."""
    folder.mkdir()
    for index in range(PARTS):
        start = first + index * size
        rows = orders(start, size, currency={start + 1: "CAD"}, amount={start + 2: -1})
        rows += orders(first + 5, 2, note={first + 6: f"clash {index}"})
        file = write_csv(
            folder / f"{index}.csv", [row | {"amount": -1} for row in rows] if bad else rows
        )
        file.write_text(file.read_text() + '1,"2\n')
    return folder


def tables(workspace):
    ordered = "FROM {}.orders ORDER BY _batch, _row"
    return [query(workspace, ordered.format(schema)) for schema in ("landing", "quarantine")]


def pair(tmp_path):
    both = [Workspace.create(tmp_path / name) for name in ("local", "on spark")]
    for workspace in both:
        write_contract(workspace, CONTRACT + "metrics:\n  revenue: sum(amount)\n")
    return both


def executors(groups):
    listed = subprocess.check_output(["ps", "-eww", "-o", "pid,pgid,args"], text=True)
    return [
        int(line.split()[0])
        for line in listed.splitlines()
        if "CoarseGrainedExecutorBackend" in line and int(line.split()[1]) in groups
    ]


def test_spark_gives_the_local_result_through_the_whole_loop(cluster, tmp_path):
    master, env, _ = cluster
    local, spark = both = pair(tmp_path)
    for workspace in both:
        workspace.ingest("orders", write_csv(tmp_path / "first.csv", orders(1, 100)), "2025-03-01")
    # Each overlaps the keys that have landed before it, and the last is held.
    folders = [
        parts(tmp_path / "a", 91),
        parts(tmp_path / "b", 32_081),
        parts(tmp_path / "c", 70_000, bad=True),
    ]
    arguments = ("ingest", "orders", *folders, "--at", "2025-03-02", "--json")
    expected = run(*arguments, workspace=local)
    done = run(*arguments, "--spark", master, workspace=spark, env=env)
    assert (done.returncode, done.stdout) == (1, expected.stdout), done.stderr
    statuses = [json.loads(line)["status"] for line in done.stdout.splitlines()]
    assert statuses == ["landed", "landed", "held"]
    assert tables(spark) == tables(local)
    assert len(list(spark.path.glob("parquet/orders/*/landing-*"))) == 2 * PARTS
    assert query(spark, 'SELECT count(*) FROM landing."orders.local"') == [(100,)]

    def everywhere(step):
        results = [step(workspace, Workspace(workspace.path)) for workspace in both]
        assert results[0] == results[1]
        assert tables(spark) == tables(local)

    everywhere(
        lambda _, workspace: workspace.view(quarantined, "orders", Selection(value="CAD"), 2, 5)
    )
    everywhere(lambda workspace, _: workspace.approve("orders", "currency", ["CAD"]))
    everywhere(lambda workspace, _: workspace.replay("orders"))
    everywhere(lambda _, workspace: workspace.perform(Undo(commit=workspace.log()[0].commit)))
    evolve = Fix(edits=[Adopt(field="gift"), SetKey(fields=["id", "currency"])])
    everywhere(
        lambda _, workspace: workspace.perform(EditContract(source="orders", edits=evolve.edits))
    )
    everywhere(lambda _, workspace: workspace.perform(Retract(batch="3"), "testing"))
    everywhere(lambda _, workspace: workspace.perform(Undo(commit=workspace.log()[0].commit)))
    assert_sound(spark)

    partial = shutil.copytree(spark.path, tmp_path / "partial", ignore=lambda *_: ["parquet"])
    assert "is missing" in Workspace(partial).verify()[0].problems[0]
    moved = Workspace(spark.path.rename(tmp_path / "moved"))
    assert Workspace(moved.path).verify()[0].problems == []
    assert tables(moved) == tables(local)
    with pytest.raises(DriftdeskError, match="Restore the workspace's parquet/"):
        Workspace(partial).verify()


def test_an_executor_killed_midway_changes_nothing(cluster, tmp_path):
    master, env, workers = cluster
    local, spark = pair(tmp_path)
    arguments = [
        "ingest",
        "orders",
        str(parts(tmp_path / "a", 1, 20_000)),
        "--at",
        "2025-03-02",
        "--json",
    ]
    command = [*COMMAND, *arguments, "--spark", master, "-w", str(spark.path)]
    with subprocess.Popen(
        command, env=os.environ | env, stdout=subprocess.PIPE, text=True
    ) as driver:
        wait_for(
            lambda: list(spark.path.glob("parquet/orders/*/landing-*")) or driver.poll() is not None
        )
        os.kill(executors(workers)[0], signal.SIGKILL)
        assert len(list(spark.path.glob("parquet/orders/*/keys-*"))) < PARTS
        printed = driver.communicate(timeout=300)[0]
    assert printed == run(*arguments, workspace=local).stdout
    assert tables(spark) == tables(local)


def test_a_failed_batch_publishes_nothing(cluster, tmp_path):
    master, env, _ = cluster
    spark, folder = pair(tmp_path)[1], parts(tmp_path / "a", 1, 10)
    (folder / "last.pdf").write_bytes(b"%PDF-1.7")
    done = run("ingest", "orders", folder, "--spark", master, workspace=spark, env=env)
    assert (done.returncode, "error: last.pdf is a PDF document" in done.stderr) == (2, True)
    assert list(spark.path.glob("parquet/orders/*")) == []
    assert query(spark, "SELECT count(*) FROM ledger.batches") == [(0,)]


@pytest.mark.parametrize("seed", [1, 4])  # A keyed source, and a change feed.
def test_landing_follows_from_deliveries_loaded_on_spark(cluster, tmp_path, monkeypatch, seed):
    for name, value in cluster[1].items():
        monkeypatch.setenv(name, value)
    compare_with_fresh_workspace(Story(tmp_path, seed, spark="local[1]"))
