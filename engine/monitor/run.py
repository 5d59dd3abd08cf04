"""One run of `monitor`, top to bottom: survey, read, check each new batch, then revise the old."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from driftdesk.engine.contract.load import Document
from driftdesk.engine.gate.recipe import Recipe
from driftdesk.engine.ledger import batches, commits, incidents, monitors, moves, repairs
from driftdesk.engine.ledger.batches import OBSERVED, ArchivedFile, Batch
from driftdesk.engine.ledger.commits import Author, Commit
from driftdesk.engine.ledger.monitors import Progress, Slice
from driftdesk.engine.ledger.repairs import RecordedRepair
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.actions import Outcome
from driftdesk.engine.model.errors import WorkspaceBusy
from driftdesk.engine.model.patch import Patch
from driftdesk.engine.model.report import Report
from driftdesk.engine.model.sentence import join
from driftdesk.engine.model.settings import Monitor
from driftdesk.engine.model.wording import counted, listed
from driftdesk.engine.monitor import digests, patches, periods
from driftdesk.engine.monitor.changes import Changes, changes_in
from driftdesk.engine.monitor.decide import (
    SIZES_UNKNOWN,
    Look,
    commit_look,
    stored_recipe,
    validated,
)
from driftdesk.engine.monitor.discover import merged_by_dlt
from driftdesk.engine.monitor.fates import Fates
from driftdesk.engine.monitor.outcome import close
from driftdesk.engine.monitor.reading import Reading, key_of, read_batches
from driftdesk.engine.monitor.rejects import Rejects, read_rejects
from driftdesk.engine.monitor.source import (
    Theirs,
    allows_writing,
    refuse_other_rows,
    register,
    their_tables,
)
from driftdesk.engine.monitor.survey import checksum_of, stamp_of, survey
from driftdesk.engine.pipeline import versions
from driftdesk.engine.pipeline.analyse import analyse, newest_event
from driftdesk.engine.pipeline.incidents import end_overdue, update_incidents
from driftdesk.engine.system import sql

ACTION = "monitor"
_FULL_CHECK_EVERY = timedelta(days=1)
_SIZES_COMPARED = 14
_ROWS_AT_ONCE = 1_000_000
"""Their database is let go of between readings of this size."""


def look(
    store: Store, source: str, monitor: Monitor, *, full: bool = False
) -> Iterator[Report | Outcome]:
    """Each batch that is new or has changed, and each patch that is found to have run.

    The source's lock must be held.
    """
    with store.session() as db, TemporaryDirectory(prefix="driftdesk-") as folder:
        with store.reading(db):
            recorded, progress = monitors.every(db).get(source, (None, Progress()))
            known, pending = monitors.slices(db, source), monitors.pending(db, source)
            unresolved = incidents.find(db, source)
        now = datetime.now(UTC)
        full |= not progress.checked_at or now - progress.checked_at > _FULL_CHECK_EVERY
        full |= not recorded or _place(recorded) != _place(monitor)
        with their_tables(store, db, monitor) as theirs:
            table = theirs.landing
            # Leave that driftdesk.toml gives is not recorded, so it ends when the file says so.
            write = monitor.write and not allows_writing(store, source)
            monitor = monitor.model_copy(update={"batch_by": table.batch_by, "write": write})
            if recorded and known and _place(recorded) != _place(monitor):
                refuse_other_rows(source, table, recorded)
            stored = table.stored and (not theirs.quarantine or theirs.quarantine.stored)
            stamp = stamp_of(table.database, table.location) if stored else None
            due = full or monitor != recorded or (progress.due and progress.due <= now)
            if stamp and stamp == progress.activity.stamp and not due:
                return
            document = store.contracts.load(source)
            scheme = digests.scheme(key_of(table, document.contract))
            found = survey(table, known, progress, full=full)
            rejects = checksum_of(theirs.quarantine) if theirs.quarantine else None
            changes = changes_in(table, document.contract, found, known, progress, scheme, now)
            run = _Run(store, db, Path(folder), monitor, document, theirs, known, changes, now)
            run.table_empty = not found.rows
            if changes.new or changes.revised or rejects != progress.rejects:
                run.find_patches(pending)
                run.changes = run.changes.reconsidering(known, unresolved)
                run.read_first()
        if monitor != recorded:
            register(store, db, source, monitor)
        yield from run.new_batches()
        yield from run.revise()
        with store.writing(db):
            slices = monitors.slices(db, source).values()
            progress = Progress(
                activity=found.activity.but(stamp=stamp),
                rows=found.rows,
                highest=next(reversed(found.found), progress.highest),
                last_batch=max((each.batch for each in slices), default=""),
                rejects=rejects,
                checked_at=now if found.complete else progress.checked_at,
                due=min((s.open_until for s in slices if s.open_until), default=None),
            )
            monitors.save(db, source, monitor, progress)


def _place(monitor: Monitor) -> tuple[str | None, ...]:
    return monitor.database, monitor.table, monitor.batch_by


@dataclass
class _Run:
    store: Store
    db: sql.Connection
    folder: Path
    monitor: Monitor
    document: Document
    theirs: Theirs
    """Closed once the first reading is done."""
    known: dict[str | None, Slice]
    changes: Changes
    now: datetime
    applied: list[Patch] = field(default_factory=list)
    outdated: list[Patch] = field(default_factory=list)
    merged: bool = False
    """Whether a load takes rows over from earlier ones."""
    table_empty: bool = False
    rejects: Rejects | None = None
    placed: dict[str | None, list[int]] = field(default_factory=dict)
    """The rejects of each batch."""
    unread: list[str | None] = field(default_factory=list)
    readings: dict[str | None, Reading] = field(default_factory=dict)

    @property
    def source(self) -> str:
        return self.document.contract.source

    def find_patches(self, pending: list[Patch]) -> None:
        for patch in pending:
            state = patches.state_of(self.theirs.landing.database, patch)
            self.applied += [patch] * (state == "applied")
            self.outdated += [patch] * (state == "outdated")
        if self.applied:
            self.changes = self.changes.in_place()

    def read_first(self) -> None:
        changes, landing, contract = self.changes, self.theirs.landing, self.document.contract
        self.merged = len(changes.new) > 1 and (
            contract.on_repeat == "latest"
            or any(each.superseded and each.rows for each in self.known.values())
            or merged_by_dlt(landing)
        )
        self.placed = {value: [] for value in self.known}
        if self.theirs.quarantine:
            limits = self.store.settings.limits
            self.rejects = read_rejects(
                self.db, landing, self.theirs.quarantine, contract, limits, self.folder
            )
            if not (self.known or changes.new) and sql.exists(self.db, self.rejects.rows):
                changes.new[None] = 0, ""  # Nothing has landed, and its rejects need a batch.
            self.placed = self.rejects.by_batch(self.db, self.known, [*self.known, *changes.new])
        for value, slice in self.known.items():
            if self.placed[value] != slice.rejects:
                changes.revised.setdefault(value, (slice.rows, slice.checksum))
        self.unread = [value for value, (rows, _) in changes.new.items() if rows] + [
            value
            for value, (rows, checksum) in changes.revised.items()
            if rows and (self.known[value].violating or self._moved_on(value))
        ]
        self._read(self.theirs)

    def _moved_on(self, value: str | None) -> bool:
        slice = self.known[value]
        rewritten = (slice.rows, slice.checksum) != self.changes.revised[value]
        return (
            rewritten
            or slice.scheme != self.changes.scheme
            or bool(slice.open_until or slice.vanished)
        )

    def _read(self, theirs: Theirs) -> None:
        sizes, values, rows = self.changes.new | self.changes.revised, [], 0
        while self.unread and rows < _ROWS_AT_ONCE:
            values.append(self.unread.pop(0))
            rows += sizes[values[-1]][0]
        contract = self.document.contract
        self.readings |= read_batches(self.db, theirs.landing, contract, values, self.folder)

    def _reading(self, value: str | None) -> Reading | None:
        while value in self.unread:
            with their_tables(self.store, self.db, self.monitor) as theirs:
                self._read(theirs)
        return self.readings.pop(value, None)

    def _slice(self, slice: Slice, reading: Reading | None, found: tuple[int, str]) -> Slice:
        end = periods.end_of(slice.value, self.monitor.batch_by or "")
        return slice.but(
            rows=len(reading.digests) if reading else found[0],
            checksum=found[1],
            scheme=self.changes.scheme,
            rejects=self.placed.get(slice.value, []),
            open_until=end if end and end > self.now else None,
        )

    def _rejects(self, slice: Slice, known: Sequence[RecordedRepair], batch: Batch) -> str | None:
        if not (self.rejects and slice.rejects):
            return None
        recipe = Recipe.of(self.document.contract, repairs.applying([*known], batch), {})
        return self.rejects.validated(self.db, recipe, slice.rejects)

    @contextmanager
    def _committing(self, author: Author) -> Iterator[Commit]:
        with self.store.writing(self.db):
            if versions.current(self.store, self.db, self.source, author) != self.document:
                raise WorkspaceBusy(f"The contract of {self.source} changed meanwhile. Try again.")
            yield commits.begin(self.db, self.source, author)

    def new_batches(self) -> Iterator[Report]:
        store, db, new = self.store, self.db, self.changes.new
        late = [each.late for each in self.known.values()]
        for position, (value, found) in enumerate(new.items(), 1):
            reading = self._reading(value) or self._no_rows()
            slice = self._slice(Slice(batch="", value=value), reading, found)
            # What was in the table before it was monitored is history, and pages nobody.
            past = not self.changes.follows and position < len(new)
            batch = self._batch(value, found[1], past)
            slice = slice.but(late=self.merged and position < len(new))
            if any(late[-_SIZES_COMPARED:]):
                batch = batch.but(context=batch.context | {SIZES_UNKNOWN: True})
            late.append(slice.late)
            each = validated(store, db, batch, self.document, self._recipe(batch), reading)
            if past and not periods.start_of(value):
                newest = newest_event(each.contract, each.output.result) or self.now
                each = replace(each, batch=batch.but(arrived_at=min(newest, self.now)))
            with store.reading(db):
                history = store.history.before(db, each.batch)
            each = analyse(db, each, history)
            rejects = self._rejects(slice, [], batch)
            fates = Fates(
                reading.digests, digests.compare(moves.NO_ROWS, reading.digests, keyed=False)
            )
            with self._committing(Author(quiet=past)) as commit:
                name, layout = batches.next_id(db), each.output.result.layouts[0]
                batch = each.batch.but(batch=name, files=[batch.files[0].but(layout=layout)])
                seen = Look(
                    batch,
                    slice.but(batch=name),
                    reading,
                    replace(each, batch=batch),
                    rejects,
                    fates,
                )
                report = commit_look(commit, self.document, self.monitor.table, seen)
                assert report is not None
                update_incidents(commit)
                end_overdue(commit)
                commit.finish(
                    ACTION, f"{name} observed: {counted(slice.rows, 'row')} in {batch.name}"
                )
            db.execute(f"DROP TABLE {each.table}")
            reading.part.path.unlink()
            yield report

    def _no_rows(self) -> Reading:
        with their_tables(self.store, self.db, self.monitor) as theirs:
            empty = replace(theirs.landing, batch_by="'none'")
            return read_batches(self.db, empty, self.document.contract, [None], self.folder)[None]

    def _batch(self, value: str | None, checksum: str, past: bool) -> Batch:
        by, table = self.monitor.batch_by, self.monitor.table
        name = f"{table} {'NULL' if value is None else value}" if by else table
        start = periods.start_of(value) if by else None
        return Batch(
            batch="this batch",
            source=self.source,
            name=name,
            hash=checksum,
            delivery=f"id:{table} {value}",
            files=[ArchivedFile(name=name, hash="none")],
            arrived_at=min(start or self.now, self.now),
            timed=not (past or start),
            received_at=self.now,
            context={OBSERVED: "snapshot" if self.changes.replaced or not by else "part"},
        )

    def _recipe(self, batch: Batch) -> Recipe:
        return stored_recipe(self.document.contract, batch)

    def revise(self) -> Iterator[Report | Outcome]:
        """One commit, which is that of the patch if one explains the changes."""
        store, db, revised = self.store, self.db, self.changes.revised
        if not (revised or self.applied or self.outdated):
            return
        names = [self.known[value].batch for value in revised]
        with store.reading(db):
            before = {each.batch: each for each in batches.find(db, batch=names)}
            stored, known = monitors.digests(db, names), repairs.recorded(db, self.source)
        readings = {value: self._reading(value) for value in revised}
        compared = {
            value: self._compared(value, readings[value], stored[self.known[value].batch])
            for value in revised
            if readings[value] or not revised[value][0]
        }
        self._explain(compared)
        looks = [
            self._look_again(before[self.known[v].batch], v, readings[v], compared.get(v), known)
            for v in revised
        ]
        explaining: Sequence[Patch | None] = self.applied
        for patch in explaining or [None]:
            with self._committing(Author(patch.why, patch.actor) if patch else Author()) as commit:
                found = [commit_look(commit, self.document, self.monitor.table, e) for e in looks]
                changed = [report for report in found if report]
                for outdated in self.outdated:
                    monitors.drop_pending(db, self.source, outdated)
                outcome = self._close(commit, patch, changed, [*before.values()])
            # A merge takes rows from many earlier batches, which is no news.
            yield from [outcome] if patch else (r for r in changed if _is_news(r, before))
            looks, before = [], {}

    def _compared(self, value: str | None, reading: Reading | None, packed: bytes) -> Fates:
        now, before = reading.digests if reading else moves.NO_ROWS, digests.unpack(packed)
        if self.known[value].scheme != self.changes.scheme:  # Only their numbers can be compared.
            before = moves.union([now[: len(before)], before[len(now) :]])
        keyed = self.changes.scheme != digests.scheme([])
        return Fates(now, digests.compare(before, now, keyed=keyed))

    def _explain(self, compared: dict[str | None, Fates]) -> None:
        """Take out the changes that are no damage: those of a replace, a merge or a patch."""
        contract, db = self.document.contract, self.db
        left = sum(patch.diff.left for patch in self.applied)
        changed = sum(patch.diff.changed for patch in self.applied)
        gained = moves.union(each.difference.gained for each in compared.values())
        for value, each in compared.items():
            if value in self.changes.replaced:
                each = each.superseding(None)
            each = each.excusing(
                vanished=left,
                rewritten=each.rewritten if contract.on_repeat == "latest" else changed,
            )
            compared[value] = each if contract.key_scope == "batch" else each.superseding(gained)
        if contract.key_scope == "batch" or not any(each.vanished for each in compared.values()):
            return
        with self.store.reading(db):
            for later in reversed(monitors.slices(db, self.source).values()):
                losing = [
                    value
                    for value, each in compared.items()
                    if each.vanished and self.known[value].batch < later.batch
                ]
                if not losing:
                    break
                if later.value in compared:
                    theirs = compared[later.value].now
                else:
                    theirs = digests.unpack(monitors.digests(db, [later.batch])[later.batch])
                compared |= {value: compared[value].superseding(theirs) for value in losing}

    def _look_again(
        self,
        batch: Batch,
        value: str | None,
        reading: Reading | None,
        fates: Fates | None,
        known: list[RecordedRepair],
    ) -> Look:
        store, db, old = self.store, self.db, self.known[value]
        slice, each = self._slice(old, reading, self.changes.revised[value]), None
        discarded = sum(patch.discarded.get(batch.batch, 0) for patch in self.applied)
        patched = any(batch.batch in patch.batches for patch in self.applied)
        # The detectors would take what is left of a batch that only lost rows for a new one.
        altered = bool(fates and (fates.rewritten or len(fates.difference.gained) or fates.mended))
        altered |= old.open_until != slice.open_until or (patched and old.rows != slice.rows)
        # Rows that are put back as they were differ from the last look, though not from the first.
        altered |= bool(old.rewritten and fates and not fates.rewritten)
        if reading and (altered or old.violating or old.vanished or old.scheme != slice.scheme):
            each = validated(store, db, batch, self.document, self._recipe(batch), reading)
            if altered:
                with store.reading(db):
                    history = store.history.before(db, batch)
                each = analyse(db, each, history)
        slice = slice.but(discarded=slice.discarded + discarded)
        rejects = self._rejects(slice, known, batch)
        return Look(batch, slice, reading, each, rejects, fates, table_empty=self.table_empty)

    def _close(
        self, commit: Commit, patch: Patch | None, changed: list[Report], before: list[Batch]
    ) -> Outcome:
        if not patch:
            names = listed([report.batch or "" for report in changed], 3)
            summary = f"{names} changed in {self.monitor.table}"
            return close(commit, ACTION, summary, [], changed=bool(changed))
        monitors.add_patch(self.db, self.source, patch, commit.number)
        first = len(repairs.recorded(self.db, self.source)) + 1
        for id, (batch, repair) in enumerate(patch.repairs, first):
            made = RecordedRepair(id=id, repair=repair, batch=batch, onward=False, since=self.now)
            repairs.add(commit, made)
        if patch.undoes:
            repairs.stop(commit, made_in=patch.undoes)
        where = f"in {self.monitor.table}, {patch.diff.describe()}" if patch.diff else ""
        summary = join("; ", [patch.summary, where])
        return close(commit, patch.action, summary, before, diff=patch.diff, undoes=patch.undoes)


def _is_news(report: Report, before: dict[str, Batch]) -> bool:
    was, now = before[report.batch or ""], report.rows
    merged = now.retracted > was.rows.retracted and now.quarantined == was.rows.quarantined
    return not merged or any(f.kind == "vanished_rows" for f in report.findings)
