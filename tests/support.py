"""What tests share: a small orders feed, the real command, and the row accounting."""

import csv
import json
import os
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from unittest.mock import patch

import duckdb

from driftdesk import cli
from driftdesk.engine.api import InternalWorkspace as Workspace

CONTRACT = """\
# Owned by checkout.
source: orders
version: 1
key: [id]
halt_above: 30%
fields:
  id: {type: integer, required: true}
  amount: {type: integer, required: true, unit: cents, min: 0}  # never a refund
  currency:
    type: string
    required: true
    values:
      - EUR  # the default
      - USD
  note: {type: string}
consumers:
  finance: [amount, currency]
"""
COMMAND = [sys.executable, "-m", "driftdesk.cli"]


def orders(first, count, **changes):
    """Rows with rising ids. `currency={3: "CAD"}` changes one cell of the order with id 3."""
    rows = [
        {"id": n, "amount": 500 + n * 37 % 900, "currency": ("EUR", "USD")[n % 2], "note": f"n{n}"}
        for n in range(first, first + count)
    ]
    for field, values in changes.items():
        for number, value in values.items():
            rows[number - first][field] = value
    return rows


def write_csv(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
    return path


def write_jsonl(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def write_contract(workspace, text, source="orders"):
    path = workspace.path / "contracts" / f"{source}.yaml"
    path.write_text(text, encoding="utf-8")
    return path


def run(*arguments, workspace=None, env=None, **options):
    """The real command, in a process of its own."""
    variables = os.environ | (env or {})
    if workspace:
        variables["DRIFTDESK_WORKSPACE"] = str(workspace.path)
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, env=variables, timeout=180, **options
    )


def run_here(*arguments, workspace):
    """As `run`, but in this process, which saves a second of imports."""
    variables, out, errors = {"DRIFTDESK_WORKSPACE": str(workspace.path)}, StringIO(), StringIO()
    with patch.dict(os.environ, variables), redirect_stdout(out), redirect_stderr(errors):
        code = cli._run([*map(str, arguments)])
    return subprocess.CompletedProcess(arguments, code, out.getvalue(), errors.getvalue())


def query(workspace, sql):
    """Through a plain DuckDB client."""
    with duckdb.connect(workspace.path / "warehouse.duckdb", read_only=True) as client:
        client.execute("SET TimeZone = 'UTC'")
        return client.execute(sql).fetchall()


def column(workspace, sql):
    return [row[0] for row in query(workspace, sql)]


def assert_sound(workspace):
    """Every row is accounted for, and landing is what the archive and the ledger say."""
    unbalanced = """SELECT batch FROM ledger.batches
        WHERE read <> landed + quarantined + held + discarded + retracted"""
    assert query(workspace, unbalanced) == []
    assert [
        problem for each in Workspace(workspace.path).verify() for problem in each.problems
    ] == []


def changes_of_every_kind(workspace, deliver):
    """Make each kind of change that a published copy must follow, and yield its name."""
    first = deliver(orders(1, 10, currency={3: "CAD"}, note={4: 'a,"b"\n€', 5: "\\."})).batch
    yield "a load"
    held = deliver(orders(11, 10, amount=dict.fromkeys(range(11, 18), -1))).batch
    last = deliver(orders(21, 10)).batch
    yield "a held batch"
    workspace.accept(held)
    yield "an accept"
    workspace.edit("orders", approve=[("currency", "CAD")], replay=True)
    yield "a replay"
    workspace.repair(first, "amount", scale=2)
    yield "a repair"
    workspace.undo(workspace.log()[0].commit)
    yield "an undo"
    path = workspace.path / "contracts" / "orders.yaml"
    wider = "  day: {type: date}\n  price: {type: decimal, scale: 2}\nconsumers"
    path.write_text(path.read_text().replace("consumers", wider) + "on_repeat: latest\n")
    deliver([row | {"day": "2025-03-01", "price": "1.50"} for row in orders(30, 3)])
    yield "new fields, and a key that is taken over"
    workspace.retract(last, why="testing")
    yield "a retraction"
    for batch in column(workspace, "SELECT DISTINCT _batch FROM landing.orders"):
        workspace.retract(batch, why="testing")
    yield "an empty table"
