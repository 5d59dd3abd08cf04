"""Actions that move no rows: answering an incident, and ending a repair."""

from driftdesk.engine.ledger import incidents, repairs
from driftdesk.engine.ledger.commits import Commit
from driftdesk.engine.ledger.incidents import Incident
from driftdesk.engine.model.actions import Outcome, Respond, StopRepair
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.pipeline.versions import REVERTED
from driftdesk.engine.triage.outcome import close


def respond(commit: Commit, incident: Incident, action: Respond) -> Outcome:
    db, name = commit.db, incident.incident
    if action.response == "noted":
        if not commit.author.why:
            raise DriftdeskError("A note needs its text.")
        incidents.note(commit, name, "noted")
        return close(commit, "note", f"note on {name}")
    if incident.state == "resolved":
        raise DriftdeskError(f"{name} is already resolved.")
    if action.response == "snoozed":
        if not action.until or action.until <= commit.at:
            raise DriftdeskError("A snooze must end in the future.")
        update = "UPDATE ledger.incidents SET snoozed_until = ? WHERE incident = ?"
        db.execute(update, [action.until, name])
        incidents.note(commit, name, "snoozed")
        return close(commit, "snooze", f"snooze {name} until {action.until:%Y-%m-%d %H:%M %Z}")
    if incident.state == "open":
        db.execute(
            "UPDATE ledger.incidents SET state = 'acknowledged',"
            " acknowledged_by = ? WHERE incident = ?",
            [commit.author.name, name],
        )
        incidents.note(commit, name, "acknowledged")
        if incident.finding.kind == REVERTED:  # The edit was meant to go.
            incidents.resolve(commit, name)
    return close(commit, "acknowledge", f"acknowledge {name}", changed=incident.state == "open")


def stop_repair(commit: Commit, action: StopRepair) -> Outcome:
    known = {each.id: each for each in repairs.recorded(commit.db, action.source)}
    if action.repair not in known:
        raise DriftdeskError(
            f"{action.source} has no repair {action.repair}. `driftdesk"
            f" repairs {action.source}` lists them."
        )
    chosen = known[action.repair]
    commit.db.execute(
        "UPDATE ledger.repairs SET stopped_in = ? WHERE source = ?"
        " AND id = ? AND stopped_in IS NULL",
        [commit.number, action.source, chosen.id],
    )
    request = f"stop repair {chosen.id} ({chosen.repair.describe()})"
    return close(commit, "stop-repair", request, changed=not chosen.stopped)
