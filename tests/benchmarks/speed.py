"""Speed and memory: `python tests/benchmarks/speed.py [CASE...]`. Run it on a quiet machine.

Unless a line says "in process", it times a whole process, and gives the median of the runs.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path
from statistics import median

import duckdb
import inventory
from peers import PEERS

from driftdesk import Workspace

DRIFTDESK = Path(sys.executable).with_name("driftdesk")
MILLION = 1_000_000
HISTORY = 28
START = datetime(2026, 7, 1, tzinfo=UTC)
TODAY = START + timedelta(days=HISTORY)
# A process inherits its parent's peak memory, so a small one stands in between.
TIMER = """
import resource, subprocess, sys, time
began = time.perf_counter()
assert subprocess.call(sys.argv[1:]) in (0, 1)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def timed(*command):
    """Seconds, peak memory in MB, and what it printed."""
    output = subprocess.check_output([sys.executable, "-c", TIMER, *map(str, command)], text=True)
    printed, _, costs = output.rstrip().rpartition("\n")
    seconds, kilobytes = map(float, costs.split())
    return seconds, kilobytes / 1024, printed


class Bench:
    def __init__(self, folder, runs):
        self.folder, self.runs, self.serial = folder, runs, count()

    def fresh(self, name):
        shutil.rmtree(self.folder / name, ignore_errors=True)
        return self.folder / name

    def rows(self, suffix, size, first=10 * MILLION, **options):
        path = self.folder / f"{next(self.serial)}.{suffix}"
        return inventory.write(path, first, size, **options)

    def with_history(self, suffix, rows=2000, **options):
        """A workspace of 28 daily batches."""
        workspace = Workspace.create(self.folder / f"history-{next(self.serial)}")
        (workspace.path / "contracts/items.yaml").write_text(inventory.CONTRACT)
        for day in range(HISTORY):
            file = self.rows(suffix, rows, 2 * MILLION + day * rows, **options)
            report = workspace.ingest("items", file, START + timedelta(days=day))
            assert report.status == "landed", report.findings
        return workspace

    def ingest(self, workspace, file, source="items"):
        """Into a copy of the workspace: seconds, MB and the report."""
        copy = shutil.copytree(workspace.path, self.fresh("copy"))
        os.sync()
        *costs, printed = timed(
            DRIFTDESK, "ingest", source, file, "--at", TODAY, "--json", "-w", copy
        )
        return *costs, json.loads(printed)

    def typical(self, workspace, file, source="items"):
        runs = [self.ingest(workspace, file, source) for _ in range(self.runs)]
        return median(run[0] for run in runs), max(run[1] for run in runs), runs[0][2]

    def in_process(self, *workspaces, **options):
        """Seconds for 1,000 rows into each. They take turns, so that noise falls on all alike."""
        seconds = [[] for _ in workspaces]
        for day in range(21):
            file = self.rows("csv", 1000, 50 * MILLION + next(self.serial) * 1000, **options)
            for workspace, own in zip(workspaces, seconds, strict=True):
                began = time.perf_counter()
                report = workspace.ingest("items", file, TODAY + timedelta(days=day))
                own.append(time.perf_counter() - began)
                assert report.status == "landed", report.findings
        return [median(own[1:]) for own in seconds]


def peers(bench):
    for suffix in ("jsonl", "csv", "parquet"):
        workspace, file = bench.with_history(suffix), bench.rows(suffix, MILLION)
        seconds = {name: [] for name in ("driftdesk", *PEERS)}
        for run in range(bench.runs):
            own, _, report = bench.ingest(workspace, file)
            assert report["status"] == "landed"
            seconds["driftdesk"].append(own)
            for name in PEERS if run == 0 else list(PEERS)[:-1]:  # Once is enough for Pydantic.
                bench.fresh("out").mkdir()
                script = Path(__file__).with_name("peers.py")
                taken, _, bad = timed(sys.executable, script, name, file, bench.folder / "out")
                assert name == "duckdb_unchecked" or int(bad) == report["rows"]["quarantined"]
                seconds[name].append(taken)
        own = median(seconds.pop("driftdesk"))
        others = [f"{n} {median(s):.2f} s (x{own / median(s):.2f})" for n, s in seconds.items()]
        yield f"1M rows of {suffix}: driftdesk {own:.2f} s; {'; '.join(others)}"


def ten_million(bench):
    workspace = bench.with_history("csv")
    one = bench.typical(workspace, bench.rows("csv", MILLION))
    ten = bench.ingest(workspace, bench.rows("csv", 10 * MILLION))
    assert ten[2]["status"] == "landed"
    yield f"10M rows of csv: {ten[0]:.1f} s (x{ten[0] / one[0]:.1f} of 1M), {ten[1]:.0f} MB"


def small(bench):
    young, file = bench.with_history("csv", 1000), bench.rows("csv", 1000)
    old = Workspace(shutil.copytree(young.path, bench.fresh("old")))
    _age(old, 5000)
    turns = [[bench.ingest(each, file)[0] for each in (young, old)] for _ in range(3 * bench.runs)]
    commands = map(median, zip(*turns, strict=True))
    inside = bench.in_process(young, old)
    for age, call, command in zip((HISTORY, 5000), inside, commands, strict=True):
        yield f"1,000 rows after {age:,} batches: {call * 1000:.0f} ms in process, {command:.2f} s"


