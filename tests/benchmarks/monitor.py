"""Looking at a table of many days, beside `ingest` of its new day as Parquet and beside `status`.

python tests/benchmarks/monitor.py [--rows N] [--days N] [--only duckdb|postgres]
"""

import argparse
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, timedelta
from pathlib import Path

import duckdb

from driftdesk.engine.inputs.table_inputs import TableLocation
from driftdesk.engine.system import sql
from driftdesk.engine.tables import checksums

sys.path.insert(0, str(Path(__file__).parents[1]))
from servers import PostgresServer

RUNS = 5
FIRST_DAY = date(2024, 1, 1)
CONTRACT = """\
source: orders
key: [id]
fields:
  id: {type: integer, required: true}
  customer: {type: string, required: true}
  amount: {type: integer, required: true, min: 0}
  price: {type: decimal, scale: 2}
  currency: {type: string, values: [EUR, USD, GBP]}
  placed_at: {type: timestamp}
  day: {type: date}
"""
LOOKS = {
    "monitor": ["monitor", "--batch-by", "day"],
    "ingest --batch-by": ["ingest", "--backfill", "--batch-by", "day"],
    "ingest --cursor": ["ingest", "--cursor", "placed_at"],
}


def rows_of(first: int, days: int, size: int) -> str:
    """Return a query for some days of `size` rows, in the SQL that DuckDB and Postgres share."""
    low, high = first * size, (first + days) * size - 1
    return f"""SELECT n AS id, 'c' || n * 7919 % 50021 AS customer, n * 104729 % 9973 AS amount,
        CAST(n * 31337 % 9001 / 100.0 AS DECIMAL(9, 2)) AS price,
        CASE n * 613 % 1009 % 3 WHEN 0 THEN 'EUR' WHEN 1 THEN 'USD' ELSE 'GBP' END AS currency,
        to_timestamp(1704067200 + n * 86400.0 / {size}) AS placed_at,
        DATE '{FIRST_DAY}' + CAST((n - n % {size}) / {size} AS INTEGER) AS day
        FROM generate_series(CAST({low} AS BIGINT), {high}) s(n)"""


def timed(folder: Path, *arguments: object) -> tuple[float, float]:
    """Return the seconds on the clock, and those of CPU in this command but not in a server."""

    def cpu() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    command = [sys.executable, "-m", "driftdesk.cli", *map(str, arguments), "-w", str(folder)]
    used, began = cpu(), time.perf_counter()
    result = subprocess.run(command, capture_output=True, text=True)
    # Its days are long past, so a source can be overdue, but each batch must land.
    assert result.returncode < 2 and " held " not in result.stdout, result.stdout + result.stderr
    return time.perf_counter() - began, cpu() - used


def execute(database: str, statement: str) -> None:
    if database.startswith("postgres"):
        import psycopg

        with psycopg.connect(database, autocommit=True) as connection:
            connection.execute(statement)
    else:
        with duckdb.connect(database) as db:
            db.execute(statement)


def workspace(folder: Path, contract: str = CONTRACT) -> Path:
    (folder / "contracts").mkdir(parents=True)
    (folder / "contracts" / "orders.yaml").write_text(contract)
    return folder


def scans(database: str) -> tuple[float, float]:
    """Time the query that finds a table unchanged, and an aggregate of its key and cursor."""
    times: tuple[list[float], list[float]] = ([], [])
    with sql.scratch() as db, TableLocation(database, "orders").opened(db) as table:
        plain = f"SELECT count(*), sum(id), max(placed_at) FROM {table.relation}"
        for _ in range(3 * RUNS):
            began = time.perf_counter()
            checksums.of_whole(table)
            between = time.perf_counter()
            table.database.rows(plain)
            times[0].append(between - began)
            times[1].append(time.perf_counter() - between)
    return statistics.median(times[0]), statistics.median(times[1])


def measure(root: Path, database: str, days: int, size: int) -> None:
    execute(database, f"CREATE TABLE orders AS {rows_of(0, days - 1, size)}")
    execute(database, "CREATE TABLE other (n INTEGER)")
    if database.startswith("postgres"):
        execute(database, "ALTER TABLE orders ADD PRIMARY KEY (id)")
        execute(database, "VACUUM ANALYZE orders")
    files = [root / f"orders-{FIRST_DAY + timedelta(n)}.parquet" for n in range(days - 1 + RUNS)]
    with duckdb.connect() as db:
        for number, file in enumerate(files):
            db.execute(f"COPY ({rows_of(number, 1, size)}) TO '{file}'")
    # A cursor's first batch is the whole table, beside which any day is too small and too late.
    contracts = {"ingest --cursor": f"{CONTRACT}drift: {{mute: [volume, distribution, stale]}}"}
    folders = {
        name: workspace(root / name, contracts.get(name, CONTRACT)) for name in ("files", *LOOKS)
    }
    times: dict[tuple[str, str], list[tuple[float, float]]] = {}

    def run(case: str, *delivered: Path) -> None:
        commands = {
            name: [verb, "orders", "--from", database, "--table", "orders", *options]
            for name, (verb, *options) in LOOKS.items()
        }
        commands["files"] = ["ingest", "orders", "--backfill", *delivered]
        for name, command in commands.items():
            if name == "files" and not delivered:
                found = timed(folders["monitor"], "status")
            else:
                found = timed(folders[name], *command)
            times.setdefault((case, name), []).append(found)

    run("the first run", *files[: days - 1])
    for number in range(days - 1, days - 1 + RUNS):
        execute(database, f"INSERT INTO orders {rows_of(number, 1, size)}")
        run("one new day", files[number])
        execute(database, "INSERT INTO other VALUES (1)")
        run("another table changed")
        run("nothing new")
    medians = {
        key: [*map(statistics.median, zip(*runs, strict=True))] for key, runs in times.items()
    }
    for (case, name), (clock, cpu) in medians.items():
        if name != "files":
            base = medians[case, "files"][0]
            beside = "ingest of Parquet" if case in ("the first run", "one new day") else "status"
            print(
                f"  {case:22}{name:18}{clock:7.2f} s ({cpu:.2f} s CPU)"
                f"{clock / base:6.2f} times {beside} ({base:.2f} s)"
            )
    ours, plain = scans(database)
    print(f"  the scan of an unchanged table: {ours * 1000:.1f} ms, {ours / plain:.2f} times plain")


@contextmanager
def database_in(kind: str) -> Iterator[str]:
    with tempfile.TemporaryDirectory(prefix="driftdesk-") as folder:
        if kind == "duckdb":
            yield f"{folder}/shop.duckdb"
            return
        server = PostgresServer(Path(folder))
        server.start()
        try:
            yield server.url("postgres")
        finally:
            server.stop()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=500_000)
    parser.add_argument("--days", type=int, default=100)
    parser.add_argument("--runs", type=int, default=RUNS)
    parser.add_argument("--only", choices=["duckdb", "postgres"])
    given = parser.parse_args()
    RUNS = given.runs
    for kind in [given.only] if given.only else ["duckdb", "postgres"]:
        print(f"{kind}, {given.rows:,} rows in {given.days} days, median of {RUNS}:", flush=True)
        with database_in(kind) as url, tempfile.TemporaryDirectory(prefix="driftdesk-") as scratch:
            measure(Path(scratch), url, given.days, given.rows // given.days)
