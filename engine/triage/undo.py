"""Undo: a new commit that puts back what an earlier one changed, unless later work needs it."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from driftdesk.engine.contract import edits as editing
from driftdesk.engine.contract.load import Document
from driftdesk.engine.contract.model import Contract, FieldSpec
from driftdesk.engine.contract.scope import Scope
from driftdesk.engine.gate.compile import value_columns
from driftdesk.engine.gate.run import validate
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
from driftdesk.engine.ledger.moves import Move
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.actions import ANSWERS, UNDOABLE, Outcome, Undo
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.model.report import STATES
from driftdesk.engine.pipeline import versions
from driftdesk.engine.pipeline.apply import Decision, apply
from driftdesk.engine.pipeline.executor import NewRows
from driftdesk.engine.pipeline.outcome import close, consumers_of
from driftdesk.engine.pipeline.placing import give_up_batch
from driftdesk.engine.pipeline.rebuild import LandedRows, landed_rows, make_rows
from driftdesk.engine.pipeline.settle import in_dispute, report_quarantine, settle
from driftdesk.engine.system import sql
from driftdesk.engine.tables import standby
from driftdesk.engine.tables.columns import columns_after, spoiled
from driftdesk.engine.tables.rows import landing
from driftdesk.engine.tables.warehouse import rows_among
from driftdesk.engine.triage.recipes import Today, carried_forward
from driftdesk.engine.triage.respond import take_back

_INSTEAD = {
    "monitor": "It only recorded what the table has.",
    "sql": "It only saved SQL. Once that has run, undo the commit that records it.",
    "contract": "It was made in the file, so change the file back.",
    "stop-repair": "Make the repair again instead.",
    "undo": "Do the original again instead.",
}


def entry_to_undo(db: sql.Connection, number: int) -> LogEntry:
    if (entry := commits.get(db, number)).action not in UNDOABLE or not entry.source:
        raise _refusal(
            entry, f"it is of the kind '{entry.action}'. {_INSTEAD.get(entry.action, '')}"
        )
    return entry


def undo(store: Store, commit: Commit, action: Undo) -> Outcome:
    db, entry = commit.db, entry_to_undo(commit.db, action.commit)
    request = f"undo commit {entry.commit} ({entry.action})"
    if entry.undone:
        return close(commit, "undo", request, changed=False)
    if entry.action in ANSWERS:
        return take_back(commit, entry)
    document = store.contracts.load(commit.source)
    touched = batches.find(db, batch=commits.acted_on(db, entry.commit))
    _refuse_if_built_on(db, entry, touched)
    apply(commit, _reversed(store, commit, entry, touched))
    repairs.stop(commit, made_in=entry.commit)
    repairs.resume(commit, stopped_in=entry.commit)
    if (restored := contract_before(store, db, entry, document)) != document:
        _refuse_if_rows_need_it(store, commit, entry, document, restored)
        versions.publish(commit, restored, [])
    _settle_again(store, commit, entry, touched)
    diff = editing.shown_diff(document, restored, store.contracts.path(commit.source).name)
    return close(
        commit,
        "undo",
        request,
        undoes=entry.commit,
        contract_hash=restored.hash,
        diff=diff,
        contract_version=restored.contract.version,
        consumers=consumers_of(document.contract, restored.contract),
    )


def _settle_again(store: Store, commit: Commit, entry: LogEntry, touched: list[Batch]) -> None:
    """Choose again for the keys of the rows that are back, as other rows may have come since."""
    db, source = commit.db, commit.source
    if not standby.exists(db, source):
        return
    if commit.rekeyed:
        settle(store, commit, every_key=bool(moves.counts(db, entry.commit)))
    elif commit.steps:
        back = f"WHERE _commit = {commit.number}"
        landed = f"{landing(db, source)} {back} AND {in_dispute(db, source)}"
        for rows in (landed, f"{standby.relation(db, source)} {back}"):
            commit.contested_keys.append(standby.key_hashes(db, rows))
        settle(store, commit)
    report_quarantine(commit, [b for b in touched if b.rows.quarantined or b.batch in commit.moved])


def _refusal(entry: LogEntry, why: str) -> DriftdeskError:
    return DriftdeskError(f"Cannot undo commit {entry.commit}: {why}".strip())


def _refuse_if_built_on(db: sql.Connection, entry: LogEntry, touched: list[Batch]) -> None:
    retracted = [batch.delivery for batch in touched if batch.status == "retracted"]
    for later, how in commits.building_on(db, entry, [batch.batch for batch in touched], retracted):
        then = "Undo that first." if later.action in UNDOABLE else "That cannot be undone."
        raise _refusal(entry, f"commit {later.commit} ({later.action}) {how}. {then}")


def _reversed(
    store: Store, commit: Commit, entry: LogEntry, touched: list[Batch]
) -> list[Decision]:
    """Decide that each row goes back to where the log had it before the entry."""
    db, older = commit.db, [batch for batch in touched if batch.commit != entry.commit]
    decisions = [
        replace(give_up_batch(db, batch, "retracted"), compare=True)
        for batch in touched
        if batch.commit == entry.commit
    ]
    log = moves.Log(db, (batch.batch for batch in older))
    records, relanding = reports.records(db, older, entry.commit - 1), []
    released, all_moved = {}, {}
    for batch in older:
        name = batch.batch
        before, now = log.states(name, entry.commit - 1), log.states(name)
        moved = log.states(name, entry.commit).acted_on_in == entry.commit
        if batch.pruned_in and (moved & ~before.being("landed")).any():
            store.parts(batch)  # Refuses to reopen rows that could never be replayed.
        ways = np.stack([now.states, before.states, before.validated_in, before.recipes], axis=1)
        back = []
        for way in np.unique(ways[moved], axis=0).tolist():
            state_now, state_before, validated_in, recipe = way
            rows = now.rows[moved & (ways == way).all(axis=1)]
            back.append(
                Move(name, rows, STATES[state_now], STATES[state_before], validated_in, recipe)
            )
        decisions.append(Decision(batch, records[name], back))
        relanding += landed_rows(db, batch, before, moved & before.being("landed"))
        released[name] = now.rows[moved & before.being("quarantined")]
        all_moved[name] = now.rows[moved]
    rows_back = _rows_back(store, commit, entry, relanding, released)
    if (count := sum(map(len, all_moved.values()))) and standby.exists(db, commit.source):
        waiting = standby.withdrawn_by(commit, entry.commit)
        rows_back.append(NewRows("standby", waiting, count, all_moved))
    if rows_back:
        decisions[-1] = replace(decisions[-1], rows=rows_back)
    return decisions


def _rows_back(
    store: Store,
    commit: Commit,
    entry: LogEntry,
    relanding: list[LandedRows],
    released: dict[str, moves.RowNumbers],
) -> list[NewRows]:
    """Find the values of the rows that return: in the ledger for quarantine, else the archive."""
    db, found = commit.db, []
    if count := sum(map(len, released.values())):
        kept = f"{left_quarantine.released_by(entry.commit)} AND {rows_among(db, released)}"
        if sql.scalar(db, f"SELECT count(*) FROM ({kept})") != count:
            raise _refusal(entry, "the rows that it took out of quarantine have been pruned.")
        found.append(NewRows("quarantine", kept, count))
    if relanding:
        history = list(contracts.models(db, commit.source).values())
        _refuse_if_inexact(store, db, entry, relanding, columns_after(history))
        rows = make_rows(store, db, relanding, history)
        back = f"REPLACE ({commit.number} AS _commit) FROM {rows}"
        count = sum(len(group.rows) for group in relanding)
        found.append(NewRows("landing", f"SELECT {standby.LANDING_COLUMNS} {back}", count))
        if standby.exists(db, commit.source):  # Those of formats 1 and 2 were never on standby.
            others = f"""ANTI JOIN ({standby.withdrawn_by(commit, entry.commit)})
                USING (_batch, _row) WHERE {standby.UNCHANGED} IS NOT NULL"""
            found.append(NewRows("standby", f"SELECT * {back} {others}", count))
    return found


def _refuse_if_inexact(
    store: Store,
    db: sql.Connection,
    entry: LogEntry,
    relanding: list[LandedRows],
    columns: dict[str, FieldSpec],
) -> None:
    """While rows were out of landing, nothing made their columns or repairs allow for them."""
    now = {name.lower(): spec for name, spec in columns.items()}
    known = repairs.recorded(db, entry.source or "")
    for group in relanding:
        recipe, batch = group.recipe, group.batch
        for missed in (r for r in known if r.reaches(batch) and r.id not in recipe.repairs):
            if not missed.stopped and missed.made_in > entry.commit:
                raise _refusal(
                    entry,
                    f"{batch.batch} would miss repair {missed.id}, made since. Undo commit"
                    f" {missed.made_in} first, or ingest its file again.",
                )
        for name, column in value_columns(recipe.contract).items():
            old, new = recipe.contract.fields[name], now[name.lower()]
            if (old.sql_type, old.unit or new.unit) == (new.sql_type, new.unit):
                continue
            gate = recipe.gate(store.settings.limits)
            table = validate(db, gate, store.parts(batch), only=group.rows, profiled=False).table
            if sql.exists(db, f"{table} WHERE {spoiled(column, old, new)}"):
                raise _refusal(
                    entry,
                    f"the type or unit of {name} has changed since, and the values of {batch.batch}"
                    " would not be the same. Change it back first, or ingest the file again.",
                )


def contract_before(
    store: Store, db: sql.Connection, entry: LogEntry, document: Document
) -> Document:
    """Return a next version without the entry's edits, or `document` itself if it had none."""
    history = contracts.versions(db, document.contract.source)
    for before, version in pairwise(history):
        if version.commit == entry.commit:
            if _meaning(version.document.contract) != _meaning(document.contract):
                since = history[-1].commit
                raise _refusal(entry, f"the contract has changed since, in commit {since}.")
            file = str(store.contracts.path(document.contract.source))
            return editing.next_version(document, before.text, file)
    return document


