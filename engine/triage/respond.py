"""Answering an incident: acknowledge, snooze, note and dismiss."""

from driftdesk.engine.ledger import findings, incidents
from driftdesk.engine.ledger.commits import Commit
from driftdesk.engine.ledger.incidents import Incident
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.actions import Outcome, Respond
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.model.wording import listed
from driftdesk.engine.pipeline.outcome import close
from driftdesk.engine.pipeline.versions import REVERTED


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
        incidents.note(commit, name, "snoozed", snoozed_until=action.until)
        return close(commit, "snooze", f"snooze {name} until {action.until:%Y-%m-%d %H:%M %Z}")
    if incident.state == "open":
        answered = {"state": "acknowledged", "acknowledged_by": commit.author.name}
        incidents.note(commit, name, "acknowledged", **answered)
        if incident.finding.kind == REVERTED:  # The edit was meant to go.
            incidents.resolve(commit, incident)
    return close(commit, "acknowledge", f"acknowledge {name}", changed=incident.state == "open")


def _dismiss(commit: Commit, incident: Incident) -> Outcome:
    name = incident.incident
    if incident.state == "resolved":
        return close(commit, "dismiss", f"dismiss {name}", changed=False)
    if incident.held:
        raise DriftdeskError(
            f"{name} holds {listed(incident.held)}. Fix, accept or discard what is held first."
        )
    if incident.by_the_clock or incident.finding.kind in ("unloaded_file", "unreadable_table"):
        raise DriftdeskError(f"{name} would open again at once, as its cause lasts. Snooze it.")
    findings.dismiss(commit, incident.batches, incident.finding)
    incidents.note(commit, name, "dismissed")
    incidents.resolve(commit, incident)
    return close(commit, "dismiss", f"dismiss {name}")
