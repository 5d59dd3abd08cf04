"""Accept: waive a batch's findings, and land the rows that pass the contract."""

from dataclasses import replace

from driftdesk.engine.ledger import batches
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.actions import Accept, Replay
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.model.report import LIVE
from driftdesk.engine.pipeline import identity
from driftdesk.engine.pipeline.plan import Target
from driftdesk.engine.system import sql
from driftdesk.engine.triage.plan import ActionPlan, new_plan
from driftdesk.engine.triage.replay import add_replay

_VERBS = {"join": "accept", "once": "accept once", "new_normal": "accept as the new normal"}


def plan_accept(store: Store, db: sql.Connection, action: Accept) -> ActionPlan:
    plan = new_plan(store, db, "accept", action.source)
    plan.accept, replay = action.policy, Replay(source=action.source, batches=action.batches)
    add_replay(db, plan, replay, _VERBS[action.policy])
    if action.replaces:
        plan.targets = [_replacing(db, target, action.replaces) for target in plan.targets]
        plan.request.append(f"replace {plan.targets[0].batch.replaces}")
    return plan


def _replacing(db: sql.Connection, target: Target, name: str) -> Target:
    batch, old = target.batch, batches.get(db, name, target.batch.source)
    if batch.status != "held" or not batch.question:
        raise DriftdeskError(
            f"{batch.batch} does not ask whether to add or replace. Accept it without --replaces."
        )
    if old.status not in LIVE or old.commit >= batch.commit:
        raise DriftdeskError(
            f"{batch.batch} can replace only an earlier batch that is landed or held."
            f" `driftdesk report {batch.batch}` names the one that it resembles."
        )
    return replace(target, batch=identity.replacing(db, batch, old))
