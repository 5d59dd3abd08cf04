"""Undo: a new commit that puts back what an earlier one changed, unless later work needs it."""

import numpy as np

from driftdesk.engine.contract import edits as editing
from driftdesk.engine.contract.load import Document
from driftdesk.engine.contract.model import Contract
from driftdesk.engine.gate.compile import value_columns
from driftdesk.engine.gate.run import Gate, validate
from driftdesk.engine.ledger import (
    batches,
    commits,
    contracts,
    left_quarantine,
    moves,
    repairs,
    reports,
)
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.ledger.commits import Commit, LogEntry
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.actions import UNDOABLE, Outcome, Undo
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.model.report import STATES
from driftdesk.engine.pipeline import versions
from driftdesk.engine.pipeline.keys import landed_collisions
from driftdesk.engine.pipeline.rebuild import LandedRows, landed_rows, make_rows
from driftdesk.engine.system import sql
from driftdesk.engine.tables.rows import landing, remove_landed, remove_quarantined, tables_of
from driftdesk.engine.triage.outcome import close, consumers_of

_INSTEAD = {
    "ingest": "Retract or discard its batch instead.",
    "contract": "It was made in the file, so change the file back.",
    "undo": "Do the original again instead.",
}


def entry_to_undo(db: sql.Connection, number: int) -> LogEntry:
    if (entry := commits.get(db, number)).action not in UNDOABLE:
        raise _refusal(
            entry, f"it is of the kind '{entry.action}'. {_INSTEAD.get(entry.action, '')}"
        )
    return entry


def undo(store: Store, commit: Commit, action: Undo) -> Outcome:
    db, entry = commit.db, entry_to_undo(commit.db, action.commit)
    document = store.contracts.load(commit.source)
    request = f"undo commit {entry.commit} ({entry.action})"
    if entry.undone:
        return close(commit, "undo", request, changed=False)
    touched = batches.changed_in(db, entry.commit)
    _refuse_if_built_on(db, entry, touched)
    took_landed = any(left == "landed" for _, left, _, _ in moves.counts(db, entry.commit))
    collisions = landed_collisions(db, document.contract) if took_landed else None
    relanding = [group for batch in touched for group in _put_back(store, commit, entry, batch)]
    if relanding:
        rows = make_rows(store, db, relanding, list(contracts.models(db, commit.source).values()))
        relanded = f"SELECT * REPLACE ({commit.number} AS _commit) FROM {rows}"
        tables_of(db, commit.source).insert("landing", relanded)
    if collisions is not None and landed_collisions(db, document.contract) > collisions:
        raise _refusal(entry, "rows that landed since have taken its keys. Retract those first.")
    repairs.stop(commit, made_in=entry.commit)
    restored = _restore_contract(store, commit, entry, document)
    diff = editing.diff(document.text, restored.text, store.contracts.path(commit.source).name)
    return close(
        commit,
        "undo",
        request,
        undoes=entry.commit,
        diff=diff,
        contract_version=restored.contract.version,
        consumers=consumers_of(document.contract, restored.contract),
    )


def _refusal(entry: LogEntry, why: str) -> DriftdeskError:
    return DriftdeskError(f"Cannot undo commit {entry.commit}: {why}".strip())


def _refuse_if_built_on(db: sql.Connection, entry: LogEntry, touched: list[Batch]) -> None:
    retracted = [batch.delivery for batch in touched if batch.status == "retracted"]
    for later, how in commits.building_on(db, entry, [batch.batch for batch in touched], retracted):
        then = "Undo that first." if later.action in UNDOABLE else "That cannot be undone."
        raise _refusal(entry, f"commit {later.commit} ({later.action}) {how}. {then}")


def _put_back(store: Store, commit: Commit, entry: LogEntry, batch: Batch) -> list[LandedRows]:
    """Return the batch to how it stood before the entry, but for the rows to land again."""
    db, name = commit.db, batch.batch
    before, now = moves.states(db, name, entry.commit - 1), moves.states(db, name)
    moved = moves.states(db, name, entry.commit).moved_in == entry.commit
    if batch.pruned_in and (moved & before.being("held", "quarantined")).any():
        store.parts(batch)  # Refuses to reopen rows that could never be replayed.
    remove_landed(commit, name, now.rows[moved & now.being("landed")])
    remove_quarantined(commit, name, now.rows[moved & now.being("quarantined")])
    wanted = before.rows[moved & before.being("quarantined")]
    released = left_quarantine.released_by(entry.commit, name)
    if tables_of(db, commit.source).insert("quarantine", released) != len(wanted):
        raise _refusal(entry, f"the quarantined rows of {name} have been pruned.")
    steps = np.stack([now.states, before.states, before.validated_in], axis=1)
    for step in np.unique(steps[moved], axis=0):
        rows = now.rows[moved & (steps == step).all(axis=1)]
        moves.record(commit, name, rows, STATES[step[0]], STATES[step[1]], int(step[2]))
    reports.save(commit, batch, reports.record(db, batch, entry.commit - 1))
    return landed_rows(store, db, batch, before, moved & before.being("landed"))


def _restore_contract(
    store: Store, commit: Commit, entry: LogEntry, document: Document
) -> Document:
    history = contracts.versions(commit.db, commit.source)
    index = next((i for i, version in enumerate(history) if version.commit == entry.commit), None)
    if index is None:
        return document
    if _meaning(history[index].document.contract) != _meaning(document.contract):
        raise _refusal(entry, f"the contract has changed since, in commit {history[-1].commit}.")
    file = str(store.contracts.path(commit.source))
    restored = editing.next_version(document, history[index - 1].text, file)
    for batch in batches.find(commit.db, source=commit.source, status="landed"):
        later = batch.reported_in > entry.commit
        if needs := later and _landed_through(store, commit.db, batch, entry, restored.contract):
            raise _refusal(
                entry,
                f"{batch.batch} has rows that landed through it, in commit"
                f" {needs}. Undo or retract that first.",
            )
    versions.publish(commit, restored, [])
    return restored


def _meaning(contract: Contract) -> Contract:
    return contract.model_copy(update={"version": 0})


def _landed_through(
    store: Store, db: sql.Connection, batch: Batch, entry: LogEntry, old: Contract
) -> int | None:
    """A later commit that landed rows which the old contract would fail, or read differently."""
    now = moves.states(db, batch.batch)
    for group in landed_rows(
        store, db, batch, now, now.being("landed") & (now.validated_in > entry.commit)
    ):
        gate = Gate(old, group.gate.repairs, group.gate.limits)
        result = validate(db, gate, store.parts(batch), only=group.rows, profiled=False)
        differs = [
            f"j.{column}::VARCHAR IS DISTINCT FROM l.{sql.ident(name)}::VARCHAR"
            for name, column in value_columns(old).items()
        ]
        query = f"""SELECT max(l._commit) FROM {result.table} j
            JOIN {landing(db, batch.source)} l USING (_row)
            WHERE l._batch = ? AND (j._reasons IS NOT NULL OR {" OR ".join(differs)})"""
        if needs := sql.scalar(db, query, [batch.batch]):
            return int(needs)
    return None
