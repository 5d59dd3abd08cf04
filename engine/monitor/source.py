"""A monitored source: its settings, its lock, and its tables, opened together."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from driftdesk.engine.inputs import databases, delta
from driftdesk.engine.inputs.user_table import UserTable
from driftdesk.engine.ledger import batches, monitors, positions
from driftdesk.engine.ledger.commits import Author
from driftdesk.engine.ledger.monitors import TableState
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.errors import DriftdeskError, InputError
from driftdesk.engine.model.settings import FILE, Monitor
from driftdesk.engine.model.urls import without_passwords
from driftdesk.engine.monitor.discover import find_batch_by
from driftdesk.engine.pipeline import versions
from driftdesk.engine.system import files, sql
from driftdesk.engine.system.failures import plain_errors
from driftdesk.engine.system.locks import holding
from driftdesk.engine.tables.monitored import MonitoredTables


@dataclass(frozen=True)
class TheirTables:
    """The team's own landing table, and its quarantine table if it has one."""

    landing: UserTable
    quarantine: UserTable | None


def stored_form(store: Store, database: str) -> str:
    """Take the password out of a URL, and name a file in the workspace so that it can move."""
    if "://" not in database:
        path = store.root / Path(database).expanduser()
        return str(path.relative_to(store.root) if path.is_relative_to(store.root) else path)
    bare = without_passwords(database).replace(":***@", "@")
    bare = re.sub(r"(?<=[?&])\w*password=\*\*\*&?", "", bare, flags=re.IGNORECASE).rstrip("?&")
    if bare != database:
        store.urls[bare] = database
    return bare


def location_of(store: Store, database: str) -> str:
    """Turn the stored form back into a full path, or a URL with any password that was given."""
    if "://" in database:
        return store.urls.get(database, database)
    return str(store.root / Path(database).expanduser())


def settings_of(store: Store, source: str, recorded: Monitor | None) -> Monitor | None:
    """Return the settings in driftdesk.toml, and for what it leaves out, those of the last run."""
    if not (own := store.settings.monitors.get(source)):
        return recorded
    unsaid = {"batch_by", "quarantine_table"} - own.model_fields_set
    kept = recorded.model_dump(include=unsaid) if recorded else {}
    return own.model_copy(update={"database": stored_form(store, own.database), **kept})


def settings_for_poll(
    store: Store, source: str, recorded: Monitor | None, given: Mapping[str, Any]
) -> Monitor:
    """Put the `given` options before the other settings. Leave to write is never carried over."""
    known = settings_of(store, source, recorded and recorded.model_copy(update={"write": False}))
    own = {name: value for name, value in given.items() if value not in (None, False)}
    if database := own.get("database"):
        place = database if "://" in str(database) else Path(database).expanduser().absolute()
        own["database"] = stored_form(store, str(place))
    if not (known or {"database", "table"} <= own.keys()):
        store.contracts.load(source)
        raise DriftdeskError(
            f"Say where {source} is, with --from DB --table TABLE, or in [monitors.{source}] in"
            f" {FILE}."
        )
    return known.model_copy(update=own) if known else Monitor(**own)


def settings_for_action(store: Store, source: str, recorded: Monitor) -> Monitor:
    """The last poll can have been given --write, which holds for the database that it read."""
    found = settings_of(store, source, recorded) or recorded
    given = recorded.write and recorded.database == found.database
    return found.model_copy(update={"write": found.write or given})


def add_to_settings(store: Store, found: Mapping[str, Monitor]) -> None:
    """Append a section to driftdesk.toml for each source that has none."""
    path = store.root / FILE
    text = path.read_text("utf-8-sig") if path.exists() else ""
    for source, monitor in found.items():
        if source not in store.settings.monitors:
            own = monitor.model_dump(by_alias=True, exclude_defaults=True)
            own["from"] = stored_form(store, monitor.database)
            text += f"\n[monitors.{source}]\n" if text else f"[monitors.{source}]\n"
            for name, value in own.items():
                text += f"{name} = {json.dumps(value, ensure_ascii=False)}\n"
    with plain_errors(), files.replacing(path) as draft:
        draft.write_text(text, "utf-8")
        files.share(draft)


def locked(store: Store, source: str) -> AbstractContextManager[None]:
    """Keep other commands off the source, as its tables and the ledger share no transaction."""
    store.contracts.path(source)  # Refuses a name that is not safe in a path.
    wait = 120 if store.warehouse.wait is None else store.warehouse.wait
    busy = f"Another driftdesk command is reading {source}. Try again when it ends."
    return holding(store.root / f"warehouse.{source}.lock", wait, busy)


@contextmanager
def their_tables(store: Store, db: sql.Connection, monitor: Monitor) -> Iterator[TheirTables]:
    """Open them for reading. No loader can write to a DuckDB file until the block ends."""
    location = location_of(store, monitor.database)
    if not location.startswith("postgres") and delta.is_table(location):
        raise InputError(f"{location} is a Delta table. Load it with `driftdesk ingest --from`.")
    with databases.opened(location, db, store.warehouse.wait) as database:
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
