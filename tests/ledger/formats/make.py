"""Store a workspace in the installed release's format, for later ones to prove that they open it.

    python tests/ledger/formats/make.py plain | monitored | spark

Run each once when a format is new, and never again for that format. The last needs the spark extra.
Beside the workspace, the archive has `shown.json`: what the release's commands printed for it.
"""

import csv
import json
import os
import shlex
import sys
import tarfile
import tempfile
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path
from random import Random

import duckdb

from driftdesk import cli

SOURCE = """\
source: {}
key: [id]
halt_above: 30%
fields:
  id: {{type: integer, required: true}}
  salary: {{type: integer}}
  currency: {{type: string, values: [EUR, USD]}}
"""


def driftdesk(command, exits=(0, 1)):
    with redirect_stdout(StringIO()) as output:
        code = cli._run(shlex.split(command))
    assert code in exits, command
    return output.getvalue()


def printed(command):
    return [json.loads(line) for line in driftdesk(f"{command} --json").splitlines()]


def execute(database, statements):
    with duckdb.connect(f"workspace/{database}") as db:
        db.execute(statements)


def declare(*sources):
    driftdesk("init")
    for source in sources:
        Path(f"workspace/contracts/{source}.yaml").write_text(SOURCE.format(source))


def write(name, first, factor=1, strange=()):
    random = Random(first)
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    with Path(name).open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["id", "salary", "currency", "note"])
        for n in range(100):
            currency = strange[n] if n < len(strange) else random.choice(["EUR", "USD"])
            rows.writerow([first + n, round(random.gauss(51_000, 4000)) * factor, currency, "n"])
    return name


def build_spark():
    declare("staff", "sparked")
    for day in range(1, 12):  # Batches 1 to 11. The last two are held.
        file = write(f"{day}.csv", day * 100, 100 if day > 9 else 1, ["CAD", "MXN"] * (day == 2))
        driftdesk(f"ingest staff {file} --at 2025-03-{day:02d}")
    driftdesk("approve staff currency CAD --replay")
    driftdesk("repair 10 salary --scale 0.01")
    driftdesk("repairs staff --stop 1")
    for day in (1, 2):  # Batches 12 and 13.
        for part in (0, 1):
            write(f"day-{day}/{part}.csv", day * 1000 + part * 100, strange=["CAD", "MXN"])
        driftdesk(f"ingest sparked day-{day} --spark local[1] --at 2025-03-0{day}")
    driftdesk("approve sparked currency CAD --replay")


def build_plain():
    """Each way of loading has a source, and each source has something left to carry on from."""
    declare("staff", "dropped", "sliced")
    # Batches 1 to 11. The last two are a hundred times too large, and the last stays held.
    for day in range(1, 12):
        file = write(f"{day}.csv", day * 100, 100 if day > 9 else 1, ["CAD", "MXN"] * (day == 2))
        driftdesk(f"ingest staff {file} --at 2025-03-{day:02d}")
    driftdesk("approve staff currency CAD --replay --why 'launch in Canada'")
    driftdesk("repair 10 salary --scale 0.01 --why 'sent in cents'")
    driftdesk("ack i-1 --why 'asked payroll'")

    # Batches 12 and 13. The second is retracted, and its file stays in the inbox.
    settings = '[inboxes]\ndropped = "inbox/*.csv"\n\n[watch]\nsettle = "0.1s"\n'
    Path("workspace/driftdesk.toml").write_text(settings)
    write("workspace/inbox/1-kept.csv", 100)
    write("workspace/inbox/2-retracted.csv", 200)
    Path("workspace/inbox/3-unreadable.csv").write_bytes(b"\x1f\x8b\x08 cut short")
    driftdesk("watch --once", exits=[2])
    driftdesk("retract 13 --why 'a test file'")

    # Batches 14 and 15. With no key, a row that the cursor took twice would land twice.
    events = "source: events\nfields:\n  n: {type: integer}\n  what: {type: string}\n"
    Path("workspace/contracts/events.yaml").write_text(events)
    execute("app.duckdb", "CREATE TABLE events (n INTEGER, what TEXT)")
    for rows in ("(1, 'a'), (2, 'b'), (NULL, 'c')", "(2, 'd'), (3, 'e')"):
        execute("app.duckdb", f"INSERT INTO events VALUES {rows}")
        driftdesk("ingest events --from workspace/app.duckdb --table events --cursor n")

    # Batches 16 and 17. One row has no id.
    execute(
        "app.duckdb",
        """CREATE TABLE hires AS SELECT nullif(n, 7) AS id, 50000 + n AS salary,
        'EUR' AS currency, DATE '2025-03-01' + (n // 10)::INT AS day FROM range(20) rows(n)""",
    )
    driftdesk("ingest sliced --from workspace/app.duckdb --table hires --batch-by day")


