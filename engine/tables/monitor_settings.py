"""Where a monitored source's tables are: by driftdesk.toml, the last poll and the options."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.model.settings import FILE, Monitor
from driftdesk.engine.model.urls import storable
from driftdesk.engine.system import files
from driftdesk.engine.system.failures import plain_errors


def stored_form(store: Store, database: str) -> str:
    """Take the password out of a URL, and name a file in the workspace so that it can move."""
    if "://" not in database:
        path = store.root / Path(database).expanduser()
        return str(path.relative_to(store.root) if path.is_relative_to(store.root) else path)
    bare = storable(database)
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
    unsaid = {"batch_by", "quarantine_table", "zone"} - own.model_fields_set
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
