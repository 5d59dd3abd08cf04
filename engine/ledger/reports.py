"""Each batch's report, as every commit left it."""

import json

from driftdesk.engine.ledger import batches, findings
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.ledger.commits import Commit
from driftdesk.engine.model.fixes import Repair
from driftdesk.engine.model.report import SEVERITIES, BaselinePolicy, Finding, Report
from driftdesk.engine.model.values import STORED, Value
from driftdesk.engine.model.version import VERSION
from driftdesk.engine.system import sql


class BatchRecord(Value):
    """A batch as one commit left it, with all that is needed to validate it that way again."""

    contract: str
    repairs: dict[int, Repair]
    baseline_policy: BaselinePolicy | None = None
    profiled_in: int = 0
    diagnosed: list[Finding]
    """The findings that do not come from the rows in quarantine."""
    report: Report

    def reporting(self, **changes: object) -> "BatchRecord":
        """A copy with these fields of its report changed."""
        return self.but(report=self.report.but(**changes))


def save(commit: Commit, batch: Batch, record: BatchRecord) -> None:
    """Make this the batch's current record. A batch that has no commit yet is added."""
    db, report = commit.db, record.report
    severities = [finding.severity for finding in report.findings if not finding.accepted]
    state = {
        "status": "landed" if batch.observed else report.status,
        "severity": max(severities, key=SEVERITIES.index, default=None),
        "baseline_policy": record.baseline_policy,
        "reported_in": commit.number,
        "profiled_in": record.profiled_in,
    }
    if batch.commit:
        columns = ", ".join(f"{name} = ?" for name in state)
        update = f"UPDATE ledger.batches SET {columns} WHERE batch = ?"
        db.execute(update, [*state.values(), batch.batch])
        # One commit can reach a batch twice: by replaying it, and by landing its replacement.
        earlier = "DELETE FROM ledger.reports WHERE commit = ? AND batch = ?"
        db.execute(earlier, [commit.number, batch.batch])
    else:
        batches.add(commit, batch.but(rows=report.rows, **state))
    stored = record.model_dump(mode="json", exclude_none=True, context=STORED)
    db.execute(
        "INSERT INTO ledger.reports VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        [
            *(commit.number, batch.batch, VERSION, record.contract),
            *(json.dumps(stored["repairs"]), record.baseline_policy, record.profiled_in),
            *(json.dumps(stored["diagnosed"]), report.to_ledger()),
        ],
    )
    findings.replace(db, batch, report.findings)


def record(db: sql.Connection, batch: Batch, as_of: int | None = None) -> BatchRecord:
    """As it stands, or as it stood after an earlier commit."""
    when = f"= {batch.reported_in:d}" if as_of is None else f"<= {as_of:d}"
    query = f"FROM ledger.reports WHERE batch = ? AND commit {when} ORDER BY commit DESC LIMIT 1"
    (row,) = sql.records(db, query, [batch.batch])
    return BatchRecord.from_ledger(row, "repairs", "diagnosed", "report")


def current(db: sql.Connection, wanted: list[Batch]) -> dict[str, Report]:
    """Each one's report, with the counts as they are now: a later batch can supersede rows."""
    if not wanted:
        return {}
    latest = {(batch.batch, batch.reported_in): batch for batch in wanted}
    commits = sql.among("commit", (batch.reported_in for batch in wanted))
    found = sql.rows(db, f"SELECT batch, commit, report FROM ledger.reports WHERE {commits}")
    return {
        name: Report.model_validate_json(text, context=STORED).but(rows=latest[name, commit].rows)
        for name, commit, text in found
        if (name, commit) in latest
    }


def of(db: sql.Connection, batch: Batch) -> Report:
    return current(db, [batch])[batch.batch]
