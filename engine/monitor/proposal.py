"""What an action would do to a monitored source: the batches to look at again, and its patch."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from driftdesk.engine.contract import edits as editing
from driftdesk.engine.gate.recipe import Recipe
from driftdesk.engine.gate.repairs import fields_changed, fields_read, same_change
from driftdesk.engine.gate.run import ROWS_PER_PART, validate
from driftdesk.engine.inputs.tables import Database
from driftdesk.engine.ledger import batches, commits, contracts, monitors, moves, repairs
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.ledger.commits import LogEntry
from driftdesk.engine.ledger.monitors import Slice
from driftdesk.engine.ledger.moves import RowNumbers
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model import actions
from driftdesk.engine.model.actions import Action, Selection
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.model.fixes import MapValue, Repair
from driftdesk.engine.model.patch import Patch
from driftdesk.engine.model.sentence import join
from driftdesk.engine.model.settings import Monitor
from driftdesk.engine.model.wording import counted
from driftdesk.engine.monitor import patches
from driftdesk.engine.monitor.decide import Look, stored_recipe, validated
from driftdesk.engine.monitor.mend import Leaving, Mending
from driftdesk.engine.monitor.reading import Reading, read_batches
from driftdesk.engine.monitor.rejects import Rejects, read_rejects
from driftdesk.engine.monitor.source import their_tables
from driftdesk.engine.pipeline.analyse import analyse
from driftdesk.engine.system import sql
from driftdesk.engine.tables.rows import quarantine
from driftdesk.engine.tables.selection import selected_rows
from driftdesk.engine.triage.perform import PLANNED
from driftdesk.engine.triage.plan import Plan, add_whole, every_batch, new_plan
from driftdesk.engine.triage.undo import entry_to_undo


def plan_of(
    store: Store, db: sql.Connection, source: str, monitor: Monitor, action: Action
) -> Plan:
    """The same plan as for a source that is loaded, where there is one."""
    match action:
        case actions.Retract():
            raise DriftdeskError(
                f"{source} is monitored, and driftdesk does not take batches out of"
                f" {monitor.table}. Delete its rows there, then run `driftdesk monitor {source}`."
            )
        case actions.RepairRows(onward=True):
            raise DriftdeskError(
                f"{source} is monitored, so later batches land before driftdesk sees them. Mend the"
                " loader, and repair those that have landed with `driftdesk fix INCIDENT`."
            )
        case actions.Discard():
            plan = new_plan(store, db, "discard", source)
            chosen = batches.find(db, batch=selected_rows(db, source, action.selection))
            plan.request.append("discard from the quarantine table")
        case actions.Undo():
            plan, entry = new_plan(store, db, "undo", source), entry_to_undo(db, action.commit)
            chosen = [] if entry.undone else _reached_by(store, db, plan, entry)
            plan.request.append(f"undo commit {entry.commit} ({entry.action})")
        case _:
            return PLANNED[type(action)](store, db, action)
    for batch in chosen:
        add_whole(store, db, plan, batch, {})
    return plan


def _reached_by(store: Store, db: sql.Connection, plan: Plan, entry: LogEntry) -> list[Batch]:
    """The batches that undoing it bears on. The plan gets the contract as it was before."""
    history = contracts.versions(db, entry.source or "")
    for before, version in zip(history, history[1:], strict=False):
        if version.commit == entry.commit:
            file = str(store.contracts.path(entry.source or ""))
            plan.after = editing.next_version(plan.before, before.text, file)
            return [b for b in every_batch(db, plan) if b.reported_in >= entry.commit]
    return batches.changed_in(db, entry.commit)


@dataclass
class Proposal:
    store: Store
    db: sql.Connection
    plan: Plan
    slices: dict[str, Slice]
    """Of the batches that the action names."""
    readings: dict[str | None, Reading] = field(default_factory=dict)
    rejects: Rejects | None = None
    leaving: list[Leaving] = field(default_factory=list)
    patch: Patch | None = None
    undone: LogEntry | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def batches(self) -> list[Batch]:
        return [target.batch for target in self.plan.targets]

    def looks_now(self) -> list[Look]:
        return [self._look(batch, as_if_run=False) for batch in self.batches]

    def looks_elsewhere(self) -> list[Look]:
        """At the batches that the patch leaves alone. The others get theirs once it has run."""
        patched = self.patch.batches if self.patch else []
        return [self._look(b, as_if_run=False) for b in self.batches if b.batch not in patched]

    def looks_after(self) -> list[Look]:
        """As they would be once the patch has run."""
        return [self._look(batch, as_if_run=True) for batch in self.batches]

    def _look(self, batch: Batch, *, as_if_run: bool) -> Look:
        store, db, plan, slice = self.store, self.db, self.plan, self.slices[batch.batch]
        recipe, each = stored_recipe(plan.after.contract, batch), None
        recipe = self.mending_recipe(batch) if as_if_run else recipe
        if reading := self.readings.get(slice.value):
            each = validated(store, db, batch, plan.after, recipe, reading)
            # The detectors would take what is left of a batch that lost rows for a new one.
            if recipe.repairs or not (plan.accept or batch.rows.retracted or self.moves_only):
                target = next(t for t in plan.targets if t.batch == batch)
                with store.reading(db):
                    history = target.history or store.history.before(db, batch)
                each = analyse(db, each, history)
        if as_if_run and (gone := {e.digest for e in self.leaving if e.slice == slice}):
            place = "discarded" if plan.action == "discard" else "rows"
            staying = [digest for digest in slice.rejects if digest not in gone]
            slice = slice.but(rejects=staying, **{place: getattr(slice, place) + len(gone)})
        rejects = self.rejects_of(batch, slice, added=as_if_run)
        return Look(batch, slice, reading, each, rejects, accept=plan.accept)

    @property
    def moves_only(self) -> bool:
        return self.plan.action == "discard"

    def rejects_of(self, batch: Batch, slice: Slice, *, added: bool) -> str | None:
        """A batch's repairs reach its rejects when they are read, as those are never rewritten."""
        if not (self.rejects and slice.rejects):
            return None
        own = repairs.applying(self.plan.known + self.plan.added * added, batch)
        recipe = Recipe.of(self.plan.after.contract, own, {})
        return self.rejects.validated(self.db, recipe, slice.rejects)

    def mending_recipe(self, batch: Batch) -> Recipe:
        """For its landed rows: the maps that the action names, and the repairs that it adds."""
        contract, stored = self.plan.after.contract, stored_recipe(self.plan.after.contract, batch)
        fields = stored.contract.fields | {name: contract.fields[name] for name in self.mapped}
        added = {e.id: self._once(e.repair, batch) for e in self.plan.added if e.reaches(batch)}
        return Recipe.of(stored.contract.model_copy(update={"fields": fields}), added, {})

    @property
    def mapped(self) -> list[str]:
        edited = [edit.field for edit in self.plan.edits if isinstance(edit, MapValue)]
        return list(dict.fromkeys(edited))

    def _once(self, repair: Repair, batch: Batch) -> Repair:
        """For the rows that no earlier repair has changed in the same way."""
        for id, earlier in repairs.applying(self.plan.known, batch).items():
            if earlier.where and same_change(earlier, repair):
                read = fields_read(earlier.but(op="set"), self.plan.after.contract)
                if {*read} & {*fields_changed(earlier)}:
                    raise DriftdeskError(
                        f"Some rows of {batch.batch} have had this as repair {id}, and can no"
                        " longer be told from the others. Undo that first."
                    )
                where = f"({repair.where or 'true'}) AND NOT coalesce({earlier.where}, false)"
                repair = repair.but(where=where)
        return repair


