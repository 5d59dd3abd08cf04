"""An action's way: plan, validate, then one transaction. A dry run is the same, rolled back."""

from collections.abc import Callable
from typing import Any

from driftdesk.engine.gate.together import together
from driftdesk.engine.ledger import batches, commits, contracts, incidents
from driftdesk.engine.ledger.commits import Author, Commit
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model import actions
from driftdesk.engine.model.actions import Action, Outcome
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.model.values import Progress
from driftdesk.engine.pipeline import versions
from driftdesk.engine.pipeline.ingest import retrying
from driftdesk.engine.system import sql
from driftdesk.engine.triage import accept, discard, edit, repair, replay, respond, retract, undo
from driftdesk.engine.triage.outcome import confirm
from driftdesk.engine.triage.plan import Plan
from driftdesk.engine.triage.revalidate import carry_out, validate_again

PLANNED: dict[type, Callable[[Store, sql.Connection, Any], Plan]] = {
    actions.Accept: accept.plan_accept,
    actions.EditContract: edit.plan_edit,
    actions.RepairRows: repair.plan_repair,
    actions.Replay: replay.plan_replay,
}
# These read nothing from the archive, and work even while the contract file is broken.
_IMMEDIATE: dict[type, Callable[[Commit, Any], Outcome]] = {
    actions.Discard: discard.discard,
    actions.Respond: respond.respond,
    actions.Retract: retract.retract,
    actions.StopRepair: repair.stop_repair,
}


def perform(
    store: Store,
    action: Action,
    author: Author,
    *,
    dry_run: bool = False,
    token: str | None = None,
    on_progress: Progress | None = None,
) -> Outcome:
    """With a preview's `token`, refuse if the result would no longer be the same."""
    if not dry_run:
        refuse_without_reason(action, author)

    def attempt() -> Outcome:
        with store.session() as db, together() as shared:
            if planner := PLANNED.get(type(action)):
                with store.reading(db):
                    plan = planner(store, db, action)
                validated = validate_again(store, db, shared, plan, on_progress)
            with store.writing(db, dry_run=dry_run):
                source, immediate = source_of(store, db, action), _IMMEDIATE.get(type(action))
                if not immediate:
                    versions.current(store, db, source, author)
                commit = commits.begin(db, source, author)
                if immediate:
                    outcome = immediate(commit, action)
                elif isinstance(action, actions.Undo):
                    outcome = undo.undo(store, commit, action)
                else:
                    outcome = carry_out(store, commit, plan, validated)
                confirm(db, outcome, token)
                if commit.contract_text and not dry_run:
                    store.contracts.stage(source, commit.contract_text)
        return outcome.but(commit=None) if dry_run else outcome

    return retrying(attempt)


def refuse_without_reason(action: Action, author: Author) -> None:
    if (author.why or "").strip():
        return
    if isinstance(action, actions.Discard | actions.Retract):
        raise DriftdeskError("Say why, for the audit log: these rows will not be in landing.")
    if isinstance(action, actions.Respond) and action.response == "dismissed":
        raise DriftdeskError("Say why, for the audit log: the rows stay as they are.")


def source_of(store: Store, db: sql.Connection, action: Action) -> str:
    match action:
        case actions.Retract():
            return batches.get(db, action.batch).source
        case actions.Respond():
            return incidents.get(db, action.incident).source
        case actions.Undo():
            return undo.entry_to_undo(db, action.commit).source or ""
    if not contracts.head_hash(db, action.source):
        store.contracts.load(action.source)  # Raises the error for an unknown source.
    return action.source
