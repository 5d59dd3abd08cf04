"""Discarding and retracting. The rows are kept, and undo restores them."""

from driftdesk.engine.gate.measure import violations_in
from driftdesk.engine.ledger import batches, contracts, moves
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.ledger.commits import Commit
from driftdesk.engine.model.actions import Discard, Outcome, Selection
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.model.report import Finding, State
from driftdesk.engine.pipeline.decide import with_violations
from driftdesk.engine.system import sql
from driftdesk.engine.tables import parquet
from driftdesk.engine.tables import warehouse as tables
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
            _remove_all(commit, batch, "discarded")
            return close(commit, "discard", f"discard {batch.batch}")
    chosen = selected_rows(db, action.source, selection)
    for name, rows in chosen.items():
        tables.release(commit, name, rows)
        moves.record(commit, name, rows, "quarantined", "discarded")
        _report_again(commit, batches.get(db, name))
    return close(commit, "discard", "discard from quarantine", changed=bool(chosen))


def _report_again(commit: Commit, batch: Batch) -> None:
    db = commit.db
    judgement = batches.judgement(db, batch.batch, batch.reported_in)
    left = f"""(SELECT _row, reasons AS _reasons FROM {tables.quarantine(batch.source)}
        WHERE _batch = {sql.literal(batch.batch)})"""
    contract = contracts.by_hash(db, judgement.contract)
    judgement = with_violations(judgement, contract, violations_in(db, left))
    update: dict[str, object] = {"rows": batch.rows}
    if batch.status == "held" and not batch.rows.held + batch.rows.quarantined:
        update["status"] = "discarded"
    elif batch.status == "held" and not any(f.holds for f in judgement.report.findings):
        update["findings"] = [_READY, *judgement.report.findings]
    report = judgement.report.model_copy(update=update)
    batches.update(commit, batch, judgement.model_copy(update={"report": report}))


def retract(commit: Commit, batch: Batch) -> Outcome:
    if batch.status == "held":
        raise DriftdeskError(
            f"{batch.batch} is held, so nothing of it has landed. Discard it instead."
        )
    if batch.status == "landed":
        retract_batch(commit, batch)
    request = f"retract {batch.batch}"
    repeated = "source = ? AND status = 'landed' AND discarded + retracted > 0"
    contract = contracts.by_hash(commit.db, contracts.head_hash(commit.db, batch.source) or "")
    if contract.key and batches.find(commit.db, repeated, batch.source, last=1):
        request += " (to land rows that gave way to its keys: replay --whole)"
    changed = batch.status == "landed"
    return close(commit, "retract", request, changed=changed, consumers=list(contract.consumers))


def retract_batch(commit: Commit, batch: Batch) -> None:
    _remove_all(commit, batch, "retracted")


def _remove_all(commit: Commit, batch: Batch, state: State) -> None:
    db, name = commit.db, batch.batch
    now = moves.states(db, name)
    parquet.unpublish(commit, name)
    tables.remove_landed(commit, name, now.rows_in("landed"))
    tables.release(commit, name, now.rows_in("quarantined"))
    origins: tuple[State, ...] = ("landed", "quarantined", "held")
    for before in origins:
        moves.record(commit, name, now.rows_in(before), before, state)
    judgement = batches.judgement(db, name, batch.reported_in)
    update: dict[str, object] = {
        "status": state,
        "rows": batches.get(db, name).rows,
        "violations": [],
    }
    report = judgement.report.model_copy(update=update)
    batches.update(commit, batch, judgement.model_copy(update={"report": report}))
