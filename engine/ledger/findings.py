"""An index of the findings in each batch's current report."""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.ledger.commits import UNDONE, Commit
from driftdesk.engine.model.report import Cause, Finding, Severity, Status
from driftdesk.engine.system import sql


class Entry(NamedTuple):
    """One finding, with what incidents need to know of its batch."""

    batch: str
    status: Status
    arrived_microseconds: int
    severity: Severity
    accepted: bool
    quarantined: int
    cause: Cause
    subjects: list[str]
    """The values that it is about, without those that were dismissed."""
    dismissed: bool
    reported_in: int

    @property
    def arrived_at(self) -> datetime:
        return datetime.fromtimestamp(0, UTC) + timedelta(microseconds=self.arrived_microseconds)

    @property
    def alarming(self) -> bool:
        return self.severity != "info" and not self.accepted


def replace(db: sql.Connection, found: list[tuple[Batch, list[Finding]]]) -> None:
    if known := [batch.batch for batch, _ in found if batch.commit]:
        db.execute(f"DELETE FROM ledger.findings WHERE {sql.one_of('batch', known)}")
    rows = [
        [
            *(batch.batch, batch.source, f.kind, f.severity, f.accepted, f.quarantined),
            *(str(f.message), f.check, f.fields, f.subjects),
        ]
        for batch, findings in found
        for f in findings
    ]
    sql.insert(db, "ledger.findings", rows)


def of_source(db: sql.Connection, source: str, *, info: bool = False) -> list[Entry]:
    """In their batches' order of arrival. Those that are only `info` are left out unless wanted."""
    found = db.sql(
        f"""SELECT batch, status, epoch_us(arrived_at), f.severity, accepted, f.quarantined, kind,
            check_name, fields, subjects, reported_in, batch IN (SELECT batch FROM ledger.dismissed)
        FROM ledger.findings f JOIN ledger.batches USING (batch)
        WHERE f.source = {sql.literal(source)} AND ({info} OR f.severity <> 'info')
        ORDER BY arrived_at, commit, f.rowid"""
    ).to_arrow_table()
    *columns, has_dismissals = (column.to_pylist() for column in found.columns)
    answered = _dismissed(db, source) if any(has_dismissals) else {}
    entries = []
    for row in zip(*columns, strict=True):
        batch, status, arrived, severity, accepted, rows, kind, check, fields, values, commit = row
        cause, dismissed = Cause(kind, check, tuple(fields)), False
        if gone := answered.get((batch, cause)):
            values = [value for value in values if value not in gone]
            dismissed = None in gone or not values
        entries.append(
            Entry(
                batch, status, arrived, severity, accepted, rows, cause, values, dismissed, commit
            )
        )
    return entries


def _dismissed(db: sql.Connection, source: str) -> dict[tuple[str, Cause], set[str | None]]:
    found: dict[tuple[str, Cause], set[str | None]] = {}
    query = f"""SELECT batch, kind, check_name, fields, value FROM ledger.dismissed
        WHERE NOT {UNDONE} AND batch IN (SELECT batch FROM ledger.batches WHERE source = ?)"""
    for batch, kind, check, fields, value in sql.rows(db, query, [source]):
        found.setdefault((batch, Cause(kind, check, tuple(fields))), set()).add(value)
    return found


def reopen(db: sql.Connection, batch: str, cause: Cause) -> None:
    """A dismissal was about the damage of that time, and does not cover more."""
    db.execute(
        """DELETE FROM ledger.dismissed WHERE batch = ? AND kind = ?
        AND check_name IS NOT DISTINCT FROM ? AND fields = ?::VARCHAR[]""",
        [batch, cause.kind, cause.check, list(cause.fields)],
    )


def dismiss(commit: Commit, batches: list[str], finding: Finding) -> None:
    """These batches keep the finding, and it needs nobody any more."""
    values: list[str | None] = [*finding.subjects] if finding.kind == "new_value" else [None]
    commit.db.execute(
        """INSERT INTO ledger.dismissed SELECT $1, batch, $2, $3, $4, value
        FROM unnest($5::VARCHAR[]) a(batch), unnest($6::VARCHAR[]) b(value)""",
        [commit.number, *finding.cause[:2], finding.fields, batches, values],
    )
