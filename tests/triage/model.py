"""What every row's state and every landed value must be, worked out with no SQL and no recipes."""

from collections import defaultdict
from dataclasses import dataclass, field

OPEN = ("landed", "held", "quarantined")
EVERY = frozenset({"id", "amount", "currency", "note"})
WHERE = {None: lambda id: True, "id < 5": lambda id: id < 5, "id % 2 = 0": lambda id: id % 2 == 0}


@dataclass
class Row:
    sent: dict
    state: str = "held"
    value: dict | None = None
    """As it last landed."""
    given_up: bool = False
    """By a person, and not for its key."""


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
    """Decided when its first row lands."""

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

    def replay(self, batch, accept=False):
        self.validate(
            batch, batch.being("held", "quarantined"), EVERY, batch.status == "held", accept
        )

    def rewrite(self, batch, named, *, superseded=False):
        """An action that names these fields reaches the batch's landed rows."""
        if batch.status == "held":
            return self.replay(batch)
        if batch.status == "landed":
            back = superseded and named & set(self.contract.key)
            rows = [r for r in batch.rows if r.state in OPEN or (back and not r.given_up)]
            self.validate(batch, rows, named, True, False)
        return None

    def validate(self, batch, rows, named, whole, accept):
        values, fates = {}, {}
        for row in rows:
            fields = named if row.state == "landed" else EVERY
            fresh = self.read(batch, row)
            value = values[id(row)] = (row.value or {}) | {name: fresh[name] for name in fields}
            strange = "currency" in fields and value["currency"] not in {
                None,
                *self.contract.values,
            }
            fates[id(row)] = "quarantined" if value["amount"] < 0 or strange else "landed"
        leaving = self.family(batch)
        losers = self.contest(batch, rows, values, fates, named, leaving)
        per_key = [self.key(row.value) for row in losers]
        wipes = len(set(per_key)) < len(per_key)
        unlucky = any(value["amount"] == 7 for value in values.values())
        if batch.status == "held" and (unlucky or wipes) and not accept:
            for row in rows:
                row.state = "quarantined" if fates[id(row)] == "quarantined" else "held"
            return
        batch.status, batch.repairs = "landed", self.repairs_of(batch)
        for row in rows:
            row.state = fates[id(row)]
            if row.state == "landed":
                row.value = values[id(row)]
        if batch.has_currency is None and batch.being("landed"):
            batch.has_currency = batch.header == self.contract.header
        for row in losers:
            row.state = "retracted"
        for old in leaving:
            self.remove(old, "retracted")

    def family(self, batch):
        """The earlier batches that a correction takes the place of."""

        def original(each):
            return each if each.replaces is None else original(self.batches[each.replaces])

        earlier = [b for b in self.live() if b.arrival[1] < batch.arrival[1]]
        return [b for b in earlier if batch.replaces is not None and original(b) is original(batch)]

    def contest(self, batch, rows, values, fates, named, leaving):
        """Decide between rows with one key, and return the landed ones of others that lose."""
        by_key, rekeyed = defaultdict(list), named & set(self.contract.key)
        for other in (b for b in self.batches if not any(b is old for old in leaving)):
            for index, row in enumerate(other.rows):
                if fates.get(id(row)) == "landed":
                    owns = row.state == "landed" and not rekeyed
                    by_key[self.key(values[id(row)])].append((not owns, other.arrival, index, row))
                elif row.state == "landed" and id(row) not in fates:
                    by_key[self.key(row.value)].append((False, other.arrival, index, row))
        losers = []
        for rivals in by_key.values():
            if not self.contract.latest:
                (*_, first), *others = sorted(rivals, key=lambda each: each[:3])
                for row in (row for new, *_, row in others if new):
                    same = values[id(row)] == values.get(id(first), first.value)
                    fates[id(row)] = "discarded" if same else "quarantined"
            elif any(new for new, *_ in rivals):
                for *_, row in sorted(rivals, key=lambda each: each[1:3])[:-1]:
                    if id(row) in fates:
                        fates[id(row)] = "discarded"
                    else:
                        losers.append(row)
        return losers

    def remove(self, batch, state):
        for row in batch.being(*OPEN):
            row.state = state
        batch.status = state

    def landed(self):
        """By batch and line."""
        return {
            (f"b-{number:06d}", line): row.value
            for number, batch in enumerate(self.batches, 1)
            for line, row in enumerate(batch.rows, 2)
            if row.state == "landed"
        }