def propose(
    store: Store, db: sql.Connection, monitor: Monitor, plan: Plan, action: Action, folder: Path
) -> Proposal:
    source, contract = plan.before.contract.source, plan.after.contract
    names = {target.batch.batch for target in plan.targets}
    with store.reading(db):
        slices = {s.batch: s for s in monitors.slices(db, source).values() if s.batch in names}
        selection = getattr(action, "selection", None) or Selection()
        chosen = selected_rows(db, source, selection)
        ours = moves.by_batch(db, f"{quarantine(db, source)} WHERE len(reasons) > 1")
        undone = commits.get(db, action.commit) if isinstance(action, actions.Undo) else None
        made = monitors.made_in(db, undone.commit) if undone else None
    proposal = Proposal(store, db, plan, slices)
    if not (undone and undone.undone):
        proposal.undone = undone
    if not slices:
        proposal.notes += plan.notes
        return proposal
    with their_tables(store, db, monitor) as theirs:
        table = theirs.landing
        values = [each.value for each in slices.values() if each.rows]
        rewrites = bool(plan.added or proposal.mapped)
        proposal.readings = read_batches(db, table, contract, values, folder, texts=rewrites)
        if theirs.quarantine and any(each.rejects for each in slices.values()):
            limits = store.settings.limits
            proposal.rejects = read_rejects(db, table, theirs.quarantine, contract, limits, folder)
        if undone and made:
            proposal.patch = _reversed(table.database, made, undone)
            return proposal
    if undone or isinstance(action, actions.Accept):
        return proposal
    mending = Mending(db, table, contract)
    for batch in proposal.batches if rewrites else ():
        _update(proposal, mending, batch)
    if proposal.rejects:
        # A row that the contract never failed was the team's choice, so only a replay moves it.
        named = chosen if isinstance(action, actions.Replay | actions.Discard) else ours
        leaving = [e for b in proposal.batches for e in _leaving(proposal, mending, b, named)]
        if isinstance(action, actions.Discard):
            mending.remove(proposal.rejects, leaving)
        elif leaving:
            with their_tables(store, db, monitor) as theirs:
                mending.table = theirs.landing
                leaving = mending.land(proposal.rejects, leaving)
        proposal.leaving = leaving
    if isinstance(action, actions.Discard):
        _say_what_has_landed(proposal, monitor, chosen, bool(mending.steps))
    elif unfailed := sum(e.row not in ours.get(e.slice.batch, ()) for e in proposal.leaving):
        proposal.notes.append(
            f"The contract had nothing against {counted(unfailed, 'row')} that this moves. See why"
            f" the loader rejected them: driftdesk quarantine {source}"
        )
    proposal.notes += mending.notes
    if mending.steps:
        discarded = Counter(e.slice.batch for e in proposal.leaving if proposal.moves_only)
        said = [f"{counted(discarded.total(), 'row')} discarded"] if discarded else []
        proposal.patch = Patch(
            action="repair" if mending.changed else "discard" if discarded else "replay",
            summary=join("; ", [*plan.request, *said]),
            steps=mending.steps,
            diff=mending.diff,
            batches=sorted({*mending.updated, *(each.slice.batch for each in proposal.leaving)}),
            repairs=[(each.batch, each.repair) for each in plan.added],
            discarded=discarded,
        )
    return proposal


