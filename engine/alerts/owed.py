"""Working out the alerts that are owed: how each incident stands, against what a route last heard.

This runs at the end of every transaction, so an alert commits with its cause. Because it compares
states, it also yields the reminders, and tells a new route of the incidents that are still open.
"""

import shlex
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime

from driftdesk.engine.contract.model import Owner
from driftdesk.engine.ledger import contracts, incidents, outbox
from driftdesk.engine.ledger.incidents import Incident
from driftdesk.engine.ledger.outbox import Entry
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.alert import PAGES, Alert, Event
from driftdesk.engine.model.errors import ContractError
from driftdesk.engine.model.routes import Route
from driftdesk.engine.system import sql
from driftdesk.engine.views.masking import mask_finding

# What a backfill raised stays silent until a live batch repeats it.
_RAISED = """
SELECT incident, max(commit) FROM ledger.incident_events e
WHERE event IN ('opened', 'worsened')
    AND incident IN (SELECT incident FROM ledger.incidents WHERE state <> 'resolved')
    AND (NOT quiet OR EXISTS (
        FROM ledger.findings f JOIN ledger.batches b USING (batch)
        WHERE f.incident = e.incident AND b.timed AND b.commit > e.commit))
GROUP BY incident
"""


def enqueue(store: Store, db: sql.Connection) -> None:
    for route, alert, raised_in in list(owed(store, db, datetime.now(UTC))):
        outbox.add(db, route, alert, raised_in)


def owed(store: Store, db: sql.Connection, now: datetime) -> Iterator[tuple[str, Alert, int]]:
    """Each alert with its route, and the commit that raised what it tells of."""
    routes = store.settings.routes
    told = {(each.route, each.alert.incident): each for each in outbox.last_words(db, routes)}
    raised: dict[str, int] = dict(sql.rows(db, _RAISED))
    if not (names := {*raised, *(incident for _, incident in told)}):
        return
    found = incidents.find(db, f"incident IN ({sql.literals(names)})")
    terms = {source: _terms(store, db, source) for source in {each.source for each in found}}
    # A page that is closing goes out before the one that takes its place.
    for incident in sorted(found, key=lambda each: each.state != "resolved"):
        owner, sensitive = terms[incident.source]
        team, raised_in = incident.finding.owner or owner.team, raised.get(incident.incident, 0)
        for name, route in routes.items():
            last = told.get((name, incident.incident))
            if event := _news(incident, team, raised_in, route, last, now):
                alert = _alert(store, db, incident, owner, sensitive, event, last, now)
                yield name, alert, last.raised_in if last and event not in PAGES else raised_in


def _news(
    incident: Incident,
    team: str | None,
    raised_in: int,
    route: Route,
    last: Entry | None,
    now: datetime,
) -> Event | None:
    snoozed = incident.snoozed_until is not None and incident.snoozed_until > now
    if incident.state != "open" or snoozed:
        answer: Event = "snoozed" if incident.state == "open" else incident.state
        return answer if last and last.alert.event != answer else None
    if not route.takes(incident.source, team, incident.severity):
        return None
    if last is None:
        return "opened" if raised_in else None
    if raised_in > last.raised_in:
        return "worsened"
    waited = now - (last.tried_at or last.alert.at) >= route.reminds_after
    # An outage must not pile up reminders behind the page that it holds back.
    due = last.alert.event == "snoozed" or (waited and last.state != "pending")
    return "reminder" if due else None


def _terms(store: Store, db: sql.Connection, source: str) -> tuple[Owner, set[str]]:
    """The owner and the sensitive fields. A broken contract file must not silence or unmask."""
    known = []
    if digest := contracts.head_hash(db, source):
        known.append(contracts.by_hash(db, digest))
    with suppress(ContractError):
        known.append(store.contracts.load(source).contract)
    sensitive = {name for contract in known for name in contract.sensitive_fields}
    return known[-1].owner if known else Owner(), sensitive


def _alert(
    store: Store,
    db: sql.Connection,
    incident: Incident,
    owner: Owner,
    sensitive: set[str],
    event: Event,
    last: Entry | None,
    now: datetime,
) -> Alert:
    finding, name = mask_finding(incident.finding, sensitive), incident.incident
    batches = sql.literals(["", *incident.held])
    held = f"SELECT sum(held) FROM ledger.batches WHERE batch IN ({batches})"
    return Alert(
        key=f"driftdesk-{incident.source}-{name}-{incident.opened_at:%Y%m%d%H%M%S%f}",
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
        rows_held=sql.scalar(db, held) or 0,
        rows_quarantined=incident.quarantined,
        held_batches=incident.held,
        runbook=finding.runbook or owner.runbook,
        command=shlex.join(["driftdesk", "tui", "-w", str(store.root), "--incident", name]),
        by=incident.acknowledged_by,
    )
