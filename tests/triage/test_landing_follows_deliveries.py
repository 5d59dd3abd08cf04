"""After any actions, landing is what a fresh workspace makes of the deliveries that survive.

For a long run: SEQUENCES=0-2000 pytest tests/triage/test_landing_follows_deliveries.py
"""

import copy
import os
from dataclasses import dataclass
from datetime import UTC, datetime
from random import Random

import duckdb
import pytest

from driftdesk import DriftdeskError
from driftdesk.engine.api import InternalWorkspace as Workspace
from support import assert_sound, query, write_contract, write_jsonl

CONTRACT = """\
source: orders
{}
redelivery: new
halt_above: 100%
drift:
  mute: [broken_relation, constant, distribution, duplicates, missing_field, null_rate,
         precision_loss, renamed_field, stale, swapped_fields, unit_change, vanished_value, volume]
fields:
  id: {{type: integer, required: true}}
  position: {{type: string}}
  op: {{type: string}}
  amount: {{type: integer}}
  note: {{type: string}}
"""
CHANGES = """key: [id]
on_repeat: latest
order_by: position
delete_when: "op = 'd'"
on_absent: """
SETTINGS = {
    "keyless": "",
    "keyed": "key: [id]",
    "latest": "key: [id]\non_repeat: latest",
    "snapshot": "key: [id]\nsnapshot: true",
    "changes that keep": CHANGES + "keep",
    "changes that clear": CHANGES + "clear",
}
PLACEHOLDER = "__debezium_unavailable_value"
VALUES = "SELECT id, position, op, amount, note FROM {} ORDER BY ALL"
FIRST, LAST = map(int, os.environ.get("SEQUENCES", f"0-{len(SETTINGS)}").split("-"))


@pytest.fixture(autouse=True)
def files_are_closed(monkeypatch):
    """Looking through every process for a writer is a sixth of a load."""
    monkeypatch.setattr("driftdesk.engine.inputs.writers._AT_REST", 0)


@dataclass
class Delivery:
    name: str
    day: int
    rows: list
    repaired: str | None = None
    """The field that is multiplied by ten."""


class Story:
    def __init__(self, folder, seed, spark=None):
        self.folder, self.random, self.spark = folder, Random(seed), spark
        self.kind = list(SETTINGS)[seed % len(SETTINGS)]
        self.workspace = self.create("workspace")
        self.live, self.loads, self.done = {}, 0, []

    def create(self, name):
        workspace = Workspace.create(self.folder / name)
        write_contract(workspace, CONTRACT.format(SETTINGS[self.kind]))
        return workspace

    def row(self):
        choice = self.random.choice
        row = {"id": choice([1, 2, 3, 10]), "position": choice(["9", "10", "90", "100"])}
        row["op"] = choice("uuud")
        if self.kind.startswith("changes"):
            row |= choice([{}, {"amount": None}, {"amount": 1}, {"amount": 2}])
            return row | choice([{}, {"note": "a"}, {"note": "b"}, {"note": PLACEHOLDER}])
        return row | {"position": "9", "op": "u", "amount": choice([1, 2]), "note": "a"}

    def load(self, workspace, delivery, **more):
        # A column that is not in the contract makes each file's bytes its own.
        rows = [row | {"file": delivery.name} for row in delivery.rows]
        file = write_jsonl(self.folder / delivery.name, rows)
        at = datetime(2025, 3, delivery.day, tzinfo=UTC)
        [report] = workspace.load("orders", [file], at=at, **more)
        assert report.status == "landed", report.findings
        return report.batch

    def ingest(self, replaces=None):
        self.loads += 1
        rows = [self.row() for _ in range(self.random.randint(1, 5))]
        delivery = Delivery(f"file{self.loads}.jsonl", self.random.randint(1, 4), rows)
        self.live[self.load(self.workspace, delivery, replaces=replaces, spark=self.spark)] = (
            delivery
        )

    def correct(self):
        # A correction of a correction takes the place of every earlier one, which undo can revive.
        old = self.random.choice([b for b in self.live if not self.corrections(b)])
        self.ingest(replaces=old)
        del self.live[old]

    def corrections(self, batch):
        either = f"(batch = '{batch}' AND replaces IS NOT NULL) OR replaces = '{batch}'"
        return query(self.workspace, f"SELECT batch FROM ledger.batches WHERE {either}")

    def retract(self):
        batch = self.random.choice(list(self.live))
        self.workspace.retract(batch, why="testing")
        del self.live[batch]

    def repair(self):
        batch = self.random.choice([batch for batch, d in self.live.items() if not d.repaired])
        field = self.random.choice(["amount", "id", "position"])
        repair(self.workspace, batch, field)
        self.live[batch].repaired = field

    def prune(self):
        self.workspace.prune("orders", older_than="0.001s")

    def undo(self):
        commit, before, after = self.random.choice(self.done[-1:] * 2 + self.done)
        self.workspace.undo(commit)
        self.done = [each for each in self.done if each[0] != commit]
        for batch in {*before, *after}:
            if batch not in before:
                self.live.pop(batch, None)
            elif before[batch] != after.get(batch):
                self.live[batch] = before[batch]

    def step(self, action):
        before, head = copy.deepcopy(self.live), self.workspace.log(limit=1)
        try:
            action()
        except IndexError:  # There is nothing to do it to.
            return
        except DriftdeskError as error:
            assert "Cannot undo" in str(error) or "was pruned" in str(error), error
        [entry] = self.workspace.log(limit=1)
        print(entry.summary)
        if [entry] != head and entry.action not in ("undo", "prune"):
            self.done.append((entry.commit, before, copy.deepcopy(self.live)))
        self.workspace.publish("orders", to=str(self.folder / "published"))

    def run(self):
        weights = {self.ingest: 5, self.correct: 2, self.retract: 2, self.repair: 3, self.undo: 3}
        weights[self.prune] = 1
        later = self.random.choices([*weights], [*weights.values()], k=8)
        for action in [self.ingest, self.ingest, *later]:
            self.step(action)

    def fresh(self):
        workspace = self.create("fresh")
        for _, delivery in sorted(self.live.items(), key=lambda pair: (pair[1].day, pair[0])):
            batch = self.load(workspace, delivery)
            if delivery.repaired:
                repair(workspace, batch, delivery.repaired)
        return workspace


