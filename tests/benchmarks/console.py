"""Time the real console in a pseudo-terminal, on a very large workspace.

    .venv/bin/python tests/benchmarks/console.py [FOLDER]

The workspace has 200 sources, 20,000 batches and 1M quarantined rows. One source's batches
and the million rows are really ingested. The other sources are copies of the first one's ledger.
It is built in FOLDER, and used again if it is there already.
"""

import fcntl
import os
import pty
import select
import struct
import subprocess
import sys
import tempfile
import termios
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median

import duckdb
import numpy as np
import pyarrow as pa

from driftdesk import Workspace
from driftdesk.engine.contract.load import text_hash

SOURCES, BATCHES, QUARANTINED, RUNS = 200, 101, 1_000_000, 5
CONTRACT = """\
source: {source}
halt_above: 100%
fields:
  id: {{type: integer, required: true}}
  amount: {{type: integer, min: 0}}
  currency: {{type: string, values: [EUR, USD]}}
  note: {{type: string}}
"""
_COPIED = (
    "commits batches reports profiles findings incidents incident_batches incident_events".split()
)
# What is done, its key, and a text that only the filled screen has.
STEPS = [
    ("next source", "j", "feed_001 ·"),
    ("back up", "k", "feed_000 ·"),
    ("source screen", "2", "Batches ·"),
    ("field chart", "\r", "arrived"),
    ("report", "3", "Findings"),
    ("rows", "4", "1-50 of"),
    ("next group", "j", "1-50 of"),
    ("into records", "\r", ""),
    ("next record", "j", " row "),
    ("next page", "]", "51-100 of"),
    ("search box", "/", "in any case"),
    ("search", "n107\r", "1-50 of"),
    ("zoom", "z", ""),
    ("contract", "5", "first version"),
    ("audit log", "6", "Commit "),
    ("incidents", "7", "Timeline"),
    ("next incident", "j", "began"),
    ("home", "1", "Sources ·"),
    ("compare", "C", "(batch)"),
    ("palette", ":", "Commands"),
]


def table(first, rows, strange):
    random, ids = np.random.default_rng(first), np.arange(first, first + rows)
    currency = np.where(ids % 2, "EUR", "USD")
    currency[:strange] = np.where(ids[:strange] % 3, "MXN", "CAD")
    notes = np.char.add("n", ids.astype(str))
    amounts = random.integers(100, 9000, rows)
    return pa.table({"id": ids, "amount": amounts, "currency": currency, "note": notes})


def build(root):
    workspace, now = Workspace.create(root), datetime.now(UTC)
    names = [f"feed_{number:03d}" for number in range(SOURCES)]
    (root / "contracts" / "feed_000.yaml").write_text(CONTRACT.format(source="feed_000"))
    for number in range(BATCHES - 1):
        rows = table(number * 200, 200, 3 * (number == BATCHES - 2))
        workspace.ingest("feed_000", rows, at=now - timedelta(days=BATCHES - 1 - number))
    with duckdb.connect(root / "warehouse.duckdb") as db:
        copy_source(db, root, names[1:])
    workspace.ingest("feed_000", table(10**6, QUARANTINED, QUARANTINED))


def copy_source(db, root, names):
    """Each copy has the same batches and the same open incident, under numbers of its own."""
    db.execute("CREATE TEMP TABLE copies AS FROM range(1, ?) t(n)", [len(names) + 1])
    commits = db.sql("SELECT max(commit) FROM ledger.commits").fetchall()[0][0]
    incidents = db.sql("SELECT count(*) FROM ledger.incidents").fetchall()[0][0]
    changes = {
        "source": "printf('feed_%03d', n)",
        "batch": f"printf('b-%06d', batch[3:]::INT + n * {BATCHES - 1})",
        "incident": f"printf('i-%06d', incident[3:]::INT + n * {incidents})",
    } | {name: f"{name} + n * {commits}" for name in ("commit", "reported_in", "profiled_in")}
    for name in _COPIED:
        columns = db.table(f"ledger.{name}").columns
        chosen = ", ".join(changes.get(column, f'"{column}"') for column in columns)
        db.execute(
            f"INSERT INTO ledger.{name} SELECT {chosen} FROM ledger.{name}, copies ORDER BY n"
        )
    for number, name in enumerate(names, 1):
        text = CONTRACT.format(source=name)
        (root / "contracts" / f"{name}.yaml").write_text(text)
        db.execute(
            """INSERT INTO ledger.contracts SELECT commit + $3, $1, version, $4, $2,
                replace(model, 'feed_000', $1), edits
            FROM ledger.contracts WHERE source = 'feed_000'""",
            [name, text, number * commits, text_hash(text)],
        )
        for schema in ("landing", "quarantine"):
            db.execute(f"CREATE TABLE {schema}.{name} AS FROM {schema}.feed_000 LIMIT 3")


