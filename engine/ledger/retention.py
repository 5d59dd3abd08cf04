"""What the ledger can forget, and forgetting it."""

from collections.abc import Iterable
from datetime import datetime

from driftdesk.engine.ledger.batches import CHANGES
from driftdesk.engine.ledger.commits import Commit
from driftdesk.engine.system import sql


def open_batches(db: sql.Connection) -> set[str]:
    """Return the batches that are held, have quarantined rows, or are in an open incident."""
    query = """SELECT batch FROM ledger.batches WHERE status = 'held' OR quarantined > 0
        UNION SELECT batch FROM ledger.incident_batches WHERE ended_in IS NULL"""
    return set(sql.column(db, query))


def batches_older_than(db: sql.Connection, moment: datetime) -> set[str]:
    """Return the batches that arrived before `moment`, and have not changed since it.

    A later change counts so that the action that made it can still be undone.
    """
    query = f"""SELECT batch FROM ledger.batches b WHERE arrived_at < $1 AND NOT EXISTS (
        FROM {CHANGES} m JOIN ledger.commits c USING (commit)
        WHERE m.batch = b.batch AND m.commit > b.commit AND c.made_at >= $1)"""
    return set(sql.column(db, query, [moment]))


def delete_left_quarantine(
    db: sql.Connection, batches: Iterable[str], before: datetime | None
) -> int:
    """Delete these batches' rows that left quarantine before a time, and return how many."""
    query = f"""DELETE FROM ledger.left_quarantine WHERE {sql.one_of("_batch", batches)}
        AND left_in IN (SELECT commit FROM ledger.commits WHERE made_at < ?::TIMESTAMPTZ)"""
    return int(sql.scalar(db, query, [before]))


def mark_pruned(commit: Commit, without_files: list[str], without_evidence: list[str]) -> None:
    """Record which batches have lost their files, and delete the evidence of those named."""
    marking = f"UPDATE ledger.batches SET pruned_in = ? WHERE {sql.one_of('batch', without_files)}"
    commit.db.execute(marking, [commit.number])
    commit.db.execute(f"DELETE FROM ledger.evidence WHERE {sql.one_of('batch', without_evidence)}")
