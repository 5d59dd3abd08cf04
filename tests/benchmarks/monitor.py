"""`monitor` on a large table, beside `ingest` of the same batch as Parquet and beside `status`.

python tests/benchmarks/monitor.py [--rows N] [--postgres URL]
"""

import argparse
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb

BATCH, RUNS = 100_000, 3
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
"""


def rows_of(first: int, loads: int) -> str:
    """In the SQL that DuckDB and Postgres share."""
    low, high = first * BATCH, (first + loads) * BATCH - 1
    return f"""SELECT n AS id, 'c' || n * 7919 % 50021 AS customer, n * 104729 % 9973 AS amount,
        CAST(n * 31337 % 9001 / 100.0 AS DECIMAL(9, 2)) AS price,
        CASE n * 613 % 1009 % 3 WHEN 0 THEN 'EUR' WHEN 1 THEN 'USD' ELSE 'GBP' END AS currency,
        to_timestamp(1700000000 + n * 0.864) AS placed_at,
        CAST(1700086400 + (n - n % {BATCH}) / {BATCH} * 86400 AS BIGINT) || '.5' AS _dlt_load_id
        FROM generate_series(CAST({low} AS BIGINT), {high}) s(n)"""


def timed(folder: Path, *arguments: object) -> tuple[float, float]:
    """Seconds of CPU in this command, and on the clock."""

    def cpu() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    command = [sys.executable, "-m", "driftdesk.cli", *map(str, arguments), "-w", str(folder)]
    used, began = cpu(), time.perf_counter()
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode < 2, result.stderr
    return cpu() - used, time.perf_counter() - began


def main(root: Path, rows: int, url: str | None) -> None:
    loads, database = rows // BATCH, url or str(root / "shop.duckdb")

    def execute(statement: str) -> None:
        if url:
            import psycopg

            with psycopg.connect(url, autocommit=True) as connection:
                connection.execute(statement)
        else:
            with duckdb.connect(database) as db:
                db.execute(statement)

    execute(f"CREATE TABLE orders AS {rows_of(0, loads)}")
    if url:
        execute("CREATE INDEX ON orders (_dlt_load_id); CREATE INDEX ON orders (id)")
        execute("VACUUM ANALYZE orders")
    watched, loaded = root / "watched", root / "loaded"
    for folder in (watched, loaded):
        (folder / "contracts").mkdir(parents=True)
        (folder / "contracts" / "orders.yaml").write_text(CONTRACT)
    monitor = ["monitor", "orders", "--from", database, "--table", "orders"]
    times = {"monitor, the first run": [timed(watched, *monitor)]}
    # With the same history, as the detectors' work depends on it.
    with duckdb.connect() as db:
        for number in range(loads + RUNS):
            file = root / f"orders-{time.strftime('%F', time.gmtime(1700086400 + number * 86400))}"
            query = f"SELECT * EXCLUDE (_dlt_load_id) FROM ({rows_of(number, 1)})"
            db.execute(f"COPY ({query}) TO '{file}.parquet'")
    files = sorted(root.glob("*.parquet"))
    times["ingest, the same rows"] = [
        timed(loaded, "ingest", "orders", "--backfill", *files[:loads])
    ]
    for number in range(loads, loads + RUNS):
        execute(f"INSERT INTO orders {rows_of(number, 1)}")
        for name, folder, command in [
            ("monitor, one new batch", watched, monitor),
            ("ingest, that batch", loaded, ["ingest", "orders", "--backfill", files[number]]),
            ("monitor, nothing new", watched, monitor),
            ("status", watched, ["status"]),
        ]:
            times.setdefault(name, []).append(timed(folder, *command))
    for name, runs in times.items():
        cpu, clock = map(statistics.median, zip(*runs, strict=True))
        print(f"{name:26}{cpu:8.2f} s CPU{clock:8.2f} s")
    for path in (*root.glob("*.duckdb"), *root.glob("*/warehouse.duckdb")):
        print(f"{path.relative_to(root)!s:26}{path.stat().st_size / 1e6:8.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--postgres", metavar="URL", help="An empty database. Default: DuckDB.")
    parser.add_argument("--keep", type=Path, help="Work in this folder, and leave it.")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="driftdesk-") as scratch:
        main(given.keep or Path(scratch), given.rows, given.postgres)
