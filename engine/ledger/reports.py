"""Each batch's report, as every commit left it."""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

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


def save(commit: Commit, saved: Sequence[tuple[Batch, BatchRecord]]) -> None:
    """Make these the batches' current records. A batch that has no commit yet is added."""
    db, alike, rows = commit.db, defaultdict[tuple[Any, ...], list[str]](list), []
    for batch, record in saved:
        report = record.report
        severities = [finding.severity for finding in report.findings if not finding.accepted]
        state = {
            "status": "landed" if batch.observed else report.status,
            "severity": max(severities, key=SEVERITIES.index, default=None),
            "baseline_policy": record.baseline_policy,
            "reported_in": commit.number,
        }
        if not batch.commit:
            batches.add(
                commit, batch.but(rows=report.rows, profiled_in=record.profiled_in, **state)
            )
        else:
            if batch.question:  # It asks again once its answer is undone.
                asks = any(found.holds and found.kind == "redelivery" for found in report.findings)
                state |= (batch.unanswered if asks else batch).model_dump(include=batches.PLACE)
            if record.profiled_in != batch.profiled_in:
                state["profiled_in"] = record.profiled_in
            if batch.observed:  # Its own loader moves its rows, so no logged move counts them.
                state |= report.rows.model_dump()
            alike[tuple(state.items())].append(batch.batch)
        commit.reports[batch.batch] = report
        stored = record.model_dump(
            mode="json", exclude={"report"}, exclude_none=True, context=STORED
        )
        rows.append(
            (
                *(commit.number, batch.batch, VERSION, record.contract),
                *(json.dumps(stored["repairs"]), record.baseline_policy, record.profiled_in),
                *(json.dumps(stored["diagnosed"]), report.to_ledger()),
            )
        )
    for changes, names in alike.items():
        columns, these = ", ".join(f"{name} = ?" for name, _ in changes), sql.one_of("batch", names)
        db.execute(f"UPDATE ledger.batches SET {columns} WHERE {these}", [v for _, v in changes])
        # One commit can reach a batch twice: by replaying it, and by landing its replacement.
        db.execute(f"DELETE FROM ledger.reports WHERE commit = ? AND {these}", [commit.number])
    sql.insert(db, "ledger.reports", rows)
    findings.replace(db, [(batch, record.report.findings) for batch, record in saved])


def record(db: sql.Connection, batch: Batch, as_of: int | None = None) -> BatchRecord:
    return records(db, [batch], as_of)[batch.batch]


def records(
    db: sql.Connection, wanted: Sequence[Batch], as_of: int | None = None
) -> dict[str, BatchRecord]:
    """As they stand, or as they stood after an earlier commit."""
    if not wanted:
        return {}
    when = (
        sql.among("commit", (b.reported_in for b in wanted))
        if as_of is None
        else f"commit <= {as_of:d}"
    )
    query = f"FROM ledger.reports WHERE {sql.one_of('batch', (b.batch for b in wanted))} AND {when}"
    latest = {
        row["batch"]: row for row in sorted(sql.records(db, query), key=lambda row: row["commit"])
    }
    return {
        name: BatchRecord.from_ledger(row, "repairs", "diagnosed", "report")
        for name, row in latest.items()
    }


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
