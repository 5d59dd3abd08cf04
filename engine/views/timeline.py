"""An incident from its first batch to its fix, and what has happened since someone last looked."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime

from driftdesk.engine.ledger import batches, contracts, incident_history, incidents
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.ledger.commits import LogEntry
from driftdesk.engine.ledger.incident_history import PastReport
from driftdesk.engine.ledger.incidents import Event, Incident
from driftdesk.engine.ledger.outbox import Entry
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.report import Finding, Status
from driftdesk.engine.model.wording import counted, listed
from driftdesk.engine.views.consumers import with_consumers
from driftdesk.engine.views.drift import DriftReport, drift_report
from driftdesk.engine.views.lookup import incidents_of
from driftdesk.engine.views.masking import mask_finding, mask_incident, mask_log, sensitive_fields

_UNSENT = {"pending": "still to be sent to", "rejected": "rejected by"}


@dataclass(frozen=True)
class Moment:
    """One event in an incident's timeline."""

    at: datetime
    what: str
    """One word, such as `opened` or `note`."""
    detail: str = ""
    who: str | None = None
    why: str | None = None


@dataclass(frozen=True)
class AffectedBatch:
    """A batch in which an incident's finding was made."""

    batch: Batch
    finding: Finding
    """As it was last found in this batch."""
    found_in: int
    status: Status
    """Of the batch, when that was found."""
    mended: bool


@dataclass(frozen=True)
class Timeline:
    """An incident with its batches, its events and its first evidence."""

    incident: Incident
    owner: str | None
    moments: list[Moment]
    affected: list[AffectedBatch]
    """In order of arrival."""
    first: AffectedBatch | None
    """The first to show what the incident now says. An earlier one may name other values."""
    evidence: DriftReport | None
    """That batch's report, as it was when the finding was made."""

    @property
    def rows(self) -> int:
        """How many rows are affected. A held batch keeps all of its rows from their readers."""
        return sum(
            affected.batch.rows.read
            if affected.finding.severity == "critical"
            else affected.finding.rows or 0
            for affected in self.affected
        )


@dataclass(frozen=True)
class News:
    """What has happened to incidents since some time."""

    events: Counter[Event]
    incidents: set[str]

    def describe(self) -> str:
        said = [
            f"{counted(self.events[event], 'incident')} {event}"
            for event in ("opened", "worsened", "resolved")
            if self.events[event]
        ]
        for answer in ("acknowledged", "snoozed"):
            if answer in self.events:
                said.append(f"{self.events[answer]:,} {answer}")
        if "noted" in self.events:
            said.append(counted(self.events["noted"], "note"))
        return ", ".join(said)


def every_incident(store: Store) -> list[Incident]:
    """List the unresolved incidents, worst first, and then the others, latest first."""
    found = incidents_of(store, None, all=True)
    unresolved = [incident for incident in found if not incident.resolved_at]
    resolved = [incident for incident in found if incident.resolved_at]
    resolved.sort(key=lambda incident: (incident.resolved_at, incident.incident), reverse=True)
    return unresolved + resolved


def news_since(store: Store, moment: datetime) -> News:
    with store.query() as db:
        found = incident_history.events_since(db, moment)
    return News(Counter(event for _, event in found), {incident for incident, _ in found})


def timeline(store: Store, name: str) -> Timeline:
    """Gather an incident's story from the ledger."""
    with store.query() as db:
        incident = incidents.get(db, name)
        sensitive = sensitive_fields(store, incident.source, db)
        freed = incident_history.ever_affected(db, incident.incident)
        found, past = batches.find(db, batch=freed), incident_history.past_reports(db, [*freed])
        events = incident_history.events(db, incident.incident)
        numbers = {commit for commit, _ in events} | {*filter(None, freed.values())}
        logged = incident_history.entries(db, [*numbers])
        alerts = incident_history.alerts(db, incident.incident)
        contract = contracts.head(db, incident.source)
    affected = [
        AffectedBatch(
            batch, mask_finding(seen[1], sensitive), seen[0], seen[2], bool(freed[batch.batch])
        )
        for batch in found
        if (seen := _last_seen(incident.finding, past[batch.batch]))
    ]
    log = {number: mask_log(entry, sensitive) for number, entry in logged.items()}
    moments = [*_arrivals(affected), *_commits(events, freed, log), *map(_alert, alerts)]
    # Whom it reached while it lasted, though nothing of it may be waiting any more.
    at_worst = incident.but(
        held=[hit.batch.batch for hit in affected if hit.status == "held"],
        quarantined=sum(hit.finding.quarantined for hit in affected),
    )
    consumers = with_consumers(store, at_worst).consumers
    incident = mask_incident(incident, sensitive)
    named = set(incident.finding.values or ())
    first = min(
        affected, key=lambda hit: not named.issubset(hit.finding.values or ()), default=None
    )
    return Timeline(
        incident=incident.but(consumers=consumers),
        owner=incident.finding.owner or (contract.owner.team if contract else None),
        moments=sorted(moments, key=lambda moment: moment.at),
        affected=affected,
        first=first,
        evidence=drift_report(store, first.batch.batch, first.found_in) if first else None,
    )


def _last_seen(finding: Finding, past: list[PastReport]) -> tuple[int, Finding, Status] | None:
    seen = (
        (commit, found, report.status)
        for commit, report in reversed(past)
        for found in report.findings
        if found.alarming and found.cause == finding.cause and report.status in ("landed", "held")
    )
    return next(seen, None)


def _arrivals(affected: list[AffectedBatch]) -> Iterator[Moment]:
    def describe(found: AffectedBatch) -> str:
        name = f" ({found.batch.name})" if found.batch.name else ""
        return f"{found.batch.batch}{name}, {found.status}"

    if affected:
        yield Moment(affected[0].batch.arrived_at, "began", describe(affected[0]))
    if len(affected) > 1:
        detail = f"{describe(affected[-1])}, the last of {len(affected):,} batches"
        yield Moment(affected[-1].batch.arrived_at, "latest", detail)


def _commits(
    events: list[tuple[int, Event]], freed: Mapping[str, int | None], log: Mapping[int, LogEntry]
) -> Iterator[Moment]:
    dismissals = {commit for commit, event in events if event == "dismissed"}
    for commit, event in events:
        if (entry := log.get(commit)) and not (event == "resolved" and commit in dismissals):
            plain = event in ("noted", "acknowledged", "released", "dismissed")
            detail = "" if plain else entry.summary
            detail = f"{detail} (since undone)".strip() if entry.undone else detail
            what = "note" if event == "noted" else event
            yield Moment(entry.at, what, detail, entry.actor, entry.why)
    for commit in sorted(log.keys() - {commit for commit, event in events if event == "resolved"}):
        if mended := sorted(batch for batch, ended in freed.items() if ended == commit):
            entry = log[commit]
            detail = f"{listed(mended, 3)}: {entry.summary}"
            yield Moment(entry.at, "fixed", detail, entry.actor, entry.why)


def _alert(entry: Entry) -> Moment:
    fate = "sent to" if entry.state == "sent" else _UNSENT.get(entry.state, "never sent to")
    at = entry.tried_at if entry.state == "sent" and entry.tried_at else entry.alert.at
    return Moment(at, "alert", f"'{entry.alert.event}' {fate} {entry.route}")
