"""A monitored source: its registration, its lock, and its tables, opened together."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from driftdesk.engine.inputs import databases, delta
from driftdesk.engine.inputs.user_table import UserTable
from driftdesk.engine.ledger import batches, monitors, positions
from driftdesk.engine.ledger.commits import Author
from driftdesk.engine.ledger.monitors import TableState
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.errors import DriftdeskError, InputError
from driftdesk.engine.model.settings import Monitor
from driftdesk.engine.monitor.discover import find_batch_by
from driftdesk.engine.pipeline import versions
from driftdesk.engine.system import sql
from driftdesk.engine.tables.monitor_settings import location_of
from driftdesk.engine.tables.monitored import MonitoredTables


@dataclass(frozen=True)
class TheirTables:
    """The team's own landing table, and its quarantine table if it has one."""

    landing: UserTable
    quarantine: UserTable | None


@contextmanager
def their_tables(store: Store, db: sql.Connection, monitor: Monitor) -> Iterator[TheirTables]:
    """Open them for reading. No loader can write to a DuckDB file until the block ends."""
    location = location_of(store, monitor.database)
    if not location.startswith("postgres") and delta.is_table(location):
        raise InputError(f"{location} is a Delta table. Load it with `driftdesk ingest --from`.")
    names = [name for name in (monitor.table, monitor.quarantine_table) if name]
    with databases.opened(location, db, store.warehouse.wait, names, monitor.zone) as database:
        landing = UserTable.named(db, database, monitor.table)
        by = find_batch_by(landing) if monitor.batch_by is None else monitor.batch_by
        quarantine = None
        if monitor.quarantine_table:
            quarantine = UserTable.named(db, database, monitor.quarantine_table)
            if quarantine.relation == landing.relation:
                raise InputError("The quarantine table is the landing table. Name another.")
        yield TheirTables(replace(landing, batch_by=by), quarantine)


def refuse_other_rows(source: str, landing: UserTable, recorded: Monitor) -> None:
    """Refuse another table or batch expression, in which every batch would seem to have vanished.

    A table that was renamed can be followed.
    """
    before = replace(landing, batch_by=recorded.batch_by or "")
    other = landing.database.relations().get(recorded.table, landing.relation) != landing.relation
    spellings = {"".join((t.batch_column or t.batch_by).lower().split()) for t in (before, landing)}
    if other or len(spellings) > 1:
        by = f" by {recorded.batch_by}" if recorded.batch_by else ", as one batch"
        raise DriftdeskError(
            f"{source} has the history of {recorded.table}{by}. To monitor it another way, or"
            " another table, use a new source."
        )


def register(store: Store, source: str, monitor: Monitor, state: TableState) -> None:
    """Record new settings. Until a poll has ended with them, every batch is compared."""
    with store.session() as db, store.writing(db):
        if not monitors.exists(db, source):
            if batches.last_loaded(db, source=source):
                raise DriftdeskError(
                    f"{source} has batches that were ingested. Monitor the table as a new source."
                )
            versions.current(store, db, source, Author())
            MonitoredTables(db, source).give_up_landing()
        monitors.save(db, source, monitor)
        positions.save(db, source, [state.but(checked_at=None).bookmark])
