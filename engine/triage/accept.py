"""Accept: waive a batch's findings, and land the rows that pass the contract."""

from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.actions import Accept, Replay
from driftdesk.engine.system import sql
from driftdesk.engine.triage.plan import ActionPlan, new_plan
from driftdesk.engine.triage.replay import add_replay

_VERBS = {"join": "accept", "once": "accept once", "new_normal": "accept as the new normal"}


def plan_accept(store: Store, db: sql.Connection, action: Accept) -> ActionPlan:
    plan = new_plan(store, db, "accept", action.source)
    plan.accept, replay = action.policy, Replay(source=action.source, batches=action.batches)
    add_replay(db, plan, replay, _VERBS[action.policy])
    return plan
