"""What publishing adds to `driftdesk ingest`: python tests/benchmarks/publish.py [URL]...

A folder is always measured. Each command is split into the CPU time of publishing and the rest.
"""

import subprocess
import sys
import tempfile
import uuid
from pathlib import Path
from statistics import median

import duckdb

from driftdesk import Workspace

RUNS, BEFORE = 3, 1_000_000
ROWS = """SELECT range AS id, TIMESTAMPTZ '2025-03-01' + to_seconds(range) AS at,
    md5(range::VARCHAR)[:12] AS customer,
    ['EUR', 'USD', 'GBP'][1 + (hash(range, 1) % 3)::INT] AS currency,
    (hash(range, 2) % 50000)::INT AS amount, (hash(range, 3) % 1000) / 10 AS weight,
    hash(range, 4) % 2 = 0 AS gift, 'sku-' || hash(range, 5) % 5000 AS sku FROM range({}, {})"""
FIELDS = """{id: {type: integer}, at: {type: timestamp}, customer: {type: string},
  currency: {type: string}, amount: {type: integer}, weight: {type: number},
  gift: {type: boolean}, sku: {type: string}}"""


TIMED = """
import time
from driftdesk import cli

def run_timed(arguments, run_command=cli._run):
    from driftdesk.engine.ops import run

    def catch_up(store, publish=run.catch_up):
        loaded = time.process_time()
        publish(store)
        print(loaded, time.process_time() - loaded)

    run.catch_up = catch_up
    return run_command(arguments)

cli._run = run_timed
cli.main()
"""


def ingest(folder: Path, source: str, first: int, rows: int) -> tuple[float, float]:
    """The seconds of the load, and of publishing it."""
    file = folder / "batch.csv"
    duckdb.execute(f"COPY ({ROWS.format(first, first + rows)}) TO '{file}'")
    command = [sys.executable, "-c", TIMED, "ingest", source, file, "-w", folder]
    loading, publishing = subprocess.check_output(command, text=True).split()[:2]
    return float(loading), float(publishing)


def prepare(folder: Path, source: str, place: str) -> Workspace:
    (folder / "driftdesk.toml").write_text(f'[publish]\n{source} = "{place}"')
    workspace = Workspace.create(folder)
    contract = f"source: {source}\nkey: [id]\ndrift: {{mute: [volume]}}\nfields: {FIELDS}"
    (folder / "contracts" / f"{source}.yaml").write_text(contract)
    return workspace


def measure(folder: Path, place: str) -> None:
    source, first = f"bench_{uuid.uuid4().hex[:8]}", 0
    workspace = prepare(folder, source, place)
    for rows, runs in ((1_000, RUNS), (BEFORE, 1), (1_000, RUNS), (100_000, RUNS)):
        times = [ingest(folder, source, first + run * rows, rows) for run in range(runs)]
        loading, publishing = map(median, zip(*times, strict=True))
        print(
            f"{place.partition(':')[0]}: {rows:,} rows onto {first:,}: {loading:.2f} s"
            f" + {publishing:.2f} s ({publishing / loading:.0%})",
            flush=True,
        )
        first += rows * runs
    assert not workspace.status()[0].published[0].commits_behind


if __name__ == "__main__":
    for each in ["folder", *sys.argv[1:]]:
        with tempfile.TemporaryDirectory() as scratch:
            measure(Path(scratch), each)
