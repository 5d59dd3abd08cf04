"""Discard: give up on quarantined rows or a held batch. They are kept, and undo restores them."""

from driftdesk.engine.gate.measure import violations_in
from driftdesk.engine.ledger import batches, contracts, moves, reports
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.ledger.commits import Commit
from driftdesk.engine.ledger.moves import Move, RowNumbers
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.actions import Discard, Outcome, Selection
from driftdesk.engine.pipeline.apply import Decision, apply
from driftdesk.engine.pipeline.findings import with_violations
from driftdesk.engine.pipeline.outcome import close
from driftdesk.engine.pipeline.placing import give_up_batch
from driftdesk.engine.pipeline.settle import settle
from driftdesk.engine.system import sql
from driftdesk.engine.tables.rows import quarantine
from driftdesk.engine.tables.selection import selected_rows


def discard(store: Store, commit: Commit, action: Discard) -> Outcome:
    db, selection = commit.db, action.selection
    if selection.batch and selection == Selection(batch=selection.batch):
        batch = batches.get(db, selection.batch, action.source)
        if batch.status == "held":
            apply(commit, [give_up_batch(db, batch, "discarded")])
            return close(commit, "discard", f"discard {batch.batch}")
    chosen = selected_rows(db, action.source, selection)
    touched = batches.find(db, batch=chosen)
    apply(commit, [_discard_rows(db, batch, chosen[batch.batch]) for batch in touched])
    settle(store, commit)
    return close(commit, "discard", "discard from quarantine", changed=bool(chosen))


def _discard_rows(db: sql.Connection, batch: Batch, rows: RowNumbers) -> Decision:
    """Take the rows out of quarantine, and the findings that were about them out of the report."""
    move, record = Move(batch.batch, rows, "quarantined", "discarded"), reports.record(db, batch)
    others = f"""(SELECT _row, reasons AS _reasons FROM {quarantine(db, batch.source)}
        WHERE _batch = {sql.literal(batch.batch)} AND NOT ({moves.among(db, "_row", rows)}))"""
    contract = contracts.by_hash(db, record.contract)
    record = with_violations(record, contract, violations_in(db, others))
    counts, findings = moves.counts_after(batch.rows, [move]), record.report.findings
    if batch.status == "held" and not counts.held + counts.quarantined:
        record = record.reporting(status="discarded")
    elif batch.status == "held" and not any(finding.holds for finding in findings):
        cause = catalogue.violations.still_held()
        ready = catalogue.finding(cause, "violation", "critical", check="halt_above")
        record = record.reporting(findings=[ready, *findings])
    return Decision(batch, record.reporting(rows=counts), [move])
