"""What publishing adds to `driftdesk ingest`: python tests/benchmarks/publish.py [URL]...

A folder is always measured. Times are CPU seconds of the whole command, as the median of its runs.
"""

import resource
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path
from statistics import median

import duckdb

from driftdesk import Workspace

RUNS, BEFORE = 5, 1_000_000
ROWS = """SELECT range AS id, TIMESTAMPTZ '2025-03-01' + to_seconds(range) AS at,
    md5(range::VARCHAR)[:12] AS customer,
    ['EUR', 'USD', 'GBP'][1 + (hash(range, 1) % 3)::INT] AS currency,
    (hash(range, 2) % 50000)::INT AS amount, (hash(range, 3) % 1000) / 10 AS weight,
    hash(range, 4) % 2 = 0 AS gift, 'sku-' || hash(range, 5) % 5000 AS sku FROM range({}, {})"""
FIELDS = """{id: {type: integer}, at: {type: timestamp}, customer: {type: string},
  currency: {type: string}, amount: {type: integer}, weight: {type: number},
  gift: {type: boolean}, sku: {type: string}}"""


def cpu_of_ingest(folder: Path, source: str, first: int, rows: int) -> float:
    file = folder / "batch.csv"
    duckdb.execute(f"COPY ({ROWS.format(first, first + rows)}) TO '{file}'")
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-m", "driftdesk.cli", "ingest", source, file, "-w", folder]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main(folder: Path, places: list[str]) -> None:
    """Each destination has a source of its own, and they take turns."""
    sources = {place: f"bench_{uuid.uuid4().hex[:8]}" for place in ["", *places]}
    settings = [f'{source} = "{place}"' for place, source in sources.items() if place]
    (folder / "driftdesk.toml").write_text("\n".join(["[publish]", *settings]))
    workspace, first = Workspace.create(folder), 0
    for source in sources.values():
        contract = f"source: {source}\nkey: [id]\ndrift: {{mute: [volume]}}\nfields: {FIELDS}"
        (folder / "contracts" / f"{source}.yaml").write_text(contract)
    for rows, runs in ((BEFORE, 1), (1_000, RUNS), (100_000, RUNS)):
        times: dict[str, list[float]] = {place: [] for place in sources}
        for _ in range(runs):
            for place, source in sources.items():
                times[place].append(cpu_of_ingest(folder, source, first, rows))
            first += rows
        alone = median(times[""])
        added = [f"{p.partition(':')[0]} {median(times[p]) / alone - 1:+.0%}" for p in places]
        print(f"{rows:>9,} rows: {alone:.2f} s alone; {', '.join(added)}", flush=True)
    assert not any(copy.commits_behind for each in workspace.status() for copy in each.published)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), ["folder", *sys.argv[1:]])