def _update(proposal: Proposal, mending: Mending, batch: Batch) -> None:
    slice, limits = proposal.slices[batch.batch], proposal.store.settings.limits
    recipe, reading = proposal.mending_recipe(batch), proposal.readings.get(slice.value)
    named = [*proposal.mapped, *(name for step in recipe.steps for name in fields_changed(step))]
    if reading and reading.texts and named:
        before, after = (
            validate(proposal.db, each.gate(limits), [reading.part], profiled=False).table
            for each in (stored_recipe(recipe.contract, batch), recipe)
        )
        mending.update(slice, reading.texts, before, after, list(dict.fromkeys(named)))


def _leaving(
    proposal: Proposal, mending: Mending, batch: Batch, named: dict[str, RowNumbers]
) -> Iterator[Leaving]:
    slice = proposal.slices[batch.batch]
    if batch.batch in named and (rows := proposal.rejects_of(batch, slice, added=True)):
        numbers = moves.as_table(proposal.db, named[batch.batch])
        # Rows that are the same in every column can only go together.
        where = f"texts IN (SELECT texts FROM {rows} WHERE _row IN (FROM {numbers}))"
        where += "" if proposal.moves_only else " AND _reasons IS NULL"
        yield from mending.leaving(slice, rows, where, landing=not proposal.moves_only)


def _say_what_has_landed(
    proposal: Proposal, monitor: Monitor, chosen: dict[str, RowNumbers], some_go: bool
) -> None:
    if landed := sum(int((rows < ROWS_PER_PART).sum()) for rows in chosen.values()):
        said = (
            f"What has landed in {monitor.table} cannot be discarded: {counted(landed, 'row')}."
            " Repair them, delete them there, or dismiss their incident."
        )
        if not some_go:
            raise DriftdeskError(said)
        proposal.notes.append(said)


def _reversed(database: Database, made: Patch, entry: LogEntry) -> Patch:
    patch = made.reversed().but(action="undo", undoes=entry.commit)
    # With no key, two rows that a repair made the same cannot each get their own value back.
    merged = any(
        len({*map(tuple, step.before)}) < len({*map(tuple, step.after)})
        for step in patch.steps
        if step.before
    )
    if merged or patches.state_of(database, patch) != "ready":
        why = "can no longer be told apart" if merged else "have changed since"
        raise DriftdeskError(
            f"Cannot undo commit {entry.commit}: its rows {why}. Undo any later fix first, or"
            " repair them."
        )
    return patch.but(summary=f"undo commit {entry.commit} ({entry.action})")
