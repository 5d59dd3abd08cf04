"""Seeded random sequences of every action, against a model that knows every landed value.

For a long run: SEQUENCES=0-2000 pytest tests/triage/test_state_machine.py
"""

import copy
import os
from datetime import UTC, datetime
from random import Random

import pytest
from triage.model import EVERY, OPEN, WHERE, Batch, Contract, Model, Repair, Row

from driftdesk import DriftdeskError
from driftdesk.engine.api import InternalWorkspace as Workspace
from driftdesk.engine.views import lookup
from support import assert_sound, write_contract, write_csv

# What detectors make of random rows is not the model's business. A rule holds batches instead.
CONTRACT = """\
source: orders
key: [id]
on_repeat: {}
halt_above: 100%
drift:
  mute: [broken_relation, constant, distribution, duplicates, missing_field, null_rate,
         precision_loss, renamed_field, stale, swapped_fields, unit_change, vanished_value, volume]
fields:
  id: {{type: integer, required: true}}
  amount: {{type: integer, min: 0}}
  currency: {{type: string, aliases: [ccy], values: [EUR]}}
rules:
  lucky: {{check: amount <> 7, on_fail: hold}}
"""
STEPS = 14
FIRST, LAST = map(int, os.environ.get("SEQUENCES", "0-6").split("-"))
CURRENCIES = ["EUR", "EUR", "EUR", "CAD", "eur"]


