"""What an action that reads rows again is going to do: which rows, and with which recipes."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from driftdesk.engine.contract.load import Document
from driftdesk.engine.contract.model import Contract, FieldSpec
from driftdesk.engine.contract.scope import Scope
from driftdesk.engine.detect.inputs import EarlierBatch
from driftdesk.engine.gate.recipe import Recipe, with_repairs
from driftdesk.engine.ledger import batches, contracts, moves, recipes, repairs, reports
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.ledger.repairs import RecordedRepair
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.model.fixes import Edit, Repair
from driftdesk.engine.model.report import LIVE, BaselinePolicy
from driftdesk.engine.model.wording import listed
from driftdesk.engine.pipeline.analyse import Revision
from driftdesk.engine.pipeline.commit import Origins
from driftdesk.engine.system import sql
from driftdesk.engine.tables.columns import columns_after
from driftdesk.engine.triage.recipes import Today, carried_forward, newly_repaired, read_differently


@dataclass(frozen=True)
class Target:
    """The rows of one batch to validate again."""

    batch: Batch
    origins: Origins
    recipe: Recipe
    """For those that have never landed."""
    groups: list[tuple[Recipe, moves.RowNumbers]]
    history: list[EarlierBatch] | None = None
    """None where only quarantined rows of a landed batch are read, so that no detector runs."""
    revision: Revision | None = None


@dataclass
class Plan:
    action: str
    """Its name in the audit log."""
    before: Document
    after: Document
    known: list[RecordedRepair]
    versions: list[Contract]
    scope: Scope = field(default_factory=Scope)
    request: list[str] = field(default_factory=list)
    """What was asked for, in words."""
    edits: list[Edit] = field(default_factory=list)
    added: list[RecordedRepair] = field(default_factory=list)
    accept: BaselinePolicy | None = None
    targets: list[Target] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    newest: str | None = None
    """For an action that must reach every batch, the last that had been loaded."""
    recipes: dict[tuple[object, ...], tuple[dict[int, Recipe], Today, Recipe]] = field(
        default_factory=dict
    )
    """What `_recipes` has worked out. Most batches are alike."""

    @property
    def batch_names(self) -> str:
        names = [target.batch.batch for target in self.targets]
        return listed(names, 3) or self.before.contract.source

    @property
    def everything(self) -> Scope:
        """For rows that are not in landing. They have nothing to lose, so all counts as named."""
        return replace(self.scope, fields=None)

    @cached_property
    def columns(self) -> dict[str, FieldSpec]:
        return columns_after([*self.versions, self.before.contract, self.after.contract])


def new_plan(store: Store, db: sql.Connection, action: str, source: str) -> Plan:
    document, versions = store.contracts.load(source), contracts.models(db, source)
    return Plan(action, document, document, repairs.recorded(db, source), [*versions.values()])


def named_batches(db: sql.Connection, source: str, names: list[str]) -> list[Batch]:
    """In order of arrival."""
    found = {batch.batch: batch for name in names if (batch := batches.get(db, name, source))}
    for batch in found.values():
        if batch.status not in LIVE:
            raise DriftdeskError(
                f"{batch.batch} is {batch.status}. To bring it back:"
                f" driftdesk undo {batch.reported_in}"
            )
    return sorted(found.values(), key=lambda batch: (batch.arrived_at, batch.commit))


def every_batch(db: sql.Connection, plan: Plan) -> list[Batch]:
    """Those that are landed or held. If another is loaded meanwhile, the action starts again."""
    source = plan.before.contract.source
    plan.newest = newest_batch(db, source)
    return batches.find(db, source=source, status=LIVE)


def newest_batch(db: sql.Connection, source: str) -> str:
    return last.batch if (last := batches.last_loaded(db, source=source)) else ""


def repairs_of(db: sql.Connection, known: list[RecordedRepair], batch: Batch) -> dict[int, Repair]:
    """A batch that landed keeps its repairs, stopped or not."""
    stopped = batch.status == "landed" and any(each.stopped for each in known)
    own = reports.record(db, batch).repairs if stopped else {}
    return with_repairs(own, repairs.applying(known, batch))


def add_waiting(
    store: Store,
    db: sql.Connection,
    plan: Plan,
    chosen: list[Batch],
    rows: dict[str, moves.RowNumbers],
) -> None:
    """Plan for all of each held batch, and for these quarantined rows of the landed ones."""
    log = moves.Log(db, (batch.batch for batch in chosen))
    for batch in chosen:
        if batch.status == "held":
            add_whole(store, db, plan, batch, {})
        else:
            origins: Origins = {"quarantined": rows.get(batch.batch, moves.NO_ROWS)}
            plan.targets.append(_target(db, plan, batch, log.states(batch.batch), origins))


def add_whole(store: Store, db: sql.Connection, plan: Plan, batch: Batch, more: Origins) -> None:
    """Plan for all of a batch's rows that have not been given up, and for `more`."""
    now = moves.states(db, batch.batch)
    origins = {state: now.rows_in(state) for state in moves.OPEN} | more
    target = _target(db, plan, batch, now, origins)
    plan.targets.append(replace(target, history=store.history.before(db, batch)))


def _recipes(
    db: sql.Connection, plan: Plan, batch: Batch, now: moves.RowStates
) -> tuple[dict[int, Recipe], Today, Recipe]:
    """Those that its rows landed with, what holds for it today, and the one for its other rows."""
    ids, sizes = np.unique(now.recipes[now.recipes != 0], return_counts=True)
    used = ids[np.argsort(-sizes, kind="stable")].tolist()
    applying, contract = repairs_of(db, plan.known + plan.added, batch), plan.after.contract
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
    db: sql.Connection, plan: Plan, batch: Batch, now: moves.RowStates, origins: Origins
) -> Target:
    old, today, waiting = _recipes(db, plan, batch, now)
    wanted, landed = np.isin(now.rows, moves.union(origins.values())), now.being("landed")
    groups = [(waiting, now.rows[wanted & (now.recipes == 0)])]
    changed, repaired = set[str](), set[str]()
    for id, before in old.items():
        these = wanted & (now.recipes == id)
        if len(rows := now.rows[these & ~landed]):
            groups.append((carried_forward(before, today, plan.everything, landed=True), rows))
        if len(rows := now.rows[these & landed]):
            groups.append((after := carried_forward(before, today, plan.scope, landed=True), rows))
            changed |= read_differently(before, after)
            repaired |= newly_repaired(before, after)
    repaired |= changed & {name for name, setting in plan.scope.replacing if setting != "map"}
    revision = None
    if batch.status == "landed" and "landed" in origins:
        revision = Revision(
            *(reports.record(db, batch), origins["landed"], plan.scope),
            *(frozenset(changed), frozenset(repaired)),
        )
    return Target(batch, origins, waiting, _merged(groups), revision=revision)


def _merged(groups: list[tuple[Recipe, moves.RowNumbers]]) -> list[tuple[Recipe, moves.RowNumbers]]:
    """One for each recipe that has rows, as each takes a reading of the file."""
    used = [group for group in groups if len(group[1])] or groups[:1]
    distinct = [
        one
        for i, (one, _) in enumerate(used)
        if all(one is not r and one != r for r, _ in used[:i])
    ]
    return [
        (one, moves.union(rows for r, rows in used if r is one or r == one)) for one in distinct
    ]