class Terminal:
    def __init__(self, root, size):
        self.master, slave = pty.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", size[1], size[0], 0, 0))
        command = [sys.executable, "-m", "driftdesk.cli", "tui", "-w", root]
        settings = {k: v for k, v in os.environ.items() if k not in ("COLUMNS", "LINES")}
        settings |= {"TERM": "xterm-256color", "LC_ALL": "C.UTF-8", "XDG_STATE_HOME": str(root)}
        self.started, self.cpu_before = time.perf_counter(), 0
        self.process = subprocess.Popen(
            command, stdin=slave, stdout=slave, stderr=slave, env=settings
        )
        os.close(slave)

    def cpu(self):
        """Seconds that the thread which answers keys has run, whatever else the machine does."""
        return int(Path(f"/proc/{self.process.pid}/schedstat").read_text().split()[0]) / 1e9

    def read(self, wait):
        return (
            os.read(self.master, 1 << 16) if select.select([self.master], [], [], wait)[0] else b""
        )

    def until(self, texts, since):
        """Seconds to the first byte, and to one of the texts, and of the CPU to the first byte."""
        seen, first, busy = b"", None, None
        while not (seen and any(text.encode() in seen for text in texts.split("|"))):
            if not (chunk := self.read(120)):
                raise SystemExit(f"The console never showed {texts!r}.")
            seen, first, busy = seen + chunk, first or time.perf_counter(), busy or self.cpu()
        return first - since, time.perf_counter() - since, busy - self.cpu_before

    def press(self, keys, texts):
        while self.read(0.4):
            pass
        since, self.cpu_before = time.perf_counter(), self.cpu()
        os.write(self.master, keys.encode())
        return self.until(texts, since)

    def idle_bytes(self, seconds):
        while self.read(1):
            pass
        end, sent = time.monotonic() + seconds, 0
        while (left := end - time.monotonic()) > 0:
            sent += len(self.read(left))
        return sent

    def close(self):
        os.write(self.master, b"\x03")
        while self.process.poll() is None:
            with suppress(OSError):
                self.read(0.1)
        os.close(self.master)


def walk(root, size, idle_seconds=0):
    """Open the console, take every step, and return the times of each."""
    terminal = Terminal(root, size)
    try:
        times = {"first frame": terminal.until("feed_000 ·", terminal.started)}
        if idle_seconds:
            sent = terminal.idle_bytes(idle_seconds)
            print(f"\n{size[0]}x{size[1]}: {sent:,} bytes sent in {idle_seconds} idle seconds")
        return times | {name: terminal.press(keys, texts) for name, keys, texts in STEPS}
    finally:
        terminal.close()


def measure(root, size):
    runs = [walk(root, size, idle_seconds=0 if run else 20) for run in range(RUNS)]
    times = {name: [run[name] for run in runs] for name in runs[0]}
    print(f"{f'median of {RUNS}, ms':16}{'answered':>10}{'filled':>10}{'its CPU':>10}")
    for name, found in times.items():
        answered, filled, busy = (median(each) * 1000 for each in zip(*found, strict=True))
        print(f"{name:16}{answered:10.0f}{filled:10.0f}{busy:10.0f}")


def main():
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(sys.argv[1] if len(sys.argv) > 1 else scratch).absolute()
        if not (root / "warehouse.duckdb").exists():
            build(root)
        sizes = "SELECT count(DISTINCT source) AS sources, count(*) AS batches, sum(quarantined)"
        print(
            Workspace(root).sql(f"{sizes}::BIGINT AS quarantined FROM ledger.batches").to_pylist()
        )
        for size in ((80, 24), (160, 48)):
            measure(root, size)


if __name__ == "__main__":
    main()
