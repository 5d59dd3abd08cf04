"""Random sequences of every action, against a model of where each row must be."""

import copy
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from driftdesk import Workspace
from driftdesk.engine.model.actions import (
    Accept,
    Discard,
    EditContract,
    RepairRows,
    Replay,
    Retract,
    Selection,
    Undo,
)
from driftdesk.engine.model.fixes import Approve, Fix, Repair
from driftdesk.engine.views import lookup
from support import assert_sound, query, write_contract, write_csv

# The model knows the row rules and keys. What detectors make of random rows is not its business.
CONTRACT = """\
source: orders
key: [id]
halt_above: 50%
drift:
  mute: [constant, distribution, duplicates, null_rate, precision_loss, stale, swapped_fields,
         unit_change, vanished_value, volume]
fields:
  id: {type: integer, required: true}
  amount: {type: integer, min: 0}
  currency: {type: string, values: [EUR]}
"""
CURRENCIES = st.sampled_from(["EUR", "EUR", "CAD", "MXN"])
ROWS = st.tuples(st.integers(1, 9), st.sampled_from([1, 1, 1, 2, -1]), CURRENCIES)
PICK = st.integers(0, 99)


@dataclass
class Batch:
    rows: list
    states: list
    status: str = "held"
    repaired: bool = False

    def row(self, index):
        key, amount, currency = self.rows[index]
        return key, abs(amount) if self.repaired else amount, currency

    def being(self, *states):
        return [index for index, state in enumerate(self.states) if state in states]


@dataclass
class Model:
    values: set = field(default_factory=lambda: {"EUR"})
    batches: list = field(default_factory=list)

    def judge(self, batch, whole=False, accept=False):
        whole = whole or batch.status == "held"
        judged = batch.being("quarantined", *(("held", "landed") if whole else ()))
        for index in judged:
            batch.states[index] = None
        owners = {b.row(i)[0]: b.row(i) for b in self.batches for i in b.being("landed")}
        for index in judged:
            key, amount, currency = row = batch.row(index)
            if amount < 0 or currency not in self.values:
                batch.states[index] = "quarantined"
            elif key in owners:
                batch.states[index] = "discarded" if owners[key] == row else "quarantined"
            else:
                batch.states[index], owners[key] = "landed", row
        bad = [index for index in judged if batch.states[index] == "quarantined"]
        batch.status = "held" if whole and not accept and len(bad) * 2 > len(judged) else "landed"
        if batch.status == "held":
            for index in set(judged) - set(bad):
                batch.states[index] = "held"

    def remove(self, batch, state):
        for index in batch.being("landed", "held", "quarantined"):
            batch.states[index] = state
        batch.status = state


class Triage(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.workspace = Workspace.create(Path(self.folder.name, "workspace"))
        write_contract(self.workspace, CONTRACT)
        self.workspace, self.model, self.undoable = Workspace(self.workspace.path), Model(), None
        self.ingest([(1, 1, "EUR"), (2, 1, "EUR"), (3, 1, "CAD")])

    def teardown(self):
        assert_sound(self.workspace)
        self.folder.cleanup()

    def perform(self, action):
        """Call this before changing the model, which it remembers for an undo."""
        outcome = self.workspace.perform(action, "testing")
        if outcome.commit:
            self.undoable = outcome.commit, copy.deepcopy(self.model)

    def having(self, *statuses):
        named = enumerate(self.model.batches, 1)
        return [(str(number), batch) for number, batch in named if batch.status in statuses]

    def pick(self, index, *statuses):
        return self.having(*statuses)[index % len(self.having(*statuses))]

    @rule(rows=st.lists(ROWS, min_size=1, max_size=5))
    def ingest(self, rows):
        file = Path(self.folder.name, f"{len(self.model.batches)}.csv")
        write_csv(file, [dict(zip(("id", "amount", "currency"), row, strict=True)) for row in rows])
        self.workspace.ingest("orders", file)
        assert self.workspace.ingest("orders", file).status == "skipped"
        self.model.batches.append(Batch(rows, ["held"] * len(rows)))
        self.model.judge(self.model.batches[-1])
        self.undoable = None

    @rule(value=CURRENCIES, replay=st.booleans())
    def approve(self, value, replay):
        fix = Fix(edits=[Approve(field="currency", values=[value])])
        self.perform(EditContract(source="orders", edits=fix.edits, replay=replay))
        self.model.values.add(value)
        for _, batch in self.having("landed", "held") if replay else ():
            self.model.judge(batch)

    @precondition(lambda self: self.having("landed", "held"))
    @rule(index=PICK, accept=st.booleans())
    def replay_or_accept(self, index, accept):
        name, batch = self.pick(index, "landed", "held")
        self.perform((Accept if accept else Replay)(source="orders", batches=[name]))
        self.model.judge(batch, accept=accept)

    @precondition(lambda self: self.having("landed", "held"))
    @rule(index=PICK)
    def repair(self, index):
        name, batch = self.pick(index, "landed", "held")
        fix = Fix(repairs=[Repair(op="sql", field="amount", argument="abs(amount)")])
        self.perform(RepairRows(source="orders", repairs={name: fix.repairs}))
        first, batch.repaired = not batch.repaired, True
        self.model.judge(batch, whole=first)

    @precondition(lambda self: self.having("landed", "held"))
    @rule(index=PICK)
    def discard(self, index):
        name, batch = self.pick(index, "landed", "held")
        self.perform(Discard(source="orders", selection=Selection(batch=name)))
        if batch.status == "held":
            self.model.remove(batch, "discarded")
        for row in batch.being("quarantined"):
            batch.states[row] = "discarded"

    @precondition(lambda self: self.having("landed"))
    @rule(index=PICK)
    def retract(self, index):
        name, batch = self.pick(index, "landed")
        self.perform(Retract(batch=name))
        self.model.remove(batch, "retracted")

    @precondition(lambda self: self.undoable)
    @rule()
    def undo(self):
        (commit, self.model), self.undoable = self.undoable, None
        self.workspace.perform(Undo(commit=commit))

    @invariant()
    def every_row_is_where_the_model_says(self):
        for found, batch in zip(
            self.workspace.view(lookup.batches_of, "orders"), self.model.batches, strict=True
        ):
            counts = found.rows.model_dump()
            assert (found.status, counts.pop("read")) == (batch.status, len(batch.rows))
            assert counts == {state: len(batch.being(state)) for state in counts}
        landed = sorted(b.row(i) for b in self.model.batches for i in b.being("landed"))
        assert (
            query(self.workspace, "SELECT id, amount, currency FROM landing.orders ORDER BY id")
            == landed
        )


TestTriage = Triage.TestCase
TestTriage.settings = settings(
    max_examples=8,
    stateful_step_count=14,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
