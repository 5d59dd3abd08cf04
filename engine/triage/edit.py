"""Approve and edit: make a new version of a contract."""

from driftdesk.engine.contract import edits as editing
from driftdesk.engine.contract.scope import Scope
from driftdesk.engine.ledger import batches
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.actions import EditContract, Replay
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.model.fixes import Edit
from driftdesk.engine.system import sql
from driftdesk.engine.triage.plan import ActionPlan, add_whole, every_batch, new_plan
from driftdesk.engine.triage.replay import add_replay, still_archived


def plan_edit(store: Store, db: sql.Connection, action: EditContract) -> ActionPlan:
    source, file = action.source, str(store.contracts.path(action.source))
    plan = new_plan(store, db, action.name, source)
    if action.text is not None and action.text != plan.before.text:
        if action.based_on not in (None, plan.before.hash):
            raise DriftdeskError(
                f"Someone changed {file} while you edited it. Edit the new version instead."
            )
        plan.after = editing.next_version(plan.before, action.text, file)
        store.contracts.refuse_other_source(source, plan.after)
        plan.request.append("edit the contract")
    add_edits(store, plan, action.edits)
    if action.landed:
        if not action.edits:
            plan.scope = Scope.between(plan.before.contract, plan.after.contract)
        since, old, new = action.since, plan.before.contract, plan.after.contract
        plan.settles_every_key = not since and (
            old.key_settings != new.key_settings or plan.scope.covers_key(new)
        )
        recent = [
            batch for batch in every_batch(db, plan) if not since or batch.arrived_at >= since
        ]
        for batch in still_archived(store, plan, recent):
            add_whole(db, plan, batch)
    elif {"adopt", "map"} & {edit.op for edit in action.edits} and batches.find(
        db, source=source, status="landed", last=1
    ):
        plan.notes.append("Landed rows stay as they are. The same edit with --landed reaches them.")
    if action.replay or action.landed:
        add_replay(db, plan, Replay(source=source))
    return plan


def add_edits(store: Store, plan: ActionPlan, edits: list[Edit]) -> None:
    file = str(store.contracts.path(plan.before.contract.source))
    plan.after, plan.edits = editing.apply(plan.after, edits, file), edits
    plan.scope = Scope.of(edits)
    plan.request += [edit.describe() for edit in edits]
