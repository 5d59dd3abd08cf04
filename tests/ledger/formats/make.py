"""Store a workspace in the installed release's format, for later ones to prove that they open it.

Run it once when a format is new, and never again for that format. It needs the spark extra.
"""

import csv
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from random import Random

import duckdb

SOURCE = """\
source: {}
key: [id]
halt_above: 30%
fields:
  id: {{type: integer, required: true}}
  salary: {{type: integer}}
  currency: {{type: string, values: [EUR, USD]}}
"""


def driftdesk(command):
    done = subprocess.run([sys.executable, "-m", "driftdesk.cli", *command.split()])
    assert done.returncode in (0, 1), command


def write(name, first, factor=1, strange=()):
    random = Random(first)
    Path(name).parent.mkdir(exist_ok=True)
    with Path(name).open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["id", "salary", "currency", "note"])
        for n in range(100):
            currency = strange[n] if n < len(strange) else random.choice(["EUR", "USD"])
            rows.writerow([first + n, round(random.gauss(51_000, 4000)) * factor, currency, "n"])
    return name


def build():
    driftdesk("init")
    for source in ("staff", "sparked"):
        Path(f"workspace/contracts/{source}.yaml").write_text(SOURCE.format(source))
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


def anonymous(member):
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member


if __name__ == "__main__":
    here = Path(__file__).absolute().parent
    os.environ |= {"DRIFTDESK_USER": "on-call", "DRIFTDESK_WORKSPACE": "workspace"}
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        build()
        with duckdb.connect("workspace/warehouse.duckdb", read_only=True) as db:
            [(version,)] = db.sql("FROM ledger.format").fetchall()
        with tarfile.open(here / f"format-{version}-spark.tar.xz", "x:xz") as archive:
            archive.add("workspace", filter=anonymous)
