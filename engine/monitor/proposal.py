"""What an action's plan means for a monitored source: its patch, and the batches to check again."""

from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

from driftdesk.engine.gate.recipe import Recipe
from driftdesk.engine.gate.repairs import fields_changed, fields_read, same_change
from driftdesk.engine.gate.run import ROWS_PER_PART, validate
from driftdesk.engine.inputs.databases import Database
from driftdesk.engine.inputs.table_catalog import read_columns
from driftdesk.engine.inputs.user_table import UserTable
from driftdesk.engine.ledger import commits, monitors, moves, repairs, reports
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.ledger.commits import LogEntry
from driftdesk.engine.ledger.monitors import Slice, TableState
from driftdesk.engine.ledger.moves import RowNumbers
from driftdesk.engine.ledger.reports import BatchRecord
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
from driftdesk.engine.monitor.reading import Reading, read_batches, stored_recipe
from driftdesk.engine.monitor.reasons import Reasons, addresses, choosing_reasons
from driftdesk.engine.monitor.rejects import Rejects, read_rejects
from driftdesk.engine.monitor.source import their_tables
from driftdesk.engine.monitor.survey import survey
from driftdesk.engine.monitor.table_patch import RejectedRow, TablePatch
from driftdesk.engine.pipeline.plan import Plan, TableScan, Target
from driftdesk.engine.system import sql
from driftdesk.engine.tables import digests
from driftdesk.engine.tables.row_changes import RecordedRows
from driftdesk.engine.tables.selection import selected_rows


