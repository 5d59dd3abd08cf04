"""Running an operator's action. A preview is the very same work, rolled back."""

from driftdesk.engine.ledger import batches, commits, incidents
from driftdesk.engine.ledger.commits import Author
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.actions import (
    Action,
    Discard,
    Outcome,
    Replay,
    Respond,
    Retract,
    StopRepair,
    Undo,
)
from driftdesk.engine.model.errors import DriftdeskError, WorkspaceBusy
from driftdesk.engine.pipeline import versions
from driftdesk.engine.pipeline.analyse import Progress
from driftdesk.engine.pipeline.ingest import ATTEMPTS
from driftdesk.engine.system import sql
from driftdesk.engine.triage import remove, replay, respond, undo
from driftdesk.engine.triage.outcome import confirm


def perform(
    store: Store,
    action: Action,
    author: Author,
    *,
    keep: bool = True,
    token: str | None = None,
    on_progress: Progress | None = None,
) -> Outcome:
    """With a preview's `token`, refuse if the result would no longer be the same."""
    if keep and isinstance(action, Discard | Retract) and not (author.why or "").strip():
        raise DriftdeskError("Say why, for the audit log: these rows will not be in landing.")
    for _ in range(ATTEMPTS):
        try:
            with store.session() as db:
                step = (
                    replay.prepare(store, db, action, on_progress)
                    if isinstance(action, Replay)
                    else None
                )
                with store.writing(db, keep=keep):
                    outcome = (
                        step(author, keep) if step else _in_place(store, db, action, author, keep)
                    )
                    confirm(db, outcome, token)
                return outcome if keep else outcome.model_copy(update={"commit": None})
        except versions.ConcurrentChange:
            continue
    raise WorkspaceBusy("The source kept changing while its rows were judged. Try again.")


def _in_place(
    store: Store, db: sql.Connection, action: Action, author: Author, keep: bool
) -> Outcome:
    """The actions that judge nothing beforehand. Only undo needs the contract file to be sound."""
    match action:
        case Discard():
            return remove.discard(commits.begin(db, _known(store, action.source), author), action)
        case Retract():
            batch = batches.get(db, action.batch)
            return remove.retract(commits.begin(db, batch.source, author), batch)
        case StopRepair():
            return respond.stop_repair(commits.begin(db, action.source, author), action)
        case Respond():
            incident = incidents.get(db, action.incident)
            return respond.respond(commits.begin(db, incident.source, author), incident, action)
    assert isinstance(action, Undo)
    entry = undo.entry_to_undo(db, action.commit)
    source = entry.source or ""
    document = versions.current(store, db, source, author)
    return undo.undo(store, commits.begin(db, source, author), entry, document, keep)


def _known(store: Store, source: str) -> str:
    if not store.contracts.path(source).exists():
        store.contracts.load(source)
    return source
