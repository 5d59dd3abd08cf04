"""An index of the findings in each batch's current report."""

from dataclasses import dataclass
from datetime import datetime

from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.model.report import Cause, Finding, Severity, Status
from driftdesk.engine.system import sql


@dataclass(frozen=True)
class Entry:
    batch: str
    status: Status
    arrived_at: datetime
    severity: Severity
    accepted: bool
    quarantined: int
    cause: Cause

    @property
    def alarming(self) -> bool:
        return self.severity != "info" and not self.accepted


def replace(db: sql.Connection, batch: Batch, findings: list[Finding]) -> None:
    if batch.commit:
        db.execute("DELETE FROM ledger.findings WHERE batch = ?", [batch.batch])
    rows = [
        [
            *(batch.batch, batch.source, f.kind, f.severity, f.accepted, f.quarantined),
            *(str(f.message), f.check, f.fields),
        ]
        for f in findings
    ]
    if rows:
        values = ", ".join([f"({', '.join('?' * len(rows[0]))})"] * len(rows))
        db.execute(f"INSERT INTO ledger.findings VALUES {values}", [v for row in rows for v in row])


def of_source(db: sql.Connection, source: str, *, info: bool = False) -> list[Entry]:
    """In their batches' order of arrival. Those that are only `info` are left out unless wanted."""
    found = sql.rows(
        db,
        """SELECT batch, status, arrived_at, f.severity, accepted, f.quarantined, kind, check_name,
            fields
        FROM ledger.findings f JOIN ledger.batches USING (batch)
        WHERE f.source = ? AND (? OR f.severity <> 'info') ORDER BY arrived_at, commit, f.rowid""",
        [source, info],
    )
    return [Entry(*row[:6], Cause(row[6], row[7], tuple(row[8]))) for row in found]  # type: ignore[call-arg]