class Machine:
    """Each step does one thing to the workspace, then to the model, and returns its result."""

    def __init__(self, folder, seed):
        self.folder, self.random, self.done = folder, Random(seed), []
        self.model = Model(Contract(latest=self.random.random() < 0.5))
        self.workspace = Workspace.create(folder / "workspace")
        on_repeat = "latest\non_absent: clear" if self.model.contract.latest else "quarantine"
        self.file = write_contract(self.workspace, CONTRACT.format(on_repeat))

    def maybe(self, chance=0.5):
        return self.random.random() < chance

    def pick(self, *statuses):
        batch = self.random.choice(self.model.live(*statuses))
        return str(batch.arrival[1] + 1), batch

    def archived(self):
        """The live batches whose files have not been pruned."""
        found = self.workspace.view(lookup.batches_of, "orders")
        gone = {int(b.batch[2:]) - 1 for b in found if b.pruned_in}
        return [batch for batch in self.model.live() if batch.arrival[1] not in gone]

    def ingest(self):
        choice, model, number = self.random.choice, self.model, len(self.model.batches)
        sent = [
            {
                "id": choice(range(1, 9)),
                "amount": choice([1, 1, 1, 2, 2, 2, -1, -1, 7]),
                "currency": choice(CURRENCIES),
                "note": choice("ab"),
            }
            for _ in range(choice(range(1, 6)))
        ]
        day, header = choice(range(1, 4)) if self.maybe(0.2) else number + 3, model.contract.header
        old = self.pick()[1].arrival[1] if model.live() and self.maybe(0.2) else None
        rows = [
            {header if k == "currency" else k: v for k, v in row.items()} | {"file": number}
            for row in sent
        ]
        report = self.workspace.ingest(
            *(
                "orders",
                write_csv(self.folder / f"{number}.csv", rows),
                datetime(2025, 3, day, tzinfo=UTC),
            ),
            replaces=None if old is None else str(old + 1),
            backfill=day < number + 3,
        )
        model.batches.append(Batch([Row(each) for each in sent], (day, number), header, old))
        model.replay(model.batches[-1], {})
        return report

    def edit(self):
        contract, landed, replay = self.model.contract, self.maybe(), self.maybe()
        value, key = (
            self.random.choice(["CAD", "eur"]),
            self.random.choice([("id",), ("id", "currency")]),
        )
        edits, named, changes = self.random.choice(
            [
                (
                    {"approve": ("currency", value)},
                    {"currency"},
                    {"values": contract.values | {value}},
                ),
                ({"map": ("currency", "eur", "EUR")}, {"currency"}, {"mapped": True}),
                ({"adopt": ("note", "string")}, {"note"}, {"adopted": True}),
                ({"key": list(key)}, set(key), {"key": key}),
                ({"set": ("amount", "type", "number")}, {"amount"}, {}),
                ({"set": ("amount", "type", "integer")}, {"amount"}, {}),
            ]
        )
        landed, fates = landed or "key" in edits, self.model.fates()
        outcome = self.workspace.edit("orders", replay=replay, landed=landed, **edits)
        vars(contract).update(changes)
        for batch in self.archived() if landed else self.model.live() * replay:
            if landed:
                self.model.rewrite(batch, named, fates)
            elif batch.status == "held" or self.model.quarantined(batch, fates):
                self.model.replay(batch, fates)
        return outcome

    def deploy(self):
        """The feed renames a column, and the contract follows it and forgets the old name."""
        self.file.write_text(self.file.read_text().replace("[ccy]", "[money]"))
        self.model.contract.header = "money"

    def replay(self):
        name, batch = self.pick()
        reports = self.workspace.replay("orders", name)
        self.model.replay(batch, self.model.fates())
        return reports[0]

    def accept(self):
        name, batch = self.pick("held")
        report = self.workspace.accept(name)
        self.model.replay(batch, {}, accept=True)
        return report

    def whole(self):
        self.pick()
        reports = self.workspace.replay("orders", whole=True)
        fates = self.model.fates()
        for batch in self.archived():
            self.model.rewrite(batch, EVERY, fates)
        return next(iter(reports), None)

    def repair(self):
        (name, first), model = self.pick(), self.model
        op, where = (
            self.random.choice(["scale", "scale", "abs"]),
            self.random.choice([None, *WHERE]),
        )
        how, onward = {"scale": 10} if op == "scale" else {"sql": "abs(amount)"}, self.maybe()
        outcome = self.workspace.repair(name, "amount", where=where, onward=onward, **how)
        for each in self.workspace.repairs("orders"):
            model.repairs.setdefault(each.id, Repair(op, where, first.arrival[1], onward))
        fates = model.fates()
        for batch in model.live():
            if batch is first or (onward and batch.arrival[0] >= first.arrival[0]):
                model.rewrite(batch, {"amount"}, fates)
        return outcome

    def stop(self):
        number = self.random.choice(list(self.model.repairs))
        outcome = self.workspace.stop_repair("orders", number)
        self.model.repairs[number].stopped = True
        return outcome

    def discard(self):
        name, batch = self.pick()
        outcome = self.workspace.discard("orders", name, why="testing")
        if batch.status == "held":
            self.model.remove(batch, "discarded")
        pruned = batch not in self.archived()
        for row in [] if pruned else self.model.quarantined(batch, self.model.fates()):
            row.state = "given up"
        return outcome

    def retract(self):
        name, batch = self.pick("landed")
        outcome = self.workspace.retract(name, why="testing")
        self.model.remove(batch, "retracted")
        return outcome

    def prune(self):
        self.workspace.prune("orders", older_than="0.001s")

    def undo(self):
        commit, before, after = self.random.choice(self.done[-1:] * 3 + self.done)
        outcome, model = self.workspace.undo(commit), self.model
        self.done = [each for each in self.done if each[0] != commit]
        for index, batch in enumerate(after.batches):
            if index >= len(before.batches):
                model.remove(model.batches[index], "retracted")
            elif batch != before.batches[index]:
                model.batches[index] = copy.deepcopy(before.batches[index])
        for number in after.repairs.keys() - before.repairs.keys():
            model.repairs[number].stopped = True
        old, new = vars(before.contract), vars(after.contract)
        vars(model.contract).update({name: old[name] for name in old if old[name] != new[name]})
        return outcome

    def step(self, action):
        before, head = copy.deepcopy(self.model), self.workspace.log(limit=1)
        try:
            result = action()
        except IndexError:  # There is nothing to do it to.
            return
        except DriftdeskError as error:
            expected = ("Cannot undo", "was pruned", "would come on top", "has landed as")
            assert any(each in str(error) for each in expected), error
            result = None
        print(action.__name__, getattr(result, "summary", None) or getattr(result, "rows", ""))
        [entry] = self.workspace.log(limit=1)
        if [entry] != head and entry.action not in ("undo", "prune", "contract", "stop-repair"):
            self.done.append((entry.commit, before, copy.deepcopy(self.model)))
        self.compare()
        if result:
            self.compare_diff(before, result.landed_diff)

    def compare(self):
        fates = self.model.fates()
        for found in self.workspace.view(lookup.batches_of, "orders"):
            batch, counts = self.model.batches[int(found.batch[2:]) - 1], found.rows.model_dump()
            assert (found.status, counts.pop("read")) == (batch.status, len(batch.rows)), (
                found.batch
            )
            assert sum(counts.values()) == len(batch.rows)
            assert counts["landed"] == [fates.get(id(row)) for row in batch.rows].count("landed")
            if batch.status == "held":
                assert counts["held"] + counts["quarantined"] == len(batch.being(*OPEN))
            elif not found.pruned_in:
                assert counts["quarantined"] == len(self.model.quarantined(batch, fates))
        rows = self.workspace.sql("FROM landing.orders").to_pylist()
        landed = {(r["_batch"], r["_row"]): {n: r.get(n) for n in EVERY} for r in rows}
        assert (len(rows), landed) == (len(landed), self.model.landed())

    def compare_diff(self, before, diff):
        """No row leaves or changes unless the diff says so."""
        old, new = before.landed(), self.model.landed()
        changed = sum(old[row] != new[row] for row in old.keys() & new.keys())
        if diff is None:  # A report has one only where rows left or changed.
            assert all(value in new.values() for value in old.values())
            return
        assert diff.entered - diff.left == len(new) - len(old)
        assert diff.changed >= changed
        if old.keys() <= new.keys():
            assert (diff.left, diff.changed) == (0, changed)

    def run(self):
        weights = {
            self.ingest: 8,
            self.edit: 5,
            self.repair: 5,
            self.undo: 4,
            self.whole: 2,
            self.accept: 2,
        }
        weights |= dict.fromkeys([self.stop, self.retract], 2)
        weights |= dict.fromkeys([self.replay, self.discard, self.deploy, self.prune], 1)
        for action in [self.ingest, *self.random.choices([*weights], [*weights.values()], k=STEPS)]:
            self.step(action)
        assert "repeated_keys" not in [each.finding.kind for each in self.workspace.incidents()]
        assert_sound(self.workspace)


@pytest.mark.parametrize("seed", range(FIRST, LAST))
def test_every_row_and_value_is_as_the_model_says(tmp_path, seed):
    Machine(tmp_path, seed).run()
