"""Replay: validate quarantined rows and held batches again."""

import shlex

from driftdesk.engine.contract.edits import field_spec
from driftdesk.engine.contract.scope import Scope
from driftdesk.engine.ledger import batches
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.actions import Replay, Selection
from driftdesk.engine.model.report import CHECK_RULE, LIVE
from driftdesk.engine.model.wording import listed
from driftdesk.engine.system import sql
from driftdesk.engine.tables.selection import selected_rows
from driftdesk.engine.triage.plan import (
    ActionPlan,
    add_waiting,
    add_whole,
    every_batch,
    named_batches,
    new_plan,
)
from driftdesk.engine.triage.recipes import kept_settings


def plan_replay(store: Store, db: sql.Connection, action: Replay) -> ActionPlan:
    plan = new_plan(store, db, "replay", action.source)
    if not action.whole:
        add_replay(db, plan, action)
        return plan
    # With --whole, --field names what may change. It does not look for rows in quarantine.
    # So does a check's --rule, where the batches are named.
    selection = action.selection or Selection()
    if selection.field:
        field_spec(plan.after.contract, selection.field)
        plan.scope, selection = Scope.as_today(selection.field), selection.but(field=None)
    elif action.batches and (selection.rule or "").startswith(CHECK_RULE):
        check = (selection.rule or "").removeprefix(CHECK_RULE)
        plan.scope = Scope(frozenset(), checks=frozenset([check]))
    if action.batches is not None:
        chosen = named_batches(db, action.source, action.batches)
    elif selection != Selection():
        chosen = batches.find(db, batch=selected_rows(db, action.source, selection), status=LIVE)
    else:
        chosen = still_archived(store, plan, every_batch(db, plan))
        plan.settles_every_key = plan.scope.covers_key(plan.after.contract)
    for batch in chosen:
        add_whole(db, plan, batch)
    plan.request.append(f"replay {plan.batch_names}")
    used = (group.recipe for target in plan.targets for group in target.groups)
    kept = dict.fromkeys(
        pair for recipe in used for pair in kept_settings(recipe, plan.after.contract)
    )
    plan.notes += [
        f"Landed rows keep the `{setting}` of {name} that they were read with. To use today's:"
        f" driftdesk replay {action.source} --whole --field {shlex.quote(name)}"
        for name, setting in kept
        if plan.scope.covers(name)
    ]
    return plan


def add_replay(db: sql.Connection, plan: ActionPlan, action: Replay, verb: str = "replay") -> None:
    """Plan for the rows that wait, in the batches that the plan does not have yet."""
    source, selection = action.source, action.selection
    quarantined = selected_rows(db, source, selection or Selection())
    if action.batches is not None:
        chosen = named_batches(db, source, action.batches)
    elif selection:
        named = [batches.get(db, selection.batch).batch] if selection.batch else []
        chosen = batches.find(db, status=LIVE, batch=[*named, *quarantined])
    else:
        # A monitored batch keeps rows that have landed and break a rule, and does not count them.
        waiting = [batch.batch for batch in batches.waiting(db, source)]
        chosen = batches.find(db, batch=[*waiting, *quarantined])
    planned = {target.batch.batch for target in plan.targets}
    add_waiting(db, plan, [b for b in chosen if b.batch not in planned], quarantined)
    plan.targets.sort(key=lambda target: (target.batch.arrived_at, target.batch.commit))
    plan.request.append(f"{verb} {plan.batch_names}")


def still_archived(store: Store, plan: ActionPlan, chosen: list[Batch]) -> list[Batch]:
    if pruned := [batch.batch for batch in chosen if store.is_pruned(batch)]:
        plan.notes.append(f"Pruned from the archive, and so left as they are: {listed(pruned)}.")
    return [batch for batch in chosen if batch.batch not in pruned]
