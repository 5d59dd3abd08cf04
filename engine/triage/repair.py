"""Repair: record a fix to a field's values and apply it, or stop one."""

from driftdesk.engine.contract.scope import Scope
from driftdesk.engine.gate.recipe import with_repairs
from driftdesk.engine.gate.repairs import fields_changed, refuse_invalid, same_change
from driftdesk.engine.ledger import batches, repairs
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.ledger.commits import Commit
from driftdesk.engine.ledger.repairs import RecordedRepair
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.actions import Outcome, RepairRows, StopRepair
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.model.fixes import Fix, Repair
from driftdesk.engine.model.sentence import sentence
from driftdesk.engine.pipeline.outcome import close
from driftdesk.engine.system import sql
from driftdesk.engine.triage.edit import add_edits
from driftdesk.engine.triage.plan import (
    ActionPlan,
    add_whole,
    every_batch,
    named_batches,
    new_plan,
    repairs_of,
)


def plan_repair(store: Store, db: sql.Connection, action: RepairRows) -> ActionPlan:
    source, plan = action.source, new_plan(store, db, "repair", action.source)
    add_edits(store, plan, action.edits)
    if not (chosen := named_batches(db, source, list(action.repairs))):
        raise DriftdeskError("A repair needs a batch: name the one it is for, or starts from.")
    steps = {batches.get(db, name).batch: own for name, own in action.repairs.items()}
    plan.scope = Scope.of(action.edits, (n for step in action.steps for n in fields_changed(step)))
    first = chosen[0]
    plan.stopped_repairs = [
        r.id for r in plan.known_repairs if r.id in action.stops and not r.stopped
    ]
    plan.known_repairs = [
        r.but(stopped=r.stopped or r.id in action.stops) for r in plan.known_repairs
    ]
    for batch in [first] if action.onward else chosen:
        for repair in steps[batch.batch]:
            _add(db, plan, repair, batch, action.onward)
    if action.onward:
        chosen = [batch for batch in every_batch(db, plan) if batch.arrived_at >= first.arrived_at]
        _refuse_overlap(db, plan, first, chosen)
    for batch in chosen:
        add_whole(db, plan, batch)
    if plan.scope.covers_key(plan.after.contract):
        plan.notes.append(
            "Rows of other batches that gave way to these keys stay out. To decide between them"
            f" again: driftdesk replay {source} --whole"
        )
    if not (plan.new_repairs or action.stops):
        plan.notes.append("It has this repair already, and no row gets one twice.")
    plan.request.append(Fix(repairs=action.steps, stops=action.stops).describe())
    plan.request.append(f"replay {plan.batch_names}{' onward' if action.onward else ''}")
    plan.always_commits = bool(plan.new_repairs or plan.stopped_repairs)
    return plan


def _add(db: sql.Connection, plan: ActionPlan, repair: Repair, batch: Batch, onward: bool) -> None:
    """Add a repair unless the batch has it, as running a command twice must change nothing."""
    refuse_invalid(repair, plan.after.contract)
    running = [known for known in plan.known_repairs if known.onward]
    has = repairs.applying(running, batch) if onward else repairs_of(db, plan.known_repairs, batch)
    if set(with_repairs(has, {0: repair}).values()) != set(has.values()):
        id, since = len(plan.known_repairs) + len(plan.new_repairs) + 1, batch.arrived_at
        plan.new_repairs.append(
            RecordedRepair(id=id, repair=repair, batch=batch.batch, onward=onward, since=since)
        )


def _refuse_overlap(db: sql.Connection, plan: ActionPlan, first: Batch, later: list[Batch]) -> None:
    """A repair may build on those of the batch that it was made for, and on no others."""
    new = [recorded.repair for recorded in plan.new_repairs]
    allowed = [*repairs_of(db, plan.known_repairs, first).values(), *new]
    repaired = {name for repair in new for name in fields_changed(repair)}
    for batch in later:
        for id, other in repairs_of(db, plan.known_repairs, batch).items():
            clashes = not repaired.isdisjoint(fields_changed(other))
            if clashes and not any(same_change(other, repair) for repair in allowed):
                raise DriftdeskError(
                    f"{batch.batch} already has repair {id} of {other.field}, and this one would"
                    " come on top of it. Undo that one first, or repair the other batches"
                    " without --onward."
                )


def stop_repair(store: Store, commit: Commit, action: StopRepair) -> Outcome:
    known = {repair.id: repair for repair in repairs.recorded(commit.db, action.source)}
    if action.repair not in known:
        raise DriftdeskError(
            f"{action.source} has no repair {action.repair}. `driftdesk"
            f" repairs {action.source}` lists them."
        )
    chosen = known[action.repair]
    repairs.stop(commit, id=chosen.id)
    request = sentence(f"stop repair {chosen.id} (", chosen.repair.describe(), ")")
    return close(commit, "stop-repair", request, changed=not chosen.stopped)
