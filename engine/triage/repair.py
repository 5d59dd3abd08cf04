"""Repair: record a fix to a field's values and apply it, or stop one."""

from driftdesk.engine.gate.repairs import refuse_invalid
from driftdesk.engine.ledger import batches, moves, repairs
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.ledger.commits import Commit
from driftdesk.engine.ledger.repairs import RecordedRepair
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.actions import Outcome, RepairRows, Selection, StopRepair
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.model.fixes import Repair
from driftdesk.engine.model.report import LIVE
from driftdesk.engine.system import sql
from driftdesk.engine.tables.selection import selected_rows
from driftdesk.engine.triage.edit import add_edits
from driftdesk.engine.triage.outcome import close
from driftdesk.engine.triage.revalidate import Plan, add_waiting, add_whole, named_batches, new_plan


def plan_repair(store: Store, db: sql.Connection, action: RepairRows) -> Plan:
    source, plan = action.source, new_plan(store, db, "repair", action.source)
    add_edits(store, plan, action.edits)
    if not (chosen := named_batches(db, source, list(action.repairs))):
        raise DriftdeskError("A repair needs a batch: name the one it is for, or starts from.")
    steps = {batches.get(db, name).batch: own for name, own in action.repairs.items()}
    for batch in chosen[:1] if action.onward else chosen:
        for repair in steps[batch.batch]:
            _add(plan, repair, batch, action.onward)
    if action.onward:
        every = batches.find(db, source=source, status=LIVE)
        chosen = [batch for batch in every if batch.arrived_at >= chosen[0].arrived_at]
    quarantined = selected_rows(db, source, Selection())
    for batch in chosen:
        if any(repair.reaches(batch) for repair in plan.added):
            add_whole(store, db, plan, batch, {})
        else:
            add_waiting(store, db, plan, batch, quarantined.get(batch.batch, moves.NO_ROWS))
    plan.request += [repair.describe() for repair in action.steps]
    plan.request.append(f"replay {plan.scope}{' onward' * action.onward}")
    return plan


def _add(plan: Plan, repair: Repair, batch: Batch, onward: bool) -> None:
    refuse_invalid(repair, plan.after.contract)
    # Running the same command twice must not scale twice.
    same = [r for r in plan.known if r.repair == repair and not r.stopped and r.reaches(batch)]
    if same and onward and not any(each.onward for each in same):
        raise DriftdeskError(
            f"{batch.batch} already has this repair. Start it from the next batch instead."
        )
    if not same:
        id, since = len(plan.known) + len(plan.added) + 1, batch.arrived_at
        plan.added.append(
            RecordedRepair(id=id, repair=repair, batch=batch.batch, onward=onward, since=since)
        )


def stop_repair(commit: Commit, action: StopRepair) -> Outcome:
    known = {each.id: each for each in repairs.recorded(commit.db, action.source)}
    if action.repair not in known:
        raise DriftdeskError(
            f"{action.source} has no repair {action.repair}. `driftdesk"
            f" repairs {action.source}` lists them."
        )
    chosen = known[action.repair]
    repairs.stop(commit, id=chosen.id)
    request = f"stop repair {chosen.id} ({chosen.repair.describe()})"
    return close(commit, "stop-repair", request, changed=not chosen.stopped)
