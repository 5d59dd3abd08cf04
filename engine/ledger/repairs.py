"""Repairs in the ledger, and which of them apply to a batch."""

from datetime import datetime

from driftdesk.engine.gate.recipe import with_repairs
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.ledger.commits import Commit
from driftdesk.engine.model.fixes import Repair
from driftdesk.engine.model.values import Value
from driftdesk.engine.system import sql


class RecordedRepair(Value):
    id: int
    repair: Repair
    batch: str
    onward: bool
    since: datetime
    """When its batch arrived."""
    stopped: bool = False
    made_in: int = 0
    """Its commit."""

    def reaches(self, batch: Batch) -> bool:
        return batch.batch == self.batch or (self.onward and batch.arrived_at >= self.since)


def recorded(db: sql.Connection, source: str) -> list[RecordedRepair]:
    if not sql.rows(db, "SELECT 1 FROM ledger.repairs WHERE source = ? LIMIT 1", [source]):
        return []
    found = sql.records(
        db,
        """SELECT id, repair, batch, onward, arrived_at AS since, stopped_in IS NOT NULL AS stopped,
            r.commit AS made_in
        FROM ledger.repairs r JOIN ledger.batches USING (batch) WHERE r.source = ? ORDER BY id""",
        [source],
    )
    return [RecordedRepair.from_ledger(row, "repair") for row in found]


def applying(repairs: list[RecordedRepair], batch: Batch) -> dict[int, Repair]:
    """Those that have not been stopped. Rows that landed with one that has, keep it."""
    reaching = {
        each.id: each.repair for each in repairs if each.reaches(batch) and not each.stopped
    }
    return with_repairs({}, reaching)


def add(commit: Commit, each: RecordedRepair) -> None:
    row = [each.id, commit.number, commit.source, each.batch, each.onward, each.repair.to_ledger()]
    commit.db.execute("INSERT INTO ledger.repairs VALUES (?, ?, ?, ?, ?, ?, NULL)", row)


def stop(commit: Commit, *, id: int | None = None, made_in: int | None = None) -> None:
    """Stop one of the source's repairs, or all that a commit made."""
    commit.db.execute(
        """UPDATE ledger.repairs SET stopped_in = ?
        WHERE source = ? AND (id = ? OR commit = ?) AND stopped_in IS NULL""",
        [commit.number, commit.source, id, made_in],
    )
