"""A monitored source: its settings, its lock, and its tables, opened together."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from driftdesk.engine.inputs import delta
from driftdesk.engine.ledger import batches, monitors
from driftdesk.engine.ledger.commits import Author
from driftdesk.engine.ledger.monitors import Progress
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.errors import DriftdeskError, InputError
from driftdesk.engine.model.settings import Monitor
from driftdesk.engine.model.urls import without_passwords
from driftdesk.engine.monitor.discover import find_batch_by
from driftdesk.engine.monitor.table import Table, location_of, opened
from driftdesk.engine.pipeline import versions
from driftdesk.engine.system import sql
from driftdesk.engine.system.locks import holding
from driftdesk.engine.tables.monitored import MonitoredTables


@dataclass(frozen=True)
class Theirs:
    landing: Table
    quarantine: Table | None


def stored_form(store: Store, database: str) -> str:
    """A URL loses its password. A file in the workspace is named from there, to move with it."""
    if "://" not in database:
        path = store.root / Path(database).expanduser()
        return str(path.relative_to(store.root) if path.is_relative_to(store.root) else path)
    bare = without_passwords(database).replace(":***@", "@")
    bare = re.sub(r"(?<=[?&])\w*password=\*\*\*&?", "", bare, flags=re.IGNORECASE).rstrip("?&")
    if bare != database:
        store.urls[bare] = database
    return bare


def settings_of(store: Store, source: str, recorded: Monitor | None) -> Monitor | None:
    """Those in driftdesk.toml, and for what it does not say, those of the last run."""
    if not (own := store.settings.monitors.get(source)):
        return recorded
    unsaid = {"batch_by", "quarantine_table"} - own.model_fields_set
    kept = recorded.model_dump(include=unsaid) if recorded else {}
    return own.model_copy(update={"database": stored_form(store, own.database), **kept})


def allows_writing(store: Store, source: str) -> bool:
    """Whether driftdesk.toml does."""
    return source in store.settings.monitors and store.settings.monitors[source].write


def locked(store: Store, source: str) -> AbstractContextManager[None]:
    """Its tables and the ledger cannot share a transaction, so one command has them at a time."""
    store.contracts.path(source)
    wait = 120 if store.warehouse.wait is None else store.warehouse.wait
    busy = f"Another driftdesk command is reading {source}. Try again when it ends."
    return holding(store.root / f"warehouse.{source}.lock", wait, busy)


@contextmanager
def their_tables(store: Store, db: sql.Connection, monitor: Monitor) -> Iterator[Theirs]:
    location = location_of(store, monitor.database)
    if not location.startswith("postgres") and delta.is_table(location):
        raise InputError(f"{location} is a Delta table. Load it with `driftdesk ingest --from`.")
    with opened(location, db, store.warehouse.wait) as database:
        landing = Table.named(db, database, location, monitor.table)
        by = find_batch_by(landing) if monitor.batch_by is None else monitor.batch_by
        quarantine = None
        if monitor.quarantine_table:
            quarantine = Table.named(db, database, location, monitor.quarantine_table)
            if quarantine.relation == landing.relation:
                raise InputError("The quarantine table is the landing table. Name another.")
        yield Theirs(replace(landing, batch_by=by), quarantine)


def refuse_other_rows(source: str, landing: Table, recorded: Monitor) -> None:
    """Its batches would all seem to have vanished. A table that was renamed can be followed."""
    before = replace(landing, batch_by=recorded.batch_by or "")
    other = landing.database.relations().get(recorded.table, landing.relation) != landing.relation
    spellings = {"".join((t.batch_column or t.batch_by).lower().split()) for t in (before, landing)}
    if other or len(spellings) > 1:
        by = f" by {recorded.batch_by}" if recorded.batch_by else ", as one batch"
        raise DriftdeskError(
            f"{source} has the history of {recorded.table}{by}. To monitor it another way, or"
            " another table, use a new source."
        )


def register(store: Store, db: sql.Connection, source: str, monitor: Monitor) -> None:
    with store.writing(db):
        if not (recorded := monitors.every(db).get(source)):
            if batches.last_loaded(db, source=source):
                raise DriftdeskError(
                    f"{source} has batches that were ingested. Monitor the table as a new source."
                )
            versions.current(store, db, source, Author())
            MonitoredTables(db, source).give_up_landing()
        progress = recorded[1] if recorded else Progress()
        monitors.save(db, source, monitor, progress.but(checked_at=None))
