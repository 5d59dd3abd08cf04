"""Seeded random sequences of a loader's writes and an operator's actions on a monitored table.

After each step, the DuckDB tables and what the public API says of them must agree with a model.
For a long run: SEQUENCES=0-500 pytest tests/triage/test_monitored_state_machine.py
"""

import os
from collections import Counter
from dataclasses import astuple, replace
from itertools import count
from random import Random

import duckdb
import pytest
from triage.monitored_model import MonitoredModel, Row

from driftdesk import DriftdeskError
from driftdesk.engine.api import InternalWorkspace as Workspace
from support import write_contract

# What detectors make of random rows is not the model's business.
CONTRACT = """\
source: orders
key: [id]
halt_above: 100%
drift:
  mute: [broken_relation, constant, distribution, missing_field, null_rate, precision_loss,
         renamed_field, stale, swapped_fields, unit_change, vanished_value, volume]
fields:
  id: {type: integer, required: true}
  amount: {type: integer, min: 0}
  currency: {type: string, values: [EUR]}
  note: {type: string}
"""
TABLES = """
CREATE TABLE orders (id BIGINT, amount BIGINT, currency TEXT, note TEXT, load_id INT);
CREATE TABLE rejects (id BIGINT, amount BIGINT, currency TEXT, note TEXT, load_id INT, error TEXT)
"""
DAMAGE = ("vanished_rows", "rewritten_rows")
STEPS = 12
FIRST, LAST = map(int, os.environ.get("SEQUENCES", "0-4").split("-"))


class Machine:
    """Each step does one thing to the tables or the workspace, and then the same to the model."""

    def __init__(self, folder, seed):
        self.random, self.model, self.ids = Random(seed), MonitoredModel(), count(1)
        self.database = folder / "shop.duckdb"
        self.workspace = Workspace.create(folder / "workspace")
        self.patches = {}  # By commit, those that have not been undone.
        write_contract(self.workspace, CONTRACT)
        self.execute(TABLES)

    def execute(self, statement, *values):
        with duckdb.connect(self.database) as db:
            return db.execute(statement, values).fetchall()

    def maybe(self, chance):
        return self.random.random() < chance

    def some_load(self):
        return self.random.randint(1, self.model.loads)

    def monitor(self):
        self.workspace.monitor(
            "orders",
            self.database,
            table="orders",
            batch_by="load_id",
            quarantine_table="rejects",
            write=True,
            full=self.maybe(0.2),
        )

    def damage(self):
        """The open incidents about rows that vanished or were rewritten."""
        return [found for found in self.workspace.incidents() if found.finding.kind in DAMAGE]

    def dismiss_damage(self):
        for incident in self.damage():
            self.workspace.dismiss(incident.incident, why="the loader meant it")

    # The loader's steps.

    def new_row(self):
        amount = self.random.choice([1, 2, 3, -1])
        currency = self.random.choice(["EUR", "EUR", "EUR", "CAD", "MXN"])
        return Row(next(self.ids), amount, currency, "new", self.model.loads)

    def land(self, row):
        self.execute("INSERT INTO orders VALUES (?, ?, ?, ?, ?)", *astuple(row))
        self.model.landed[row.id] = row

    def reject(self, row):
        self.execute("INSERT INTO rejects VALUES (?, ?, ?, ?, ?, 'refused')", *astuple(row))
        self.model.reject(row)

    def append(self):
        """Add a load, or grow the last. Some bad rows land, and some good ones are rejected."""
        if not self.model.loads or self.maybe(0.7):
            self.model.loads += 1
            self.land(replace(self.new_row(), amount=1, currency="EUR"))
        for _ in range(self.random.randint(2, 5)):
            row = self.new_row()
            if self.maybe(0.2 if self.model.passes(row) else 0.7):
                self.reject(row)
            else:
                self.land(row)
        self.monitor()

    def resend(self):
        """Land a good row with the key of one that was rejected, which must then stay there."""
        waiting = [row for row in self.model.rejects.values() if row.id not in self.model.landed]
        if waiting:
            rejected = self.random.choice(waiting)
            self.land(Row(rejected.id, 1, "EUR", "sent again", self.model.loads))
            self.monitor()

    def good_row(self):
        """A change to a row that breaks a rule could count as a fix, and not as damage."""
        rows = [row for row in self.model.landed.values() if self.model.passes(row)]
        return self.random.choice(rows) if rows else None

    def change(self, row, new):
        """Update a landed row, or delete it if there is no new one."""
        if new:
            self.execute("UPDATE orders SET amount = ? WHERE id = ?", new.amount, row.id)
            self.model.landed[row.id] = new
        else:
            self.execute("DELETE FROM orders WHERE id = ?", row.id)
            del self.model.landed[row.id]

    def expect_damage(self, kind, row):
        self.monitor()
        found = [(i.finding.kind, i.finding.rows, i.batches) for i in self.damage()]
        assert found == [(kind, 1, [f"b-{row.load:06d}"])]

    def update(self):
        """The incident must end, either when the row is put back or when it is dismissed."""
        if row := self.good_row():
            self.change(row, replace(row, amount=row.amount + 1))
            self.expect_damage("rewritten_rows", row)
            if self.maybe(0.6):
                self.change(row, row)
                self.monitor()
            else:
                self.dismiss_damage()

    def delete(self):
        if row := self.good_row():
            self.change(row, None)
            self.expect_damage("vanished_rows", row)
            if self.maybe(0.6):
                self.land(row)
                self.monitor()
            else:
                self.dismiss_damage()

    # The operator's steps.

    def record(self, patch):
        """The log must have the patch, with the rows that it brought in and changed."""
        if patch:
            [entry] = self.workspace.log(limit=1)
            assert entry.commit not in self.patches
            diff = entry.landed_diff
            logged = (diff.entered, diff.left, diff.changed) if diff else (0, 0, 0)
            assert logged == (len(patch.moved), 0, len(patch.updated))
            self.patches[entry.commit] = patch

    def approve(self):
        currency, replay = self.random.choice(["CAD", "MXN"]), self.maybe(0.6)
        self.workspace.edit("orders", approve=[("currency", currency)], replay=replay)
        self.record(self.model.approve(currency, replay))
        if not replay:  # Rejects keep their old reasons until they are validated.
            self.compare(validated=False)
            self.replay_load(None)

    def replay(self):
        self.replay_load(self.some_load() if self.maybe(0.5) else None)

    def replay_load(self, load):
        """None stands for every load. A row that never had a fault moves only if it is chosen."""
        reason = self.random.choice([None, "refused"])
        self.workspace.replay("orders", load and str(load), value=reason)
        rows = [row for row in self.model.rejects.values() if load in (None, row.load)]
        self.record(self.model.replay([row for row in rows if reason or self.model.faults[row.id]]))

    def repair(self):
        load, name = self.some_load(), self.random.choice(["scale", "abs"])
        how = {"scale": 10} if name == "scale" else {"sql": "abs(amount)"}
        self.workspace.repair(str(load), "amount", **how)
        self.record(self.model.repair(load, name))

    def discard(self):
        if self.model.rejects:
            load = self.random.choice(list(self.model.rejects.values())).load
            self.workspace.discard("orders", str(load), why="testing")
            self.record(self.model.discard(load))

    def undo(self):
        if not self.patches:
            return
        commit = self.random.choice(list(self.patches))
        if not self.model.can_undo(self.patches[commit]):
            with pytest.raises(DriftdeskError, match="Cannot undo"):
                self.workspace.undo(commit)
            return
        patch = self.patches.pop(commit)
        self.workspace.undo(commit)
        self.model.undo(patch)

    def compare(self, validated=True):
        model = self.model
        if validated:
            model.validate_rejects()
        for table, rows in {"orders": model.landed, "rejects": model.rejects}.items():
            found = self.execute(f"SELECT id, amount, currency, note, load_id FROM {table}")
            assert sorted(Row(*values) for values in found) == sorted(rows.values()), table
        landed = Counter(row.load for row in model.landed.values())
        rejected = Counter(row.load for row in model.rejects.values())
        for load in range(1, model.loads + 1):
            counts = self.workspace.report(str(load)).rows.model_dump()
            assert (counts["landed"], counts["quarantined"]) == (landed[load], rejected[load]), load
            assert counts.pop("read") == sum(counts.values()), load
        assert self.damage() == []

    def compare_quarantine(self):
        """It lists the loader's rejects, and the landed rows that break a rule."""
        self.replay_load(None)
        broken = [row for row in self.model.landed.values() if not self.model.passes(row)]
        listed = [int(record.cells["id"]) for record in self.workspace.quarantine("orders")]
        assert sorted(listed) == sorted([*self.model.rejects, *(row.id for row in broken)])

    def run(self):
        loader = {self.append: 4, self.resend: 1, self.update: 2, self.delete: 2}
        operator = {self.approve: 2, self.replay: 2, self.repair: 4, self.discard: 1, self.undo: 5}
        weights = loader | operator
        steps = self.random.choices(list(weights), list(weights.values()), k=STEPS)
        for step in [self.append, *steps, self.compare_quarantine]:
            print(step.__name__)
            step()
            print("  ", self.workspace.log(limit=1)[0].summary)
            self.compare()
        assert self.workspace.monitor("orders", full=True) == []
        assert [problem for source in self.workspace.verify() for problem in source.problems] == []


