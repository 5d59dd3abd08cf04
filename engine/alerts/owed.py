"""Working out the alerts that are owed: how each incident stands, against what a route last heard.

Incidents are in the ledger, so a crash loses no alert: whatever runs next finds it owed. Comparing
states also yields the reminders, and tells a new route of the incidents that are still open.
"""

import shlex
from collections.abc import Iterator
from datetime import UTC, datetime

from driftdesk.engine.contract.model import Owner
from driftdesk.engine.ledger import batches, contracts, incidents, outbox
from driftdesk.engine.ledger.incidents import Incident
from driftdesk.engine.ledger.outbox import Entry
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.alert import PAGES, Alert, Event
from driftdesk.engine.model.errors import ContractError
from driftdesk.engine.model.routes import Route
from driftdesk.engine.model.urls import without_passwords
from driftdesk.engine.system import sql
from driftdesk.engine.views.consumers import with_consumers
from driftdesk.engine.views.masking import mask_finding, sensitive_fields


def enqueue(store: Store, db: sql.Connection) -> None:
    """Add every alert that is owed to the outbox."""
    for route, alert, raised_in in list(owed(store, db, datetime.now(UTC))):
        outbox.add(db, route, alert, raised_in)


def owed(store: Store, db: sql.Connection, now: datetime) -> Iterator[tuple[str, Alert, int]]:
    """Yield each alert that is owed, with its route and the commit that raised its incident."""
    routes = store.settings.routes
    told = {
        (entry.route, entry.alert.incident): entry for entry in outbox.latest_alerts(db, routes)
    }
    raised = incidents.last_raised(db)
    if not (names := {*raised, *(incident for _, incident in told)}):
        return
    found = incidents.named(db, names)
    owners = {
        source: _owner(store, db, source) for source in {incident.source for incident in found}
    }
    # A page that is closing goes out before the one that takes its place.
    for incident in sorted(found, key=lambda incident: incident.state != "resolved"):
        owner = owners[incident.source]
        team = incident.finding.owner or owner.team
        raised_in = raised.get(incident.incident, 0)
        for name, route in routes.items():
            last = told.get((name, incident.incident))
            if event := _owed_event(incident, team, raised_in, route, last, now):
                alert = _alert(store, db, incident, owner, event, last, now)
                yield name, alert, last.raised_in if last and event not in PAGES else raised_in


def _owed_event(
    incident: Incident,
    team: str | None,
    raised_in: int,
    route: Route,
    last: Entry | None,
    now: datetime,
) -> Event | None:
    """Return the event that a route is owed about an incident, given its `last` alert, or None."""
    snoozed = incident.snoozed_until is not None and incident.snoozed_until > now
    if incident.state != "open" or snoozed:
        answer: Event = "snoozed" if incident.state == "open" else incident.state
        return answer if last and last.alert.event != answer else None
    if not route.takes(incident.source, team, incident.severity):
        return None
    if last is None:
        return "opened" if raised_in else None
    if raised_in > last.raised_in:
        return "opened" if last.alert.event == "resolved" else "worsened"
    waited = now - (last.tried_at or last.alert.at) >= route.reminds_after
    # An outage must not pile up reminders behind the page that it holds back.
    due = last.alert.event in ("snoozed", "acknowledged") or (waited and last.state != "pending")
    return "reminder" if due else None


def _owner(store: Store, db: sql.Connection, source: str) -> Owner:
    try:
        return store.contracts.load(source).contract.owner
    except ContractError:  # A broken contract file must not silence its alerts.
        return recorded.owner if (recorded := contracts.head(db, source)) else Owner()


def _alert(
    store: Store,
    db: sql.Connection,
    incident: Incident,
    owner: Owner,
    event: Event,
    last: Entry | None,
    now: datetime,
) -> Alert:
    sensitive = (
        sensitive_fields(store, incident.source, db)
        if incident.batch or incident.finding.fix
        else set()
    )
    finding = mask_finding(incident.finding, sensitive)
    name = incident.incident
    key = f"driftdesk-{incident.source}-{name}-{incident.opened_at:%Y%m%d%H%M%S%f}"
    return Alert(
        key=last.alert.key if last else key,
        event=event,
        previous=last.alert.event if last else None,
        at=now,
        incident=name,
        source=incident.source,
        owner=finding.owner or owner.team,
        severity=incident.severity,
        kind=finding.kind,
        fields=finding.fields,
        diagnosis=finding.message,
        action=finding.action,
        rows_affected=finding.rows,
        rows_held=sum(batch.rows.held for batch in batches.find(db, batch=incident.held)),
        rows_quarantined=incident.quarantined,
        held_batches=incident.held,
        consumers=with_consumers(store, incident).consumers,
        runbook=without_passwords(finding.runbook or owner.runbook or "") or None,
        command=shlex.join(["driftdesk", "tui", "-w", str(store.root), "--incident", name]),
        by=incident.acknowledged_by,
    )
