"""What an action that reads rows again is going to do: which rows, and with which recipes."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from driftdesk.engine.contract.model import Contract, FieldSpec
from driftdesk.engine.contract.scope import Scope
from driftdesk.engine.gate.recipe import Recipe, with_repairs
from driftdesk.engine.ledger import batches, contracts, moves, recipes, repairs, reports, taken
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.ledger.repairs import RecordedRepair
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.model.fixes import Repair
from driftdesk.engine.model.report import LIVE
from driftdesk.engine.model.wording import listed
from driftdesk.engine.pipeline import identity
from driftdesk.engine.pipeline.plan import Origins, Plan, Revision, RowGroup, Target
from driftdesk.engine.system import sql
from driftdesk.engine.tables.columns import columns_after
from driftdesk.engine.triage.recipes import Today, carried_forward, newly_repaired, read_differently


@dataclass
class ActionPlan(Plan):
    """A plan, with what it takes to work out the recipes of its rows."""

    versions: list[Contract] = field(default_factory=list)
    scope: Scope = field(default_factory=Scope)
    """What the action names, which is all that it may change in landed rows."""
    newest: str | None = None
    """For an action that must reach every batch, the last that had been loaded."""
    recipes: dict[tuple[object, ...], tuple[dict[int, Recipe], Today, Recipe]] = field(
        default_factory=dict
    )
    """What `_recipes` has worked out, as most batches are alike."""

    @property
    def batch_names(self) -> str:
        names = [target.batch.batch for target in self.targets]
        return listed(names, 3) or self.source

    @property
    def everything(self) -> Scope:
        """The scope for rows that are not in landing, which have nothing to lose."""
        return replace(self.scope, fields=None)

    @cached_property
    def columns(self) -> dict[str, FieldSpec]:
        return columns_after([*self.versions, self.before.contract, self.after.contract])


def new_plan(store: Store, db: sql.Connection, action: str, source: str) -> ActionPlan:
    """Start a plan that changes nothing yet."""
    document, known = store.contracts.load(source), repairs.recorded(db, source)

    def still_holds(db: sql.Connection) -> bool:
        planned = {target.batch.batch: target.batch.unanswered for target in plan.targets}
        return (
            repairs.recorded(db, source) == known
            and all(now.unanswered == planned[now.batch] for now in batches.find(db, batch=planned))
            and plan.newest in (None, _newest_batch(db, source))
        )

    plan = ActionPlan(
        action,
        document,
        document,
        contract_file=store.contracts.path(source).name,
        known_repairs=known,
        still_holds=still_holds,
        versions=list(contracts.models(db, source).values()),
    )
    return plan


def named_batches(db: sql.Connection, source: str, names: list[str]) -> list[Batch]:
    """Look up the batches, which must be landed or held, and put them in order of arrival."""
    found = {batch.batch: batch for name in names if (batch := batches.get(db, name, source))}
    for batch in found.values():
        if batch.status not in LIVE:
            raise DriftdeskError(
                f"{batch.batch} is {batch.status}. To bring it back:"
                f" driftdesk undo {batch.reported_in}"
            )
    return sorted(found.values(), key=lambda batch: (batch.arrived_at, batch.commit))


def every_batch(db: sql.Connection, plan: ActionPlan) -> list[Batch]:
    """Return the landed and held batches. If another is loaded meanwhile, the action restarts."""
    plan.newest = _newest_batch(db, plan.source)
    return batches.find(db, source=plan.source, status=LIVE)


def _newest_batch(db: sql.Connection, source: str) -> str:
    return last.batch if (last := batches.last_loaded(db, source=source)) else ""


def repairs_of(db: sql.Connection, known: list[RecordedRepair], batch: Batch) -> dict[int, Repair]:
    """Return the repairs that apply to a batch. One that landed keeps even those since stopped."""
    stopped = batch.status == "landed" and any(each.stopped for each in known)
    own = reports.record(db, batch).repairs if stopped else {}
    return with_repairs(own, repairs.applying(known, batch))


def add_waiting(
    db: sql.Connection,
    plan: ActionPlan,
    chosen: list[Batch],
    rows: dict[str, moves.RowNumbers],
) -> None:
    """Plan for all of each held batch, and for these quarantined rows of the landed ones."""
    log = moves.Log(db, (batch.batch for batch in chosen))
    for batch in chosen:
        if batch.status == "held":
            add_whole(db, plan, batch)
        else:
            origins: Origins = {"quarantined": rows.get(batch.batch, moves.NO_ROWS)}
            plan.targets.append(_target(db, plan, batch, log.states(batch.batch), origins))


def add_whole(db: sql.Connection, plan: ActionPlan, batch: Batch) -> None:
    """Plan for all of a batch's rows that no person has given up."""
    batch = identity.answered(db, batch, plan.after.contract)
    now = moves.states(db, batch.batch)
    origins = {state: now.rows_in(state) for state in moves.OPEN}
    gave_way = moves.gave_way(db, batch.source, now)
    gave_way &= ~np.isin(now.rows, taken.retracted(db, batch.batch))
    origins["discarded"] = now.rows[gave_way & now.being("discarded")]
    origins["retracted"] = now.rows[gave_way & now.being("retracted")]
    plan.targets.append(replace(_target(db, plan, batch, now, origins), detect=True))


