"""A monitored table as an input: asking its database what has changed, and reading only that."""

from collections.abc import Generator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from driftdesk.engine.inputs.protocol import Checkpoint, Position
from driftdesk.engine.inputs.table_catalog import read_columns
from driftdesk.engine.inputs.user_table import UserTable
from driftdesk.engine.ledger import incidents, monitors
from driftdesk.engine.ledger.monitors import TableState
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.errors import InputError, WorkspaceBusy, describe_error
from driftdesk.engine.model.report import CHANGED_COLUMNS
from driftdesk.engine.model.settings import Monitor
from driftdesk.engine.monitor.changes import changes_in
from driftdesk.engine.monitor.poll import TablePoll
from driftdesk.engine.monitor.reading import key_of
from driftdesk.engine.monitor.source import refuse_other_rows, register, their_tables
from driftdesk.engine.monitor.survey import checksum_of, survey
from driftdesk.engine.pipeline.known_columns import compare_columns, monitored_key
from driftdesk.engine.pipeline.table_changes import TableChanges
from driftdesk.engine.tables import digests
from driftdesk.engine.tables.checksums import stamp_of
from driftdesk.engine.tables.monitor_settings import location_of, settings_for_poll

_UNREADABLE = "unreadable_table"
_FULL_CHECK_EVERY = timedelta(days=1)

Polled = Generator[TableChanges | Checkpoint, None, None]


@dataclass(frozen=True)
class MonitoredInput:
    """A source's table, with its settings, its lock and the incident for not being readable."""

    store: Store
    source: str
    given: Mapping[str, Any] = field(default_factory=dict)
    """The settings that differ from those in driftdesk.toml, or from those of the last poll."""
    full: bool = False
    unattended: bool = False
    """Whether nobody sees its errors, so that each must be an incident."""

    def poll(self, position: Position) -> Polled:
        store, source = self.store, self.source
        with store.source_lock(source):
            with store.query() as db:
                recorded = monitors.every(db).get(source)
                failing = any(i.source == source for i in incidents.of_kind(db, _UNREADABLE))
            monitor = settings_for_poll(store, source, recorded, self.given)
            try:
                yield from MonitoredTable(store, source, monitor, self.full).poll(position)
            except WorkspaceBusy:
                raise  # A loader holds its file for a while. If it never lets go, that is overdue.
            except Exception as error:
                # A mistyped option is no incident, but a table that could be read before is.
                read_before = recorded and _tables_read(recorded) == _tables_read(monitor)
                if self.unattended or (read_before and isinstance(error, InputError)):
                    cause = catalogue.monitored.unreadable_table(describe_error(error))
                    finding = catalogue.finding(cause, _UNREADABLE, "critical")
                    yield Checkpoint(incident_kind=_UNREADABLE, finding=finding, log_as="monitor")
                raise
            if failing:
                yield Checkpoint(incident_kind=_UNREADABLE, log_as="monitor")


@dataclass(frozen=True)
class MonitoredTable:
    """The input itself, for a caller that has the settings and holds the source's lock."""

    store: Store
    source: str
    monitor: Monitor
    full: bool
    """Whether to compare every batch, though the database reports no writes."""

    def poll(self, position: Position) -> Polled:
        """Yield each new batch, then the changed ones together, and then how the table stands."""
        store, source, now = self.store, self.source, datetime.now(UTC)
        bookmarks = position(monitors.INPUT)
        state, known = monitors.state_in(bookmarks), monitors.slices_in(bookmarks)
        with store.session() as db, TemporaryDirectory(prefix="driftdesk-") as folder:
            with store.reading(db):
                recorded = monitors.every(db).get(source)
                pending, unresolved = (
                    monitors.pending_patches(db, source),
                    incidents.find(db, source),
                )
            full = self.full or not recorded or _place(recorded) != _place(self.monitor)
            full |= not state.checked_at or now - state.checked_at > _FULL_CHECK_EVERY
            with their_tables(store, db, self.monitor) as theirs:
                table = theirs.landing
                monitor = self._to_record(table)
                if recorded and known and _place(recorded) != _place(monitor):
                    refuse_other_rows(source, table, recorded)
                stamp = None
                if table.stored and (not theirs.quarantine or theirs.quarantine.stored):
                    stamp = stamp_of(table, location_of(store, monitor.database))
                due = full or monitor != recorded or (state.due and state.due <= now)
                # A contract that was edited by hand may have followed the columns meanwhile.
                due = due or any(found.finding.kind == CHANGED_COLUMNS for found in unresolved)
                if stamp and stamp == state.activity.stamp and not due:
                    return
                document = store.contracts.load(source)
                columns = compare_columns(
                    table.name,
                    read_columns(table),
                    monitored_key(table),
                    document.contract,
                    position,
                    unresolved,
                )
                scheme = digests.scheme(key_of(table, document.contract), columns.revision)
                found = survey(table, known, state, full=full or columns.revised)
                rejects = checksum_of(theirs.quarantine) if theirs.quarantine else None
                changes = changes_in(table, document.contract, found, known, state, scheme, now)
                poll = TablePoll(store, db, Path(folder), monitor, document, known, changes, now)
                if changes.new or changes.revised or rejects != state.rejects:
                    poll.begin_reading(theirs, pending, unresolved, columns_changed=columns.revised)
            if monitor != recorded:
                register(store, source, monitor, state)
            yield columns.checkpoint
            yield from poll.new_batches()
            yield from poll.changed_batches(table_empty=not found.rows)
        slices = monitors.slices_in(position(monitors.INPUT)).values()
        state = TableState(
            activity=found.activity.but(stamp=stamp),
            rows=found.rows,
            highest=next(reversed(found.found), state.highest),
            last_batch=max((slice.batch for slice in slices), default=""),
            rejects=rejects,
            checked_at=now if found.complete else state.checked_at,
            due=min((slice.open_until for slice in slices if slice.open_until), default=None),
        )
        yield Checkpoint([state.bookmark])

    def _to_record(self, table: UserTable) -> Monitor:
        """Leave to write that driftdesk.toml gives is not recorded, so that the file can end it."""
        configured = self.store.settings.monitors.get(self.source)
        write = self.monitor.write and not (configured and configured.write)
        found = {"batch_by": table.batch_by, "zone": table.database.zone}
        return self.monitor.model_copy(update={**found, "write": write})


def _place(monitor: Monitor) -> tuple[str | None, ...]:
    return monitor.database, monitor.table, monitor.batch_by


def _tables_read(monitor: Monitor) -> dict[str, Any]:
    return monitor.model_dump(exclude={"write", "every"})