def _refuse_if_rows_need_it(
    store: Store, commit: Commit, entry: LogEntry, edited: Document, restored: Document
) -> None:
    # The batches that this commit has put back hold no rows from after the entry.
    for batch in batches.find(commit.db, source=commit.source, status="landed"):
        later = entry.commit < batch.reported_in < commit.number
        if needs := later and _landed_through(store, commit.db, batch, entry, edited, restored):
            raise _refusal(
                entry,
                f"{batch.batch} has rows that landed through it, in commit"
                f" {needs}. Undo or retract that first.",
            )


def _meaning(contract: Contract) -> Contract:
    return contract.model_copy(update={"version": 0})


def _landed_through(
    store: Store,
    db: sql.Connection,
    batch: Batch,
    entry: LogEntry,
    edited: Document,
    restored: Document,
) -> int | None:
    """Find a later commit that landed rows which the old contract would fail or read otherwise."""
    now, old = moves.states(db, batch.batch), restored.contract
    scope = Scope.between(edited.contract, old)
    columns = columns_after([*contracts.models(db, batch.source).values(), old])
    waiting = np.isin(now.rows, standby.rows_of(db, batch.source, batch.batch))
    passed = now.being("landed") | waiting
    stored = f"""(FROM {standby.relation(db, batch.source)} UNION ALL BY NAME
        FROM {landing(db, batch.source)} WHERE NOT {moves.among(db, "_row", now.rows[waiting])})"""
    for group in landed_rows(db, batch, now, passed & (now.validated_in > entry.commit)):
        today = Today(old, {}, columns, [n for n in columns if n not in old.fields])
        gate = carried_forward(group.recipe, today, scope, landed=True).gate(store.settings.limits)
        if not scope.fields:  # The edit was to the contract's own settings.
            gate = replace(gate, contract=old)
        result = validate(db, gate, store.parts(batch), only=group.rows, profiled=False)
        differs = [
            f"j.{column}::VARCHAR IS DISTINCT FROM l.{sql.ident(name)}::VARCHAR"
            for name, column in value_columns(old).items()
            if name not in group.recipe.unread
        ]
        query = f"""SELECT max(l._commit) FROM {result.table} j
            JOIN {stored} l USING (_row)
            WHERE l._batch = ? AND (j._reasons IS NOT NULL OR {" OR ".join(differs)})"""
        if needs := sql.scalar(db, query, [batch.batch]):
            return int(needs)
    return None