def _age(workspace, batches):
    """Copy the history back in time, in SQL: that many real ingests take too long to repeat."""
    with duckdb.connect(workspace.path / "warehouse.duckdb") as db:
        first, known = db.execute("SELECT min(commit), count(*) FROM ledger.batches").fetchone()
        for copy in range(known // HISTORY, batches // HISTORY + 1):
            shift = f"+ {copy * HISTORY}"

            def renamed(column, shift=shift):
                return f"printf('b-%06d', {column}[3:]::INT {shift}) AS {column}"

            moved = f"commit {shift} AS commit, {renamed('batch')}"
            changes = {
                "ledger.commits": f"commit {shift} AS commit",
                **{
                    f"ledger.{name}": moved for name in ("moves", "reports", "profiles", "evidence")
                },
                "ledger.batches": f"""{moved}, reported_in {shift} AS reported_in,
                    profiled_in {shift} AS profiled_in, delivery || {copy} AS delivery,
                    arrived_at - INTERVAL {copy * HISTORY} DAY AS arrived_at""",
                "landing.items": f"""{renamed("_batch")}, _commit {shift} AS _commit,
                    item_id - {copy} * 100000 AS item_id,
                    _key_hash - {copy} * 100000 AS _key_hash""",
                "quarantine.items": f"{renamed('_batch')}, _commit {shift} AS _commit",
            }
            for table, replaced in changes.items():
                commit = "commit" if table.startswith("ledger") else "_commit"
                original = f"{table} WHERE {commit} BETWEEN {first} AND {first + HISTORY - 1}"
                db.execute(f"INSERT INTO {table} SELECT * REPLACE ({replaced}) FROM {original}")
            db.execute("CHECKPOINT")


def random_keys(bench):
    workspace = bench.with_history("csv", 1000, scattered=True)
    young = Workspace(shutil.copytree(workspace.path, bench.fresh("live")))
    backlog = bench.rows("parquet", 5 * MILLION, scattered=True)
    workspace.accept(
        workspace.ingest("items", backlog, START - timedelta(days=99)).batch, once=True
    )
    before, after = bench.in_process(young, workspace, scattered=True)
    yield f"1,000 random keys: {(after - before) * 200:.0f} ms more per million landed, in process"


def wide(bench):
    kinds = ["hash(range, {}) % 1000", "'v' || hash(range, {}) % 5", "hash(range, {}) % 9999 / 100"]
    for columns in (20, 500):
        cells = ", ".join(f"{kinds[n % 3].format(n)} AS c{n}" for n in range(columns))
        sizes = [*[1000] * 6, 14 * MILLION // columns, 70 * MILLION // columns]
        files = [bench.folder / f"wide-{day}.csv" for day in range(len(sizes))]
        for day, (file, rows) in enumerate(zip(files, sizes, strict=True)):
            duckdb.execute(
                f"COPY (SELECT {cells} FROM range({day * 1000}, {day * 1000 + rows})) TO '{file}'"
            )
        workspace = Workspace.create(bench.fresh(f"wide-{columns}"))
        workspace.infer("wide", files[0])
        for day, file in enumerate(files[:-2]):
            workspace.ingest("wide", file, TODAY - timedelta(days=6 - day))
        fewer, more = (bench.typical(workspace, file, "wide") for file in files[-2:])
        assert fewer[2]["status"] == more[2]["status"] == "landed"
        yield (
            f"{columns} columns: 14M cells {fewer[0]:.1f} s, 70M cells {more[0]:.1f} s"
            f" ({more[1]:.0f} MB)"
        )


def all_bad(bench):
    workspace = bench.with_history("csv")
    clean, bad = (bench.typical(workspace, bench.rows("csv", MILLION, bad=b)) for b in (0, 1))
    assert bad[2]["rows"]["quarantined"] == MILLION
    yield f"1M rows, every one bad: {bad[0]:.1f} s (x{bad[0] / clean[0]:.1f} of a clean batch)"


def replay(bench):
    workspace = bench.with_history("csv", bad=0)
    contract = workspace.path / "contracts/items.yaml"
    contract.write_text(inventory.CONTRACT + "halt_above: 100%\ndrift: {mute: [distribution]}\n")
    batch = workspace.ingest("items", bench.rows("csv", 100_000, bad=1), TODAY).batch
    workspace.accept(batch)
    contract.write_text(contract.read_text().replace("max: 50", "max: 99"))
    workspace.approve("items", "rarity", ["mythic"])
    seconds = []
    for _ in range(bench.runs):
        copy = shutil.copytree(workspace.path, bench.fresh("copy"))
        taken, _, printed = timed(DRIFTDESK, "replay", "items", "--json", "-w", copy)
        assert json.loads(printed)["rows"]["landed"] == 100_000
        seconds.append(taken)
    yield f"replay of 100,000 rows: {median(seconds):.2f} s"


def start_up(bench):
    yield f"driftdesk --help: {median(timed(DRIFTDESK, '--help')[0] for _ in range(9)):.2f} s"


CASES = {
    c.__name__: c for c in (peers, ten_million, small, random_keys, wide, all_bad, replay, start_up)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    for name in options.cases or CASES:
        with tempfile.TemporaryDirectory() as folder:
            for line in CASES[name](Bench(Path(folder), options.runs)):
                print(line, flush=True)
