"""Reading the batches that a survey found new or changed, and saying what became of their rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

import pyarrow as pa

from driftdesk.engine.contract.load import Document
from driftdesk.engine.gate.recipe import Recipe
from driftdesk.engine.inputs import periods
from driftdesk.engine.inputs.table_inputs import batch_name
from driftdesk.engine.inputs.user_table import Checksum
from driftdesk.engine.ledger import batches, monitors, moves, repairs
from driftdesk.engine.ledger.batches import OBSERVED, ArchivedFile, Batch
from driftdesk.engine.ledger.incidents import Incident
from driftdesk.engine.ledger.monitors import Slice
from driftdesk.engine.ledger.repairs import RecordedRepair
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.earlier_state import EarlierState
from driftdesk.engine.model.patch import Patch
from driftdesk.engine.model.settings import Monitor
from driftdesk.engine.monitor import patches
from driftdesk.engine.monitor.answers import Answers
from driftdesk.engine.monitor.changes import Changes
from driftdesk.engine.monitor.discover import merged_by_dlt
from driftdesk.engine.monitor.reading import Reading, read_batches, stored_recipe
from driftdesk.engine.monitor.rejects import Rejects, read_rejects
from driftdesk.engine.monitor.source import TheirTables, their_tables
from driftdesk.engine.pipeline.observed import SIZES_UNKNOWN
from driftdesk.engine.pipeline.plan import TableScan, Target
from driftdesk.engine.pipeline.table_changes import TableChanges
from driftdesk.engine.system import sql
from driftdesk.engine.tables import digests
from driftdesk.engine.tables.digests import Digests
from driftdesk.engine.tables.row_changes import RecordedRows, RowChanges

_SIZES_COMPARED = 14
_ROWS_AT_ONCE = 1_000_000
"""Their database is let go of between readings of this size."""


@dataclass
class TablePoll:
    """One poll of a monitored table. Its batches go by their values of the batch expression."""

    store: Store
    db: sql.Connection
    folder: Path
    monitor: Monitor
    document: Document
    known: dict[str | None, Slice]
    changes: Changes
    now: datetime
    _applied: list[Patch] = field(default_factory=list)
    _outdated: list[Patch] = field(default_factory=list)
    _merged: bool = False
    """Whether a load takes rows over from earlier ones."""
    _rejects: Rejects | None = None
    _rejects_by_batch: dict[str | None, list[int]] = field(default_factory=dict)
    _unread: list[str | None] = field(default_factory=list)
    _readings: dict[str | None, Reading] = field(default_factory=dict)

    @property
    def _source(self) -> str:
        return self.document.contract.source

    def begin_reading(
        self,
        theirs: TheirTables,
        pending: list[Patch],
        unresolved: list[Incident],
        *,
        columns_changed: bool,
    ) -> None:
        """Do what needs the tables as the survey saw them, and read the first batches."""
        landing, contract = theirs.landing, self.document.contract
        for patch in pending:
            fits = not columns_changed and patches.fits(patch, theirs.landing, theirs.quarantine)
            state = patches.state_of(landing.database, patch) if fits else "outdated"
            if state == "applied":
                self._applied.append(patch)
            elif state == "outdated":
                self._outdated.append(patch)
        changes = self.changes.in_place() if self._applied else self.changes
        self.changes = changes = changes.reconsidering(self.known, unresolved)
        self._merged = len(changes.new) > 1 and (
            contract.on_repeat == "latest"
            or any(slice.superseded and slice.rows for slice in self.known.values())
            or merged_by_dlt(landing)
        )
        if theirs.quarantine:
            self._rejects = read_rejects(
                self.store, landing, theirs.quarantine, contract, self.folder
            )
            self._rejects_by_batch = self._rejects.by_batch(self.known, [*self.known, *changes.new])
        for value, slice in self.known.items():
            if self._rejects_by_batch.get(value, []) != slice.rejects:
                changes.revised.setdefault(value, Checksum(slice.rows, slice.checksum))
        self._unread = list(changes.new)
        self._unread += [value for value in changes.revised if self._must_read_again(value)]
        self._read_some(theirs)

    def _must_read_again(self, value: str | None) -> bool:
        slice, now = self.known[value], self.changes.revised[value]
        differs = (slice.rows, slice.checksum) != now or slice.scheme != self.changes.scheme
        unsettled = slice.violating or slice.open_until or slice.vanished
        return bool(now.rows and (differs or unsettled))

    def _read_some(self, theirs: TheirTables) -> None:
        checksums, values, rows = self.changes.new | self.changes.revised, [], 0
        while self._unread and rows < _ROWS_AT_ONCE:
            values.append(self._unread.pop(0))
            rows += checksums[values[-1]].rows
        self._readings |= read_batches(theirs.landing, self.document.contract, values, self.folder)

    def _reading(self, value: str | None) -> Reading | None:
        """Take a batch's reading, and open the tables again if it is not at hand yet."""
        while value in self._unread:
            with their_tables(self.store, self.db, self.monitor) as theirs:
                self._read_some(theirs)
        return self._readings.pop(value, None)

    def _slice_now(self, slice: Slice, reading: Reading | None, found: Checksum) -> Slice:
        end = periods.end_of(slice.value, self.monitor.batch_by or "", self.monitor.zone)
        return slice.but(
            rows=len(reading.digests) if reading else found.rows,
            checksum=found.total,
            scheme=self.changes.scheme,
            rejects=self._rejects_by_batch.get(slice.value, []),
            open_until=end if end and end > self.now else None,
        )

    def _rejects_of(
        self, slice: Slice, batch: Batch, known: Sequence[RecordedRepair] = ()
    ) -> pa.Table | None:
        if not (self._rejects and slice.rejects):
            return None
        recipe = Recipe.of(self.document.contract, repairs.applying([*known], batch), {})
        return self._rejects.for_quarantine(recipe, slice.rejects)

    def new_batches(self) -> Iterator[TableChanges]:
        """Yield them one at a time, as each is part of the next one's history."""
        new, late = self.changes.new, [slice.late for slice in self.known.values()]
        for number, (value, found) in enumerate(new.items(), 1):
            reading, is_last = self._reading(value), number == len(new)
            assert reading is not None
            is_history = not (self.changes.follows or is_last)
            batch = self._new_batch(value, found, is_history)
            # The database's own default can put the rows of a replay in a batch of their own.
            replayed = found.rows <= sum(patch.diff.entered for patch in self._applied)
            if replayed or any(late[-_SIZES_COMPARED:]):
                batch = batch.but(context=batch.context | {SIZES_UNKNOWN: True})
            late.append(self._merged and not is_last)
            slice = self._slice_now(Slice(batch="", value=value, late=late[-1]), reading, found)
            slice = slice.but(earlier=self._state_replaced())
            gained = digests.compare(moves.NO_ROWS, reading.digests, keyed=False)
            scan = TableScan(
                self.monitor.table,
                slice,
                reading.repeated_keys,
                self._rejects_of(slice, batch),
                RowChanges(reading.digests, gained),
            )
            recipe = stored_recipe(self.document.contract, batch)
            yield TableChanges(
                self.document,
                self.monitor.table,
                [Target(batch, recipe, [reading.part], scan=scan)],
                is_history=is_history,
                undated=is_history and not periods.start_of(value),
                remaining=min(len(self._readings), len(new) - number),
            )
            reading.part.path.unlink()

    def _state_replaced(self) -> EarlierState | None:
        """Return what to compare a whole table's new state with: the last that was not in doubt."""
        if len(self.changes.new) > 1 or not self.changes.replaced:
            return None
        last = self.known[self.changes.replaced[-1]]
        with self.store.reading(self.db):
            batch, answers = batches.get(self.db, last.batch), Answers.read(self.db, self._source)
        return answers.earlier_state(last, batch, rewritten=True)

    def _new_batch(self, value: str | None, found: Checksum, is_history: bool) -> Batch:
        by, table = self.monitor.batch_by, self.monitor.table
        name, start = batch_name(table, by, value), periods.start_of(value) if by else None
        return Batch(
            batch="this batch",
            source=self._source,
            name=name,
            hash=found.total,
            delivery=f"id:{table} {value}",
            files=[ArchivedFile(name=name, hash="none")],
            arrived_at=min(start or self.now, self.now),
            timed=not (is_history or start),
            received_at=self.now,
            context={OBSERVED: "snapshot" if self.changes.replaced or not by else "part"},
        )

    def changed_batches(self, table_empty: bool) -> Iterator[TableChanges]:
        """Yield them together, as the work of a patch if one explains the changes."""
        store, db, revised = self.store, self.db, self.changes.revised
        if self._outdated:
            with store.writing(db):
                for outdated in self._outdated:
                    monitors.drop_pending(db, self._source, outdated)
        if not (revised or self._applied):
            return
        names = [self.known[value].batch for value in revised]
        with store.reading(db):
            stored = {batch.batch: batch for batch in batches.find(db, batch=names)}
            packed, known_repairs = monitors.digests(db, names), repairs.recorded(db, self._source)
            answers = Answers.read(db, self._source)
        undone = {patch.undoes for patch in self._applied}
        known_repairs = [repair for repair in known_repairs if repair.made_in not in undone]
        readings = {value: self._reading(value) for value in revised}
        compared = {
            value: self._compare(value, readings[value], packed[self.known[value].batch], answers)
            for value in revised
            if readings[value] or not revised[value].rows
        }
        earlier = {
            value: self._earlier_state(value, stored[self.known[value].batch], changes, answers)
            for value, changes in compared.items()
        }
        self._leave_out_harmless(compared)
        targets = []
        for value in revised:
            batch = stored[self.known[value].batch]
            slice = self._slice_now(self.known[value], readings[value], revised[value])
            slice = slice.but(earlier=earlier.get(value, slice.earlier))
            discarded = sum(patch.discarded.get(batch.batch, 0) for patch in self._applied)
            scan = TableScan(
                self.monitor.table,
                slice.but(discarded=slice.discarded + discarded),
                rejects=self._rejects_of(slice, batch, known_repairs),
                changes=compared.get(value),
                table_empty=table_empty,
            )
            targets.append(self._target(batch, scan, readings[value], answers))
        first = self._applied[0] if self._applied else None
        yield TableChanges(self.document, self.monitor.table, targets, first)
        for patch in self._applied[1:]:
            yield TableChanges(self.document, self.monitor.table, [], patch)

    def _earlier_state(
        self, value: str | None, batch: Batch, changes: RowChanges, answers: Answers
    ) -> EarlierState | None:
        """Return what to compare a changed batch with. What our own patch did is no damage."""
        slice, difference = self.known[value], changes.difference
        for patch in self._applied:
            if batch.batch in patch.batches:
                return patch.earlier.get(batch.batch) if patch.undoes else slice.earlier
        replaced = len(difference.changed_to) or (len(difference.lost) and len(difference.gained))
        rewritten = bool(replaced) or self._columns_changed(slice)
        return answers.earlier_state(slice, batch, rewritten=rewritten)

    def _columns_changed(self, slice: Slice) -> bool:
        return digests.revision_in(slice.scheme) != digests.revision_in(self.changes.scheme)

    def _target(
        self, batch: Batch, scan: TableScan, reading: Reading | None, answers: Answers
    ) -> Target:
        """Decide whether a changed batch goes through the gate again, and through the detectors."""
        new, changes = scan.slice, scan.changes
        old, patched = self.known[new.value], any(batch.batch in p.batches for p in self._applied)
        # The detectors would take what is left of a batch that only lost rows for a new one.
        altered = old.open_until != new.open_until or (patched and old.rows != new.rows)
        altered |= self._columns_changed(old)
        if changes:
            altered |= bool(
                changes.rewritten or changes.corrected or len(changes.difference.gained)
            )
            # Rows that are put back as they were differ from the last poll, but not from the first.
            altered |= bool(old.rewritten)
            # Losing rows is what ends a doubling.
            altered |= bool(changes.vanished) and "duplicates" in answers.unanswered[batch.batch]
        recipe = stored_recipe(self.document.contract, batch)
        if reading and (altered or old.violating or old.vanished or old.scheme != new.scheme):
            scan = replace(scan, repeated_keys=reading.repeated_keys)
            return Target(batch, recipe, [reading.part], detect=altered, scan=scan)
        return Target(batch, recipe, [], detect=False, scan=scan)

    def _compare(
        self, value: str | None, reading: Reading | None, packed: bytes, answers: Answers
    ) -> RowChanges:
        slice, recorded = self.known[value], RecordedRows.unpack(packed)
        answered = answers.that_start_afresh(slice.batch)
        now, before = reading.digests if reading else moves.NO_ROWS, recorded.expected(answered)
        if slice.scheme != self.changes.scheme:
            before = digests.carried_over(before, now)
        difference = digests.compare(before, now, keyed=digests.is_keyed(self.changes.scheme))
        given_up = len(recorded.lost) if "vanished_rows" in answered else 0
        return RowChanges(now, difference, answered=answered, given_up=given_up)

    def _leave_out_harmless(self, compared: dict[str | None, RowChanges]) -> None:
        """Take out the changes that are no damage: those of a replace, a merge or a patch."""
        contract = self.document.contract
        deleted = sum(patch.diff.left for patch in self._applied)
        updated = sum(patch.diff.changed for patch in self._applied)
        gained = moves.union(changes.difference.gained for changes in compared.values())
        table = self._rows_in_place_of_replaced() if self.changes.replaced else moves.NO_ROWS
        for value, changes in compared.items():
            if value in self.changes.replaced:
                slice = self.known[value]
                had = slice.rows + slice.superseded + slice.vanished
                lost_before = bool(slice.vanished and slice.superseded)
                changes = changes.replaced_by(table, had, lost_before=lost_before)
            rewritten = changes.rewritten if contract.on_repeat == "latest" else updated
            changes = changes.without_intended(vanished=deleted, rewritten=rewritten)
            if contract.key_scope != "batch":
                changes = changes.superseded_by(gained)
            compared[value] = changes
        if contract.key_scope != "batch" and any(changes.vanished for changes in compared.values()):
            self._find_in_later_batches(compared)

    def _rows_in_place_of_replaced(self) -> Digests:
        with self.store.reading(self.db):
            slices = monitors.slices(self.db, self._source)
            names = [
                s.batch for v, s in slices.items() if s.rows and v not in self.changes.replaced
            ]
            packed = monitors.digests(self.db, names).values()
        return moves.union(RecordedRows.unpack(own).seen for own in packed)

    def _find_in_later_batches(self, compared: dict[str | None, RowChanges]) -> None:
        """Count a lost row as superseded if a later batch has its key."""
        db = self.db
        with self.store.reading(db):
            for later in reversed(monitors.slices(db, self._source).values()):
                losing = [
                    value
                    for value, changes in compared.items()
                    if changes.vanished and self.known[value].batch < later.batch
                ]
                if not losing:
                    break
                if later.value in compared:
                    theirs = compared[later.value].now
                else:
                    theirs = RecordedRows.unpack(
                        monitors.digests(db, [later.batch])[later.batch]
                    ).expected(())
                compared |= {value: compared[value].superseded_by(theirs) for value in losing}