def repair(workspace, batch, field):
    how = {"sql": "position || '0'"} if field == "position" else {"scale": 10}
    workspace.repair(batch, field, **how)


def applied_in_order(deliveries, keep):
    """Play a change feed into a dictionary, as a database would."""
    changes = {}
    for batch, delivery in deliveries.items():
        for line, row in enumerate(delivery.rows):
            changes[int(row["position"]), delivery.day, batch, line] = row
    table = {}
    for _, row in sorted(changes.items()):
        old = table.pop(row["id"], {})
        if row["op"] != "d":
            new = {"amount": None, "note": None} | (old if keep else {}) | row
            if new["note"] == PLACEHOLDER:
                new["note"] = old.get("note")
            table[row["id"]] = new
    names = ("id", "position", "op", "amount", "note")
    return [tuple(table[key][name] for name in names) for key in sorted(table)]


@pytest.mark.parametrize("seed", range(FIRST, LAST))
def test_landing_and_its_copy_equal_those_of_a_fresh_workspace(tmp_path, seed):
    compare_with_fresh_workspace(Story(tmp_path, seed))


def test_verify_takes_no_row_that_an_undo_put_back_for_one_that_a_load_retracted(tmp_path):
    compare_with_fresh_workspace(Story(tmp_path, 1046))


def compare_with_fresh_workspace(story):
    story.run()
    landed = query(story.workspace, VALUES.format("landing.orders"))
    if story.live:
        fresh = story.fresh()
        assert landed == query(fresh, VALUES.format("landing.orders"))
        if story.kind == "snapshot":
            current = VALUES.format('"current".orders')
            assert query(story.workspace, current) == query(fresh, current)
    else:
        assert landed == []
    with duckdb.connect(story.folder / "published" / "catalog.duckdb", read_only=True) as published:
        assert published.sql(VALUES.format("landing.orders")).fetchall() == landed
    assert_sound(story.workspace)


@pytest.mark.parametrize("seed", [4, 5, 10, 11])
def test_a_change_feed_lands_as_if_its_changes_were_applied_in_order(tmp_path, seed):
    story = Story(tmp_path, seed)
    for action in [story.ingest] * 4 + [story.retract, story.ingest, story.retract]:
        action()
        expected = applied_in_order(story.live, keep=story.kind.endswith("keep"))
        assert query(story.workspace, VALUES.format("landing.orders")) == expected
    assert_sound(story.workspace)