@pytest.mark.parametrize("seed", range(FIRST, LAST))
def test_the_tables_and_their_reports_are_as_the_model_says(tmp_path, seed):
    Machine(tmp_path, seed).run()


@pytest.fixture
def dismissed_update(tmp_path):
    """A batch of three rows, of which the loader updated the first, and that was dismissed."""
    machine = Machine(tmp_path, seed=0)
    for id in (1, 2, 3):
        machine.land(Row(id, 5, "EUR", "new", 1))
    machine.monitor()
    machine.execute("UPDATE orders SET amount = 6 WHERE id = 1")
    machine.monitor()
    machine.dismiss_damage()
    return machine


def test_a_second_update_of_a_row_is_reported_after_the_first_was_dismissed(dismissed_update):
    dismissed_update.execute("UPDATE orders SET amount = 7 WHERE id = 1")
    dismissed_update.monitor()
    assert [incident.finding.rows for incident in dismissed_update.damage()] == [1]


def test_a_repair_does_not_raise_dismissed_damage_again(dismissed_update):
    dismissed_update.workspace.repair("1", "amount", scale=10, where="id = 2")
    assert dismissed_update.damage() == []


def test_undoing_a_repair_gives_a_reject_its_reason_back(tmp_path):
    machine = Machine(tmp_path, seed=0)
    machine.land(Row(1, 5, "EUR", "new", 1))
    machine.reject(Row(2, -1, "EUR", "new", 1))
    machine.monitor()
    workspace = machine.workspace
    workspace.undo(workspace.repair("1", "amount", sql="abs(amount)").commit)
    [record] = workspace.quarantine("orders")
    assert [reason.rule for reason in record.reasons] == ["min", "rejected"]
