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
        """Say whether the repair was made for this batch, or carries onward to it."""
        return batch.batch == self.batch or (self.onward and batch.arrived_at >= self.since)


def recorded(db: sql.Connection, source: str) -> list[RecordedRepair]:
    """List all of the source's repairs in order, stopped ones included."""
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


def sources_with_onward(db: sql.Connection) -> set[str]:
    """Name the sources that have a repair for batches still to come."""
    query = "SELECT DISTINCT source FROM ledger.repairs WHERE onward AND stopped_in IS NULL"
    return set(sql.column(db, query))


def applying(repairs: list[RecordedRepair], batch: Batch) -> dict[int, Repair]:
    """Return the repairs that reach the batch and have not been stopped, by number.

    Rows that landed with a repair keep it after it is stopped.
    """
    reaching = {
        repair.id: repair.repair
        for repair in repairs
        if repair.reaches(batch) and not repair.stopped
    }
    return with_repairs({}, reaching)


def add(commit: Commit, recorded: RecordedRepair) -> None:
    row = [
        recorded.id,
        commit.number,
        commit.source,
        recorded.batch,
        recorded.onward,
        recorded.repair.to_ledger(),
    ]
    commit.db.execute("INSERT INTO ledger.repairs VALUES (?, ?, ?, ?, ?, ?, NULL)", row)


def stop(commit: Commit, *, id: int | None = None, made_in: int | None = None) -> None:
    """Stop one of the source's repairs, or all that a commit made."""
    commit.db.execute(
        """UPDATE ledger.repairs SET stopped_in = ?
        WHERE source = ? AND (id = ? OR commit = ?) AND stopped_in IS NULL""",
        [commit.number, commit.source, id, made_in],
    )


def resume(commit: Commit, stopped_in: int) -> None:
    """Let the repairs that a commit stopped run again."""
    query = "UPDATE ledger.repairs SET stopped_in = NULL WHERE stopped_in = ?"
    commit.db.execute(query, [stopped_in])