def _recipes(
    db: sql.Connection, plan: ActionPlan, batch: Batch, now: moves.RowStates
) -> tuple[dict[int, Recipe], Today, Recipe]:
    """Return the recipes that its rows landed with, what holds today, and that for its others."""
    ids, sizes = np.unique(now.recipes[now.recipes != 0], return_counts=True)
    used = ids[np.argsort(-sizes, kind="stable")].tolist()
    applying, contract = (
        repairs_of(db, plan.known_repairs + plan.new_repairs, batch),
        plan.after.contract,
    )
    if (key := (*used, *applying.items())) not in plan.recipes:
        old = recipes.get(db, used)
        read = {n.lower() for r in old.values() for n in r.contract.fields if n not in r.unread}
        departed = [n for n in plan.columns if n.lower() in read and n not in contract.fields]
        today = Today(contract, applying, plan.columns, departed)
        commonest = old[used[0]] if used else None
        waiting = carried_forward(commonest, today, plan.everything, landed=False)
        plan.recipes[key] = old, today, waiting
    return plan.recipes[key]


def _target(
    db: sql.Connection, plan: ActionPlan, batch: Batch, now: moves.RowStates, origins: Origins
) -> Target:
    old, today, waiting = _recipes(db, plan, batch, now)
    wanted = np.isin(now.rows, moves.union(origins.values()))
    # A row that has only given way to another is treated as if it had landed, as it yet may.
    landed = now.being("landed") | (wanted & now.being("discarded", "retracted"))
    groups = [RowGroup(waiting, now.rows[wanted & (now.recipes == 0)])]
    changed, repaired = set[str](), set[str]()
    for id, before in old.items():
        these = wanted & (now.recipes == id)
        if len(rows := now.rows[these & ~landed]):
            after = carried_forward(before, today, plan.everything, landed=True)
            groups.append(RowGroup(after, rows))
        if len(rows := now.rows[these & landed]):
            after = carried_forward(before, today, plan.scope, landed=True)
            groups.append(RowGroup(after, rows))
            changed |= read_differently(before, after)
            repaired |= newly_repaired(before, after)
    repaired |= changed & {name for name, setting in plan.scope.replacing if setting != "map"}
    revision = None
    if batch.status == "landed" and "landed" in origins:
        revision = Revision(now.rows[landed], plan.scope, frozenset(changed), frozenset(repaired))
    return Target(
        batch, waiting, groups=_merged(groups), origins=origins, detect=False, revision=revision
    )


def _merged(groups: list[RowGroup]) -> list[RowGroup]:
    """Make one group for each recipe that has rows, as each takes a reading of the file."""
    merged: list[RowGroup] = []
    for group in [group for group in groups if len(group.rows)] or groups[:1]:
        for position, other in enumerate(merged):
            if other.recipe == group.recipe:
                merged[position] = RowGroup(other.recipe, moves.union([other.rows, group.rows]))
                break
        else:
            merged.append(group)
    return merged
