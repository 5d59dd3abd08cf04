"""Looking up one thing, or a plain list: batches, reports, incidents, contracts and the log."""

from pathlib import Path

from driftdesk.engine.contract.load import Document
from driftdesk.engine.ledger import batches, commits, contracts, incidents, outbox, repairs, reports
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.actions import UNDOABLE
from driftdesk.engine.model.report import Report
from driftdesk.engine.views.masking import mask_incident, mask_report, sensitive_fields


def marker(store: Store) -> str:
    """Changes with every commit. Cheap enough to poll, and never waits."""
    return store.warehouse.marker()


def batch(store: Store, name: str) -> batches.Batch:
    with store.query() as db:
        return batches.get(db, name)


def batches_of(store: Store, source: str, last: int | None = None) -> list[batches.Batch]:
    with store.query() as db:
        return batches.find(db, source=source, last=last)


def report(store: Store, name: str) -> Report:
    with store.query() as db:
        found = reports.of(db, batches.get(db, name))
        return mask_report(found, sensitive_fields(store, found.source, db))


def incident(store: Store, name: str) -> incidents.Incident:
    with store.query() as db:
        found = incidents.get(db, name)
        return mask_incident(found, sensitive_fields(store, found.source, db))


def incident_log(store: Store, name: str) -> list[commits.LogEntry]:
    with store.query() as db:
        return incidents.log(db, incidents.get(db, name).incident)


def log(
    store: Store, source: str | None, limit: int, text: str = "", loads: bool = True
) -> list[commits.LogEntry]:
    with store.query() as db:
        return commits.recent(db, source, limit, text=text, loads=loads)


def last_undoable(store: Store, source: str) -> commits.LogEntry | None:
    with store.query() as db:
        return next(iter(commits.in_effect(db, source, UNDOABLE, limit=1)), None)


def contract(store: Store, source: str) -> Document:
    return store.contracts.load(source)


def contract_path(store: Store, source: str) -> Path:
    return store.contracts.path(source)


def contract_versions(store: Store, source: str) -> list[contracts.Version]:
    with store.query() as db:
        return contracts.versions(db, source)


def repairs_of(store: Store, source: str) -> list[repairs.RecordedRepair]:
    with store.query() as db:
        sensitive_fields(store, source, db)  # Refuses an unknown source.
        return repairs.recorded(db, source)


def undelivered_alerts(store: Store) -> list[outbox.Entry]:
    if not store.settings.routes:
        return []
    with store.query() as db:
        return outbox.undelivered(db, store.settings.routes)
