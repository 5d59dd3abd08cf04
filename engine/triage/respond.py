"""Answering an incident: acknowledge, snooze, note and dismiss."""

from driftdesk.engine.ledger import findings, incident_history, incidents
from driftdesk.engine.ledger.commits import Commit, LogEntry
from driftdesk.engine.ledger.incidents import Event, Incident
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.actions import Outcome, Respond
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.model.wording import listed
from driftdesk.engine.pipeline.outcome import close
from driftdesk.engine.pipeline.versions import REVERTED

_ENDED_BY = {"acknowledged": ("opened", "worsened", "resolved"), "snoozed": ("worsened",)}


def respond(store: Store, commit: Commit, action: Respond) -> Outcome:
    incident = incidents.get(commit.db, action.incident)
    name = incident.incident
    if action.response == "noted":
        if not commit.author.why:
            raise DriftdeskError("A note needs its text.")
        incidents.note(commit, name, "noted")
        return close(commit, "note", f"note on {name}")
    if action.response == "dismissed":
        return _dismiss(commit, incident)
    if incident.state == "resolved":
        raise DriftdeskError(f"{name} is already resolved.")
    if action.response == "snoozed":
        if not action.until or action.until <= commit.at:
            raise DriftdeskError("A snooze must end in the future.")
        commit.snoozed_until = action.until
        incidents.note(commit, name, "snoozed", snoozed_until=action.until)
        return close(commit, "snooze", f"snooze {name} until {action.until:%Y-%m-%d %H:%M %Z}")
    return _acknowledge(commit, incident, action.whole_batch)


def _acknowledge(commit: Commit, incident: Incident, whole_batch: bool) -> Outcome:
    """Give the incident to the commit's author, who takes it over if a colleague had it."""
    wanted, me = [incident], commit.author.name
    if whole_batch:
        wanted += [
            other
            for other in incidents.find(commit.db, incident.source)
            if incident.batch in other.batches and other.incident != incident.incident
        ]
    taken = [known for known in wanted if known.acknowledged_by != me]
    for known in taken:
        incidents.note(
            commit, known.incident, "acknowledged", state="acknowledged", acknowledged_by=me
        )
        if known.finding.kind == REVERTED:  # The edit was meant to go.
            incidents.resolve(commit, known)
    names = listed([known.incident for known in taken or wanted])
    return close(commit, "acknowledge", f"acknowledge {names}", changed=bool(taken))


def take_back(commit: Commit, entry: LogEntry) -> Outcome:
    """Undo an acknowledgement, a snooze or a note. The answer before it applies again."""
    db, number = commit.db, entry.commit
    for incident in incidents.named(db, incidents.with_event(db, number, "acknowledged")):
        standing = _standing(commit, entry, incident, "acknowledged")
        if standing and standing.pop().commit == number:
            holder = standing[-1].actor if standing else None
            incidents.note(
                commit,
                incident.incident,
                "opened" if incident.resolved_at else "released",
                state="acknowledged" if holder else "open",
                acknowledged_by=holder,
                resolved_at=None,
            )
    for incident in incidents.named(db, incidents.with_event(db, number, "snoozed")):
        standing = _standing(commit, entry, incident, "snoozed")
        if standing and standing.pop().commit == number:
            until = standing[-1].snoozed_until if standing else None
            incidents.note(commit, incident.incident, "released", snoozed_until=until)
    return close(commit, "undo", f"undo commit {number} ({entry.summary})", undoes=number)


def _standing(commit: Commit, undone: LogEntry, incident: Incident, kind: Event) -> list[LogEntry]:
    """List an incident's answers of one kind that nothing has ended, oldest first."""
    events = incident_history.events(commit.db, incident.incident)
    log = incident_history.entries(commit.db, [number for number, _ in events])
    standing: list[LogEntry] = []
    for number, event in events:
        if event == kind and not log[number].undone:
            standing.append(log[number])
        elif event in _ENDED_BY[kind] and number != undone.commit:
            standing = []
    return standing


def _dismiss(commit: Commit, incident: Incident) -> Outcome:
    name = incident.incident
    if incident.state == "resolved":
        return close(commit, "dismiss", f"dismiss {name}", changed=False)
    if incident.held:
        raise DriftdeskError(
            f"{name} holds {listed(incident.held)}. Fix, accept or discard what is held first."
        )
    if incident.cause_lasts:
        raise DriftdeskError(f"{name} would open again at once, as its cause lasts. Snooze it.")
    findings.dismiss(commit, incident.batches, incident.finding)
    incidents.note(commit, name, "dismissed")
    incidents.resolve(commit, incident)
    return close(commit, "dismiss", f"dismiss {name}")
