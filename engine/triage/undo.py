"""Undo: a new commit that puts back what an earlier one changed, unless later work needs it."""

import numpy as np

from driftdesk.engine.contract import edits as editing
from driftdesk.engine.contract.load import Document
from driftdesk.engine.contract.model import Contract
from driftdesk.engine.gate.compile import value_columns
from driftdesk.engine.gate.run import Gate, validate
from driftdesk.engine.ledger import batches, commits, contracts, moves
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.ledger.commits import Commit, LogEntry
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.actions import Outcome
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.model.report import STATES
from driftdesk.engine.pipeline import versions
from driftdesk.engine.pipeline.repeats import landed_collisions
from driftdesk.engine.system import sql
from driftdesk.engine.tables import warehouse as tables
from driftdesk.engine.triage.outcome import close, consumers_of
from driftdesk.engine.triage.rebuild import Recipe, make_rows, recipes

UNDOABLE = ("approve", "edit", "replay", "repair", "accept", "discard", "retract")
_INSTEAD = {
    "ingest": "Retract or discard its batch instead.",
    "contract": "It was made in the file, so change the file back.",
    "undo": "Do the original again instead.",
}
# Commits that still stand: neither undone nor an undo.
_STANDING = """commit > $1 AND undoes IS NULL
    AND commit NOT IN (SELECT undoes FROM ledger.commits WHERE undoes IS NOT NULL)"""


def entry_to_undo(db: sql.Connection, number: int) -> LogEntry:
    found = commits.entries(db, "commit = ?", number)
    if not found:
        raise DriftdeskError(f"There is no commit {number}. `driftdesk log` lists them.")
    if found[0].action not in UNDOABLE:
        raise _refusal(
            found[0], f"it is of the kind '{found[0].action}'. {_INSTEAD.get(found[0].action, '')}"
        )
    return found[0]


def undo(store: Store, commit: Commit, entry: LogEntry, document: Document, keep: bool) -> Outcome:
    db, request = commit.db, f"undo commit {entry.commit} ({entry.action})"
    if entry.undone:
        return close(commit, "undo", request, changed=False)
    touched = batches.find(
        db,
        """batch IN (SELECT batch FROM ledger.moves WHERE commit = $1
            UNION SELECT batch FROM ledger.reports WHERE commit = $1)""",
        entry.commit,
    )
    _refuse_if_built_on(db, entry, touched)
    collisions = landed_collisions(db, document.contract) if _took_from_landing(db, entry) else None
    relanding = [recipe for batch in touched for recipe in _put_back(store, commit, entry, batch)]
    if relanding:
        rows = make_rows(store, db, relanding, list(contracts.models(db, commit.source).values()))
        db.execute(
            f"INSERT INTO {tables.writable(db, 'landing', commit.source)} BY NAME"
            f" SELECT * REPLACE ({commit.number} AS _commit) FROM {rows}"
        )
    if collisions is not None and landed_collisions(db, document.contract) > collisions:
        raise _refusal(entry, "rows that landed since have taken its keys. Retract those first.")
    db.execute(
        "UPDATE ledger.repairs SET stopped_in = ? WHERE commit = ? AND stopped_in IS NULL",
        [commit.number, entry.commit],
    )
    restored = _restore_contract(store, commit, entry, document, keep)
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


def _took_from_landing(db: sql.Connection, entry: LogEntry) -> bool:
    query = "SELECT 1 FROM ledger.moves WHERE commit = ? AND from_state = 'landed' LIMIT 1"
    return bool(sql.rows(db, query, [entry.commit]))


def _refuse_if_built_on(db: sql.Connection, entry: LogEntry, touched: list[Batch]) -> None:
    names = sql.literals(["", *(batch.batch for batch in touched)])
    again = sql.literals(["", *(b.delivery for b in touched if b.status == "retracted")])
    own = sql.rows(db, "SELECT id FROM ledger.repairs WHERE commit = ?", [entry.commit])
    repaired = " OR ".join(["false", *(f"json_exists(repairs, '/{id:d}')" for (id,) in own)])
    uses = {
        "changed the same batches": f"""SELECT commit FROM ledger.moves WHERE batch IN ({names})
            UNION SELECT commit FROM ledger.reports WHERE batch IN ({names})""",
        "loaded the same delivery again": f"""SELECT commit FROM ledger.batches
            WHERE delivery IN ({again}) AND status <> 'retracted'""",
        "used its repair": f"SELECT commit FROM ledger.reports WHERE commit > $1 AND ({repaired})",
    }
    for what, using in uses.items():
        where = f"{_STANDING} AND source = $2 AND commit IN ({using})"
        if later := commits.entries(db, where, entry.commit, entry.source, limit=1):
            then = "Undo that first." if later[0].action in UNDOABLE else "That cannot be undone."
            raise _refusal(entry, f"commit {later[0].commit} ({later[0].summary}) {what}. {then}")


