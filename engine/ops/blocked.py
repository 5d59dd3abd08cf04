"""The incident for a client that keeps the warehouse open, and so stops its loads.

The ledger cannot be written meanwhile. So the incident waits in a file and alerts from there, and
enters the ledger once that is free. The source's next load resolves it.
"""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime

from driftdesk.engine.ledger import blockages, commits, incidents, outbox
from driftdesk.engine.ledger.blockages import Blockage
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.alert import Alert
from driftdesk.engine.model.errors import DriftdeskError, WarehouseHeldOpen, WorkspaceBusy
from driftdesk.engine.model.report import Finding
from driftdesk.engine.pipeline.standing import keep_incident

KIND = "blocked_warehouse"


@contextmanager
def noting_blockage(store: Store, source: str, dry_run: bool = False) -> Iterator[None]:
    try:
        yield
    except WarehouseHeldOpen as error:
        with suppress(DriftdeskError, OSError):  # The load's own error is the one to show.
            if not dry_run:
                _note(store, source, error.holder)
        raise


def _note(store: Store, source: str, holder: str) -> None:
    from driftdesk.engine.alerts.http import Undelivered
    from driftdesk.engine.alerts.services import deliver

    owner, now = store.contracts.load(source).contract.owner, datetime.now(UTC)
    known = blockages.find(store.root).get(source)
    if known and known.recorded:
        return  # Its incident is still open.
    if not known:
        finding = _finding(holder)
        alert = Alert(
            key=f"driftdesk-{source}-blocked-{now:%Y%m%d%H%M%S%f}",
            event="opened",
            at=now,
            incident="blocked",
            source=source,
            owner=owner.team,
            severity="critical",
            kind=KIND,
            diagnosis=finding.message,
            action=finding.action,
            command=shlex.join(["driftdesk", "status", "-w", str(store.root)]),
        )
        known = Blockage(alert=alert, holder=holder)
    for name, route in store.settings.routes.items():
        if name not in known.told and route.takes(source, owner.team, "critical"):
            with suppress(Undelivered):
                deliver(route, known.alert)
                known = known.but(told=[*known.told, name])
    blockages.keep(store.root, source, known)


def record_blockages(store: Store, loaded: str | None = None) -> None:
    """Enter them in the ledger, unless it is still blocked, and end that of the source `loaded`."""
    found = blockages.find(store.root)
    due = {source: note for source, note in found.items() if not note.recorded or source == loaded}
    if not due:
        return
    hasty = replace(store, warehouse=replace(store.warehouse, wait=1))
    with suppress(WorkspaceBusy):
        with hasty.session() as db, hasty.writing(db):
            standing = {incident.source for incident in incidents.of_kind(db, KIND)}
            for source, blockage in due.items():
                if not blockage.recorded and source not in standing:
                    incident = keep_incident(db, source, KIND, _finding(blockage.holder), "blocked")
                    alert = blockage.alert.but(incident=incident)
                    for route in blockage.told:
                        outbox.add(db, route, alert, commits.last_commit(db), "sent")
                if source == loaded:
                    keep_incident(db, source, KIND, None, "blocked")
        for source, blockage in due.items():
            recorded = None if source == loaded else blockage.but(recorded=True)
            blockages.keep(store.root, source, recorded)


def _finding(holder: str) -> Finding:
    return catalogue.finding(catalogue.operations.blocked_warehouse(holder), KIND, "critical")