@dataclass
class Proposal:
    """An action's plan, with the rows that it names as the team's tables have them now."""

    plan: Plan
    monitor: Monitor
    slices: dict[str, Slice]
    readings: dict[str | None, Reading] = field(default_factory=dict)
    rejects: Rejects | None = None
    leaving: list[RejectedRow] = field(default_factory=list)
    """The rows that the patch takes out of the quarantine table."""
    patch: Patch | None = None
    notes: list[str] = field(default_factory=list)
    unaccepted: dict[str, BatchRecord] = field(default_factory=dict)
    """In the undo of an accept, each batch's record from before it."""

    @property
    def batches(self) -> list[Batch]:
        return [target.batch for target in self.plan.targets]

    @property
    def discards(self) -> bool:
        return self.plan.action == "discard"

    @property
    def mapped_fields(self) -> list[str]:
        return list(dict.fromkeys(e.field for e in self.plan.edits if isinstance(e, MapValue)))

    def plan_as_if_run(self) -> Plan:
        """Plan the commit as it will be once the patch has run. This is for previews."""
        targets = [self._target(batch, as_if_run=True) for batch in self.batches]
        plan = self._plan(targets, always_commits=bool(self.patch or self.plan.undoes))
        return replace(plan, patch_has_run=bool(self.patch))

    def plan_now(self) -> Plan:
        """Plan the commit of all but the patch, which the poll that finds it done commits."""
        patch, batches = self.patch, self.batches
        if patch and self.monitor.write:  # That poll comes at once, and checks the patch's batches.
            batches = [batch for batch in batches if batch.batch not in patch.batches]
        targets = [self._target(batch, as_if_run=False) for batch in batches]
        if not patch:
            return self._plan(targets, always_commits=bool(self.plan.undoes))
        plan = replace(self._plan(targets, always_commits=not self.monitor.write), undoes=None)
        if self.monitor.write:
            return plan
        action = plan.action if plan.after.hash != plan.before.hash else "sql"
        return replace(plan, action=action, request=[*plan.request, "SQL saved, and not run"])

    def _plan(self, targets: list[Target], always_commits: bool) -> Plan:
        return replace(
            self.plan,
            targets=targets,
            notes=self.notes,
            table=self.monitor.table,
            patch=self.patch,
            always_commits=always_commits,
            # What is left open until the SQL has run is known to whoever asked for it.
            quiet=bool(self.patch),
            still_holds=lambda db: True,  # The source's lock keeps its batches as they are.
        )

    def _target(self, batch: Batch, *, as_if_run: bool) -> Target:
        slice, contract = self.slices[batch.batch], self.plan.after.contract
        recipe = self.patched_recipe(batch) if as_if_run else stored_recipe(contract, batch)
        if as_if_run and (gone := {row.digest for row in self.leaving if row.slice == slice}):
            place = "discarded" if self.discards else "rows"
            staying = [digest for digest in slice.rejects if digest not in gone]
            slice = slice.but(rejects=staying, **{place: getattr(slice, place) + len(gone)})
        scan = TableScan(self.monitor.table, slice, answers_from=self.unaccepted.get(batch.batch))
        if self.rejects and slice.rejects:
            of_rejects = self.rejects_recipe(batch, with_new_repairs=as_if_run)
            scan = replace(scan, rejects=self.rejects.for_quarantine(of_rejects, slice.rejects))
        if not (reading := self.readings.get(slice.value)):
            return Target(batch, recipe, [], detect=False, scan=scan)
        # The detectors would take what is left of a batch that lost rows for a new one.
        detect = recipe.repairs or not (self.plan.accept or batch.rows.retracted or self.discards)
        scan = replace(scan, repeated_keys=reading.repeated_keys)
        return Target(batch, recipe, [reading.part], detect=bool(detect), scan=scan)

    def rejects_recipe(self, batch: Batch, *, with_new_repairs: bool) -> Recipe:
        """A batch's repairs reach its rejects when they are read, as those are never rewritten."""
        plan = self.plan
        known = [*plan.known_repairs, *(plan.new_repairs if with_new_repairs else ())]
        return Recipe.of(plan.after.contract, repairs.applying(known, batch), {})

    def patched_recipe(self, batch: Batch) -> Recipe:
        """Read a batch's landed rows with the maps that the action names and its new repairs."""
        contract = self.plan.after.contract
        stored = stored_recipe(contract, batch).contract
        fields = stored.fields | {name: contract.fields[name] for name in self.mapped_fields}
        added = {
            new.id: self._only_once(new.repair, batch)
            for new in self.plan.new_repairs
            if new.reaches(batch)
        }
        return Recipe.of(stored.model_copy(update={"fields": fields}), added, {})

    def _only_once(self, repair: Repair, batch: Batch) -> Repair:
        """Narrow a repair to the rows that no earlier one has changed in the same way."""
        for id, earlier in repairs.applying(self.plan.known_repairs, batch).items():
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
    """Read the batches that the plan names, and make the patch that carries it out."""
    source, contract = plan.source, plan.after.contract
    names = {target.batch.batch for target in plan.targets}
    with store.reading(db):
        slices = {s.batch: s for s in monitors.slices(db, source).values() if s.batch in names}
        proposal = Proposal(plan, monitor, slices)
        selection = getattr(action, "selection", None) or Selection()
        selected = selected_rows(db, source, selection)
        chosen = selected_rows(db, source, choosing_reasons(selection))
        recorded = monitors.digests(db, slices)
        undone = commits.get(db, plan.undoes) if plan.undoes else None
        to_reverse = monitors.patch_of_commit(db, undone.commit) if undone else None
        if undone and undone.action == "accept":
            proposal.unaccepted = reports.records(db, proposal.batches, undone.commit - 1)
    if not slices:
        proposal.notes += plan.notes
        return proposal
    rewrites = bool(plan.new_repairs or proposal.mapped_fields)
    with their_tables(store, db, monitor) as theirs:
        table = theirs.landing
        values = [slice.value for slice in slices.values() if slice.rows]
        proposal.readings = read_batches(table, contract, values, folder, texts=rewrites)
        if rewrites:
            _refuse_unseen_changes(table, proposal, recorded)
        if theirs.quarantine and any(slice.rejects for slice in slices.values()):
            proposal.rejects = read_rejects(store, table, theirs.quarantine, contract, folder)
        patch = TablePatch(table, contract, read_columns(table))
        session = patches.session_of(table.database)
        if undone and to_reverse:
            proposal.patch = _reversed(table.database, to_reverse, undone)
    if undone or isinstance(action, actions.Accept):
        return proposal

    for batch in proposal.batches if rewrites else ():
        _update_landed(store, proposal, patch, batch)
    if rejects := proposal.rejects:
        proposal.leaving = _leaving(proposal, rejects, patch, selected)
        if not proposal.discards:
            _keep_to_what_is_named(proposal, rejects, action, chosen)
        if proposal.discards:
            patch.remove(rejects, proposal.leaving)
        elif proposal.leaving:
            with their_tables(store, db, monitor) as theirs:
                proposal.leaving = patch.land(theirs.landing.database, rejects, proposal.leaving)
    if proposal.discards:
        _say_what_has_landed(proposal, selected, bool(patch.steps))
    proposal.notes += patch.notes
    proposal.patch = _finished(proposal, patch).but(session=session) if patch.steps else None
    return proposal