def _put_back(store: Store, commit: Commit, entry: LogEntry, batch: Batch) -> list[Recipe]:
    """Return the batch to how it stood before the entry, but for the rows to land again."""
    db, name = commit.db, batch.batch
    before, now = moves.states(db, name, entry.commit - 1), moves.states(db, name)
    moved = moves.states(db, name, entry.commit).moved_in == entry.commit
    if batch.pruned_in and (moved & before.being("held", "quarantined")).any():
        store.parts(batch)  # Refuses to reopen rows that could never be replayed.
    tables.remove_landed(commit, name, now.rows[moved & now.being("landed")])
    tables.release(commit, name, now.rows[moved & now.being("quarantined")])
    wanted = before.rows[moved & before.being("quarantined")]
    restored = sql.scalar(
        db,
        f"""INSERT INTO {tables.writable(db, "quarantine", commit.source)}
        SELECT * EXCLUDE (left_in) FROM ledger.settled
        WHERE left_in = $1 AND _batch = $2 AND _commit < $1""",
        [entry.commit, name],
    )
    if restored != len(wanted):
        raise _refusal(entry, f"the quarantined rows of {name} have been pruned.")
    steps = np.stack([now.states, before.states, before.judged_in], axis=1)
    for step in np.unique(steps[moved], axis=0):
        rows = now.rows[moved & (steps == step).all(axis=1)]
        moves.record(commit, name, rows, STATES[step[0]], STATES[step[1]], int(step[2]))
    previous = "SELECT max(commit) FROM ledger.reports WHERE batch = ? AND commit < ?"
    judgement = batches.judgement(db, name, sql.scalar(db, previous, [name, entry.commit]))
    batches.update(commit, batch, judgement)
    return recipes(store, db, batch, before, moved & before.being("landed"))


def _restore_contract(
    store: Store, commit: Commit, entry: LogEntry, document: Document, keep: bool
) -> Document:
    history = contracts.versions(commit.db, commit.source)
    index = next((i for i, version in enumerate(history) if version.commit == entry.commit), None)
    if index is None:
        return document
    if _meaning(history[index].document.contract) != _meaning(document.contract):
        raise _refusal(entry, f"the contract has changed since, in commit {history[-1].commit}.")
    file = str(store.contracts.path(commit.source))
    restored = editing.next_version(document, history[index - 1].text, file)
    later = "source = ? AND landed > 0 AND reported_in > ?"
    for batch in batches.find(commit.db, later, commit.source, entry.commit):
        if needs := _landed_through(store, commit.db, batch, entry, restored.contract):
            raise _refusal(
                entry,
                f"{batch.batch} has rows that landed through it, in commit"
                f" {needs}. Undo or retract that first.",
            )
    versions.publish(store, commit, restored, [], keep=keep)
    return restored


def _meaning(contract: Contract) -> Contract:
    return contract.model_copy(update={"version": 0})


def _landed_through(
    store: Store, db: sql.Connection, batch: Batch, entry: LogEntry, old: Contract
) -> int | None:
    """A later commit that landed rows which the old contract would fail, or read differently."""
    now = moves.states(db, batch.batch)
    for recipe in recipes(
        store, db, batch, now, now.being("landed") & (now.judged_in > entry.commit)
    ):
        gate = Gate(old, recipe.gate.repairs, recipe.gate.limits)
        judged = validate(db, gate, store.parts(batch), only=recipe.rows, profiled=False)
        differs = [
            f"j.{column}::VARCHAR IS DISTINCT FROM l.{sql.ident(name)}::VARCHAR"
            for name, column in value_columns(old).items()
        ]
        query = f"""SELECT max(l._commit) FROM {judged.table} j
            JOIN {tables.landing(batch.source)} l USING (_row)
            WHERE l._batch = ? AND (j._reasons IS NOT NULL OR {" OR ".join(differs)})"""
        if needs := sql.scalar(db, query, [batch.batch]):
            return int(needs)
    return None
