"""What a monitored table and its quarantine table must hold, worked out with no SQL."""

from dataclasses import dataclass, field, replace

REPAIRS = {"scale": lambda amount: amount * 10, "abs": abs}


@dataclass(frozen=True, order=True)
class Row:
    id: int
    amount: int
    currency: str
    note: str
    load: int
    """The number of its load, which is also that of its batch."""


@dataclass
class Patch:
    """What one action did to the tables, so that it can be undone."""

    updated: list = field(default_factory=list)
    """Each row before and after."""
    moved: list = field(default_factory=list)
    """Each row as it was in the quarantine table, and as it landed."""
    discarded: list = field(default_factory=list)
    repair: tuple | None = None
    """The load and the name of the repair that it recorded."""

    def __bool__(self):
        return bool(self.updated or self.moved or self.discarded)


@dataclass
class MonitoredModel:
    landed: dict = field(default_factory=dict)
    """The rows of the landing table, by id."""
    rejects: dict = field(default_factory=dict)
    """The rows of the quarantine table, by id."""
    faults: dict = field(default_factory=dict)
    """What the contract had against each of those: its `amount`, or its currency."""
    currencies: set = field(default_factory=lambda: {"EUR"})
    repairs: list = field(default_factory=list)
    """The load and the name of each repair that is in force, in order."""
    loads: int = 0

    def passes(self, row):
        return row.amount >= 0 and row.currency in self.currencies

    def repaired(self, reject):
        """A rejected row is never rewritten. It gets its batch's repairs whenever it is read."""
        for load, name in self.repairs:
            if load == reject.load:
                reject = replace(reject, amount=REPAIRS[name](reject.amount))
        return reject

    def reject(self, row):
        self.rejects[row.id], self.faults[row.id] = row, set()

    def validate_rejects(self):
        """A row that passes now keeps the faults that it had."""
        for row in map(self.repaired, self.rejects.values()):
            faults = {"amount"} if row.amount < 0 else set()
            faults |= {row.currency} - self.currencies
            self.faults[row.id] = faults or self.faults[row.id]

    def rejected_for(self, fault):
        return [row for row in self.rejects.values() if fault in self.faults[row.id]]

    def replay(self, rejects):
        """Move those that now pass to the landing table, unless their key is there."""
        patch = Patch()
        for reject in rejects:
            row = self.repaired(reject)
            if self.passes(row) and row.id not in self.landed:
                self.landed[row.id] = row
                del self.rejects[row.id]
                patch.moved.append((reject, row))
        return patch

    def approve(self, currency, replay):
        """Its replay moves only the rows that were rejected for this currency."""
        failing = self.rejected_for(currency)
        self.currencies.add(currency)
        return self.replay(failing if replay else [])

    def repair(self, load, name):
        """A repair that a batch already has changes nothing a second time."""
        failing = [row for row in self.rejected_for("amount") if row.load == load]
        if (load, name) in self.repairs:
            return self.replay(failing)
        updated = []
        for row in self.landed.values():
            new = replace(row, amount=REPAIRS[name](row.amount))
            if row.load == load and new != row:
                updated.append((row, new))
        self.landed |= {new.id: new for _, new in updated}
        self.repairs.append((load, name))
        patch = replace(self.replay(failing), updated=updated, repair=(load, name))
        if not patch:  # A repair is recorded with its SQL, so one that needs none is not kept.
            self.repairs.pop()
        return patch

    def discard(self, load):
        discarded = [row for row in self.rejects.values() if row.load == load]
        for row in discarded:
            del self.rejects[row.id]
        return Patch(discarded=discarded)

    def can_undo(self, patch):
        """Whether its rows are still as it left them."""
        amounts = {(row.id, row.load): row.amount for row in self.landed.values()}
        repaired = all(amounts.get((new.id, new.load)) == new.amount for _, new in patch.updated)
        return repaired and all(self.landed.get(row.id) == row for _, row in patch.moved)

    def undo(self, patch):
        for old, _ in patch.updated:
            self.landed[old.id] = replace(self.landed[old.id], amount=old.amount)
        for reject, row in patch.moved:
            del self.landed[row.id]
            self.reject(reject)
        for row in patch.discarded:
            self.reject(row)
        if patch.repair:
            self.repairs.remove(patch.repair)