def _refuse_unseen_changes(
    table: UserTable, proposal: Proposal, recorded: dict[str, bytes]
) -> None:
    """A repair is for the values that were diagnosed, and someone may have mended those since."""
    changed = []
    for slice in proposal.slices.values():
        if reading := proposal.readings.get(slice.value):
            seen = RecordedRows.unpack(recorded[slice.batch]).seen
            difference = digests.compare(seen, reading.digests, keyed=False)
            if len(difference.changed_to):
                changed.append(slice)
    # Digests also differ under another key, so the table's checksums have the last word.
    found = survey(table, {}, TableState(), full=True).found if changed else {}
    for slice in changed:
        if found.get(slice.value if table.batch_by else None) != (slice.rows, slice.checksum):
            raise DriftdeskError(
                f"Rows of {slice.batch} have changed in {table.name} since they were read. Run"
                f" `driftdesk monitor {proposal.plan.source} --full`, and see what is still wrong."
            )


def _finished(proposal: Proposal, patch: TablePatch) -> Patch:
    plan, moved = proposal.plan, [row.batch for row in proposal.leaving]
    discarded = Counter(moved if proposal.discards else ())
    said = f"{counted(discarded.total(), 'row')} discarded" if discarded else ""
    return Patch(
        action="repair" if patch.updated_batches else "discard" if discarded else "replay",
        summary=join("; ", [*plan.request, said]),
        steps=patch.steps,
        diff=patch.diff(),
        batches=sorted({*patch.updated_batches, *moved}),
        repairs=[(new.batch, new.repair) for new in plan.new_repairs],
        discarded=discarded,
        earlier={name: slice.earlier for name, slice in proposal.slices.items() if slice.earlier},
    )


def _update_landed(store: Store, proposal: Proposal, patch: TablePatch, batch: Batch) -> None:
    slice, recipe = proposal.slices[batch.batch], proposal.patched_recipe(batch)
    reading, limits = proposal.readings.get(slice.value), store.settings.limits
    repaired = [name for step in recipe.steps for name in fields_changed(step)]
    if reading and reading.texts and (named := [*proposal.mapped_fields, *repaired]):
        before, after = (
            validate(patch.table.db, version.gate(limits), [reading.part], profiled=False).table
            for version in (stored_recipe(recipe.contract, batch), recipe)
        )
        patch.update(slice, reading.texts, before, after, list(dict.fromkeys(named)))


def _leaving(
    proposal: Proposal, rejects: Rejects, patch: TablePatch, named: dict[str, RowNumbers]
) -> list[RejectedRow]:
    """Return the named rows of the quarantine table: all for a discard, or else those that pass."""
    found: list[RejectedRow] = []
    for batch in proposal.batches:
        slice = proposal.slices[batch.batch]
        if batch.batch in named and slice.rejects:
            recipe = proposal.rejects_recipe(batch, with_new_repairs=True)
            rows = rejects.validated(recipe, slice.rejects)
            numbers = moves.as_table(patch.table.db, named[batch.batch])
            # Rows that are the same in every column can only go together.
            where = f"texts IN (SELECT texts FROM {rows} WHERE _row IN (FROM {numbers}))"
            if not proposal.discards:
                where += " AND _reasons IS NULL"
            found += patch.rejected_rows(slice, rows, where, to_land=not proposal.discards)
    return found


def _keep_to_what_is_named(
    proposal: Proposal, rejects: Rejects, action: Action, chosen: dict[str, RowNumbers]
) -> None:
    """Keep back the rows that wait for another fix, or that the loader has its own reason against.

    `chosen` has the rows that a person has picked in spite of such a reason.
    """
    numbers = {batch: set(rows.tolist()) for batch, rows in chosen.items()}
    picked = {tuple(row.texts) for row in proposal.leaving if row.row in numbers.get(row.batch, ())}
    leaving, refused = [], 0
    for row in proposal.leaving:
        reasons = rejects.recorded.get(row.digest, Reasons())
        if not addresses(action, reasons.faults):
            continue
        if reasons.loaders_own and tuple(row.texts) not in picked:
            refused += 1
        else:
            leaving.append(row)
    proposal.leaving, source = leaving, proposal.plan.source
    if refused:
        proposal.notes.append(
            f"Left in quarantine for a reason of the loader's own: {counted(refused, 'row')}."
            f" `driftdesk quarantine {source}` shows the reasons. To move the rows with one of"
            f" them: driftdesk replay {source} --value REASON"
        )


def _say_what_has_landed(
    proposal: Proposal, selected: dict[str, RowNumbers], some_go: bool
) -> None:
    if landed := sum(int((rows < ROWS_PER_PART).sum()) for rows in selected.values()):
        said = (
            f"What has landed in {proposal.monitor.table} cannot be discarded:"
            f" {counted(landed, 'row')}. Repair them, delete them there, or dismiss their incident."
        )
        if not some_go:
            raise DriftdeskError(said)
        proposal.notes.append(said)


def _reversed(database: Database, made: Patch, entry: LogEntry) -> Patch:
    patch = made.reversed(entry.commit)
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
    return patch
