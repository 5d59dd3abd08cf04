"""What every row's state and every landed value must be, worked out with no SQL and no recipes.

An action only changes which rows are valid, and their values. Where each valid row is then follows
from `Model.fates`, which knows nothing of the past.
"""

from collections import defaultdict
from dataclasses import dataclass, field

OPEN = ("valid", "held", "failed")
EVERY = frozenset({"id", "amount", "currency", "note"})
WHERE = {None: lambda id: True, "id < 5": lambda id: id < 5, "id % 2 = 0": lambda id: id % 2 == 0}


@dataclass
class Row:
    sent: dict
    state: str = "held"
    """One of `OPEN`, or given up by a person."""
    value: dict | None = None
    """As it was last found valid."""

    @property
    def as_sent(self):
        return self.value | {"amount": self.sent["amount"]}


@dataclass
class Batch:
    rows: list
    arrival: tuple
    header: str
    replaces: int | None = None
    status: str = "held"
    accepted: bool = False
    repairs: frozenset = frozenset()
    """Those that it has landed with."""
    has_currency: bool | None = None
    """Decided when its first row is found valid."""

    def being(self, *states):
        return [row for row in self.rows if row.state in states]


@dataclass
class Repair:
    op: str
    where: str | None
    batch: int
    onward: bool
    stopped: bool = False


@dataclass
class Contract:
    latest: bool
    key: tuple = ("id",)
    values: frozenset = frozenset({"EUR"})
    mapped: bool = False
    adopted: bool = False
    header: str = "ccy"


@dataclass
class Model:
    contract: Contract
    batches: list = field(default_factory=list)
    repairs: dict = field(default_factory=dict)

    def live(self, *statuses):
        found = [b for b in self.batches if b.status in (statuses or ("landed", "held"))]
        return sorted(found, key=lambda batch: batch.arrival)

    def repairs_of(self, batch):
        running = {
            (r.op, r.where)
            for r in self.repairs.values()
            if not r.stopped
            and (
                self.batches[r.batch] is batch
                or (r.onward and batch.arrival[0] >= self.batches[r.batch].arrival[0])
            )
        }
        return batch.repairs | running

    def read(self, batch, row):
        sent, contract = row.sent, self.contract
        ops = {op for op, where in self.repairs_of(batch) if WHERE[where](sent["id"])}
        amount = (abs(sent["amount"]) if "abs" in ops else sent["amount"]) * (
            10 if "scale" in ops else 1
        )
        currency = "EUR" if contract.mapped and sent["currency"] == "eur" else sent["currency"]
        readable = (
            batch.header == contract.header if batch.has_currency is None else batch.has_currency
        )
        note = sent["note"] if contract.adopted else None
        return {
            "id": sent["id"],
            "amount": amount,
            "currency": currency if readable else None,
            "note": note,
        }

    def key(self, value):
        return tuple(value[name] for name in self.contract.key)

    def quarantined(self, batch, fates):
        return [
            row for row in batch.rows if fates.get(id(row), row.state) in ("failed", "conflict")
        ]

    def replay(self, batch, fates, accept=False):
        """`fates` are those from before the action."""
        rows = batch.being("held") + self.quarantined(batch, fates)
        self.validate(batch, rows, EVERY, fates, accept)

    def rewrite(self, batch, named, fates):
        """An action that names these fields reaches the batch's landed rows."""
        if batch.status == "held":
            self.replay(batch, fates)
        elif batch.status == "landed":
            self.validate(batch, batch.being(*OPEN), named, fates, False)

    def validate(self, batch, rows, named, fates, accept):
        values, failed = {}, set()
        for row in rows:
            fields = named if fates.get(id(row)) in ("landed", "gave way") else EVERY
            fresh = self.read(batch, row)
            value = values[id(row)] = (row.value or {}) | {name: fresh[name] for name in fields}
            known = value["currency"] in {None, *self.contract.values}
            if value["amount"] < 0 or ("currency" in fields and not known):
                failed.add(id(row))
        unlucky = any(value["amount"] == 7 for value in values.values())
        if batch.status == "held" and unlucky and not accept:
            return
        batch.status, batch.repairs = "landed", self.repairs_of(batch)
        for row in rows:
            row.state = "failed" if id(row) in failed else "valid"
            if row.state == "valid":
                row.value = values[id(row)]
        if batch.has_currency is None and batch.being("valid"):
            batch.has_currency = batch.header == self.contract.header
        for old in self.family(batch):
            self.remove(old, "retracted")

    def family(self, batch):
        """The earlier batches that a correction takes the place of."""

        def original(each):
            return each if each.replaces is None else original(self.batches[each.replaces])

        earlier = [b for b in self.live() if b.arrival[1] < batch.arrival[1]]
        return [b for b in earlier if batch.replaces is not None and original(b) is original(batch)]

    def fates(self):
        """For each valid row, by its id: whether it has landed, gave way, or is in conflict."""
        by_key, fates = defaultdict(list), {}
        for batch in self.live("landed"):
            for row in batch.being("valid"):
                by_key[self.key(row.value)].append(row)
        for rows in by_key.values():
            rows = rows[::-1] if self.contract.latest else rows
            twins = (row for row in rows if row.as_sent == rows[0].as_sent)
            winner = next((row for row in twins if row.value != row.as_sent), rows[0])
            for row in rows:
                same = row.value == winner.value or row.as_sent == winner.as_sent
                fates[id(row)] = "gave way" if same or self.contract.latest else "conflict"
            fates[id(winner)] = "landed"
        return fates

    def remove(self, batch, state):
        for row in batch.being(*OPEN):
            row.state = "given up"
        batch.status = state

    def landed(self):
        """By batch and line."""
        fates = self.fates()
        return {
            (f"b-{number:06d}", line): row.value
            for number, batch in enumerate(self.batches, 1)
            for line, row in enumerate(batch.rows, 2)
            if fates.get(id(row)) == "landed"
        }
