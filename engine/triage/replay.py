"""Replay: validate quarantined rows and held batches again."""

import numpy as np

from driftdesk.engine.ledger import batches, commits, moves
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.actions import Replay, Selection
from driftdesk.engine.model.report import LIVE, State
from driftdesk.engine.pipeline.commit import Origins
from driftdesk.engine.system import sql
from driftdesk.engine.tables.selection import selected_rows
from driftdesk.engine.triage.revalidate import Plan, add_waiting, add_whole, named_batches, new_plan


def plan_replay(store: Store, db: sql.Connection, action: Replay) -> Plan:
    plan = new_plan(store, db, "replay", action.source)
    add_replay(store, db, plan, action)
    return plan


def add_replay(
    store: Store, db: sql.Connection, plan: Plan, action: Replay, verb: str = "replay"
) -> None:
    source, selection = action.source, action.selection
    quarantined = selected_rows(db, source, selection or Selection())
    if action.batches is not None:
        chosen = named_batches(db, source, action.batches)
    elif selection:
        named = [batches.get(db, selection.batch).batch] if selection.batch else []
        chosen = batches.find(db, status=LIVE, batch=[*named, *quarantined])
    elif action.whole:
        chosen = batches.find(db, source=source, status=LIVE)
    else:
        chosen = batches.waiting(db, source)
    for batch in chosen:
        if action.whole and batch.status == "landed":
            add_whole(store, db, plan, batch, _superseded(db, batch))
        else:
            add_waiting(store, db, plan, batch, quarantined.get(batch.batch, moves.NO_ROWS))
    plan.request.append(f"{verb} {plan.scope}")


def _superseded(db: sql.Connection, batch: Batch) -> Origins:
    """The rows that gave way to another with their key, which may since have gone."""
    now, discards = moves.states(db, batch.batch), commits.in_effect(db, batch.source, ["discard"])
    by_keys = ~np.isin(now.validated_in, [entry.commit for entry in discards])
    states: tuple[State, ...] = ("discarded", "retracted")
    return {state: now.rows[by_keys & now.being(state)] for state in states}
