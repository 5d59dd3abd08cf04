"""Discard: give up on quarantined rows or a held batch. They are kept, and undo restores them."""

from driftdesk.engine.gate.measure import violations_in
from driftdesk.engine.ledger import batches, contracts, moves, reports
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.ledger.commits import Commit
from driftdesk.engine.model.actions import Discard, Outcome, Selection
from driftdesk.engine.model.report import Finding
from driftdesk.engine.pipeline.commit import remove_batch
from driftdesk.engine.pipeline.findings import with_violations
from driftdesk.engine.system import sql
from driftdesk.engine.tables.rows import quarantine, remove_quarantined
from driftdesk.engine.tables.selection import selected_rows
from driftdesk.engine.triage.outcome import close

_READY = Finding(
    kind="violation",
    severity="critical",
    check="halt_above",
    message="The batch is still held, though the rows that held it have been discarded.",
    action="Replay it to land the rest.",
)


def discard(commit: Commit, action: Discard) -> Outcome:
    db, selection = commit.db, action.selection
    if selection.batch and selection == Selection(batch=selection.batch):
        batch = batches.get(db, selection.batch, action.source)
        if batch.status == "held":
            remove_batch(commit, batch, "discarded")
            return close(commit, "discard", f"discard {batch.batch}")
    chosen = selected_rows(db, action.source, selection)
    remove_quarantined(commit, chosen)
    moves.record(
        commit, *(moves.Move(*each, "quarantined", "discarded") for each in chosen.items())
    )
    for batch in batches.find(db, batch=chosen):
        _report_again(commit, batch)
    return close(commit, "discard", "discard from quarantine", changed=bool(chosen))


def _report_again(commit: Commit, batch: Batch) -> None:
    db, record = commit.db, reports.record(commit.db, batch)
    left = f"""(SELECT _row, reasons AS _reasons FROM {quarantine(db, batch.source)}
        WHERE _batch = {sql.literal(batch.batch)})"""
    record = with_violations(
        record, contracts.by_hash(db, record.contract), violations_in(db, left)
    )
    if batch.status == "held" and not batch.rows.held + batch.rows.quarantined:
        record = record.reporting(status="discarded")
    elif batch.status == "held" and not any(finding.holds for finding in record.report.findings):
        record = record.reporting(findings=[_READY, *record.report.findings])
    reports.save(commit, batch, record.reporting(rows=batch.rows))