def build_monitored():
    """A table with one fix that driftdesk has applied, and one that waits as SQL."""
    declare("staff")
    execute(
        "shop.duckdb",
        """CREATE TABLE staff AS SELECT n AS id, 47000 + n * 7919 % 8000 AS salary,
            if(n = 45, 'MXN', ['EUR', 'USD'][n % 2 + 1]) AS currency, 'load-' || n // 20 AS load_id
            FROM range(20, 80) rows(n);
        CREATE TABLE rejects (id INT, salary TEXT, currency TEXT, load_id TEXT, error TEXT);
        INSERT INTO rejects VALUES (1, '50001', 'CAD', 'load-3', 'unknown currency'),
            (2, '50002', 'CAD', 'load-3', 'unknown currency'),
            (3, 'n/a', 'EUR', 'load-2', 'not a number')""",
    )
    shop = Path("workspace/shop.duckdb").absolute()
    driftdesk(
        f"monitor staff --from {shop} --table staff --batch-by load_id --quarantine-table rejects"
    )
    execute("shop.duckdb", "DELETE FROM staff WHERE id = 59")
    driftdesk("monitor staff --write")
    driftdesk("repair 1 salary --scale 2 --where 'id < 25' --why 'half a year'")
    driftdesk("monitor staff")
    driftdesk("approve staff currency CAD --replay --why 'launch in Canada'")


def shown():
    """What each command that only reads prints for the workspace, by its command line."""
    sources = printed("status")  # It comes first, as it opens the incidents of overdue sources.
    commands = ["status", "incidents --all", "log --limit 1000"]
    for source in (status["source"] for status in sources):
        commands += [f"quarantine {source}", f"repairs {source}"]
    for incident in printed("incidents --all"):
        commands.append(f"incident {incident['incident']}")
    for batch in printed("sql 'SELECT batch FROM ledger.batches ORDER BY batch'"):
        commands.append(f"report {batch['batch']}")
    tables = """SELECT table_schema || '.' || table_name AS name FROM information_schema.tables
        WHERE table_schema IN ('landing', 'quarantine') AND table_name NOT LIKE '%.local'
        AND NOT (table_schema = 'landing' AND table_name IN (SELECT source FROM ledger.monitors))
        ORDER BY name"""
    for table in printed(f"sql {shlex.quote(tables)}"):
        commands.append(f"sql 'FROM {table['name']} ORDER BY _batch, _row'")
    return {command: printed(command) for command in commands}


def anonymous(member):
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member


BUILDERS = {"plain": build_plain, "monitored": build_monitored, "spark": build_spark}

if __name__ == "__main__":
    here, kind = Path(__file__).absolute().parent, sys.argv[1]
    os.environ |= {"DRIFTDESK_USER": "on-call", "DRIFTDESK_WORKSPACE": "workspace"}
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        BUILDERS[kind]()
        Path("shown.json").write_text(json.dumps(shown()))
        with duckdb.connect("workspace/warehouse.duckdb", read_only=True) as db:
            [(version,)] = db.sql("FROM ledger.format").fetchall()
        with tarfile.open(here / f"format-{version}-{kind}.tar.xz", "x:xz") as archive:
            for name in ("workspace", "shown.json"):
                archive.add(name, filter=anonymous)
