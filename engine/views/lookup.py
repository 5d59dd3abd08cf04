"""Looking up one thing, or a plain list: batches, reports, incidents, contracts and the log."""

from datetime import datetime
from pathlib import Path

from driftdesk.engine.contract.load import Document
from driftdesk.engine.ledger import batches, commits, contracts, incidents, outbox, repairs, reports
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.report import Report
from driftdesk.engine.system import sql
from driftdesk.engine.views.consumers import with_consumers
from driftdesk.engine.views.masking import (
    mask_incident,
    mask_log,
    mask_repair,
    mask_report,
    sensitive_fields,
)


def marker(store: Store) -> str:
    """Return a text that changes with every commit. It is cheap to poll, and never waits."""
    return store.warehouse.marker()


def batch(store: Store, name: str) -> batches.Batch:
    with store.query() as db:
        return batches.get(db, name)


def batches_of(store: Store, source: str, last: int | None = None) -> list[batches.Batch]:
    with store.query() as db:
        return batches.find(db, source=source, last=last)


def report(store: Store, name: str) -> Report:
    with store.query() as db:
        wanted = batches.get(db, name)
        found = reports.of(db, wanted).with_diff(commits.get(db, wanted.reported_in).landed_diff)
        return mask_report(found, sensitive_fields(store, found.source, db))


def incident(store: Store, name: str) -> incidents.Incident:
    with store.query() as db:
        found = incidents.get(db, name)
        shown = mask_incident(found, sensitive_fields(store, found.source, db))
    return with_consumers(store, shown)


def incidents_of(
    store: Store, source: str | None, *, all: bool = False, since: datetime | None = None
) -> list[incidents.Incident]:
    """List the unresolved incidents, worst first, with `all` or `since` adding resolved ones."""
    with store.query() as db:
        found = incidents.find(db, source, all=all or bool(since))
        sources = {incident.source for incident in found} | ({source} if source else set())
        sensitive = {name: sensitive_fields(store, name, db) for name in sources}
    shown = [
        mask_incident(incident, sensitive[incident.source])
        for incident in found
        if not (since and incident.resolved_at and incident.resolved_at < since)
    ]
    return [
        incident if incident.resolved_at else with_consumers(store, incident) for incident in shown
    ]


def incident_log(store: Store, name: str) -> list[commits.LogEntry]:
    """List the commits that concern an incident."""
    with store.query() as db:
        return _masked(store, db, incidents.log(db, incidents.get(db, name).incident))


def notes_on(store: Store, incident: incidents.Incident) -> list[commits.LogEntry]:
    """List what people have written about an incident, oldest first."""
    return [
        entry
        for entry in reversed(incident_log(store, incident.incident))
        if entry.why and entry.action in ("note", "acknowledge", "snooze") and not entry.undone
    ]


def log(
    store: Store, source: str | None, limit: int, text: str = "", loads: bool = True
) -> list[commits.LogEntry]:
    """List the latest commits, newest first, that have `text` in them."""
    with store.query() as db:
        found = _masked(store, db, commits.recent(db, source, limit, text=text, loads=loads))
    # A search must not find what is masked.
    return [
        entry
        for entry in found
        if text.lower()
        in f"{entry.actor} {entry.action} {entry.source} {entry.summary} {entry.why}".lower()
    ]


def _masked(
    store: Store, db: sql.Connection, log: list[commits.LogEntry]
) -> list[commits.LogEntry]:
    sources = {entry.source for entry in log if entry.source} & {*contracts.heads(db)}
    sensitive = {source: sensitive_fields(store, source, db) for source in sources}
    return [mask_log(entry, sensitive.get(entry.source or "", set())) for entry in log]


def contract(store: Store, source: str) -> Document:
    return store.contracts.load(source)


def contract_path(store: Store, source: str) -> Path:
    return store.contracts.path(source)


def contract_versions(store: Store, source: str) -> list[contracts.Version]:
    with store.query() as db:
        return contracts.versions(db, source)


def repairs_of(store: Store, source: str) -> list[repairs.RecordedRepair]:
    with store.query() as db:
        sensitive = sensitive_fields(store, source, db)
        return [
            recorded.but(repair=mask_repair(recorded.repair, sensitive))
            for recorded in repairs.recorded(db, source)
        ]


def undelivered_alerts(store: Store) -> list[outbox.Entry]:
    if not store.settings.routes:
        return []
    with store.query() as db:
        return outbox.undelivered(db, store.settings.routes)
