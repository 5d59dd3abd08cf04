"""Answering an incident, and fixing it."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from driftdesk.engine.model.actions import EditContract, Respond
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.model.sections import duration_of
from driftdesk.engine.views.layout.text import when
from driftdesk.tui.dialogs.preview import Proposal
from driftdesk.tui.flows import files, rows
from driftdesk.tui.flows.edits import edit, named_values
from driftdesk.tui.flows.operator import Operator, proposing
from driftdesk.tui.flows.repair import repair
from driftdesk.tui.subject import Subject

ANSWERS = {
    "a": "Acknowledge: I am on it",
    "s": "Snooze its reminders",
    "n": "Add a note",
    "d": "Dismiss it: close it, and leave its rows as they are",
}


async def answer(user: Operator, subject: Subject, key: str | None = None) -> Proposal:
    """Ask how to answer the incident, unless `key` names one of ANSWERS."""
    assert subject.incident
    name = subject.incident.incident
    key = key or await user.choose(f"Incident {name}", ANSWERS)
    if key == "a":
        action = Respond(incident=name, response="acknowledged")
        return Proposal(f"{subject.source}: acknowledge {name}", action)
    if key == "n":
        text = await user.require_text(f"A note on {name}")
        action = Respond(incident=name, response="noted")
        return Proposal(f"{subject.source}: add a note to {name}", action, text)
    if key == "d":
        why = await user.require_text(f"Why dismiss {name}?", "for the audit log")
        action = Respond(incident=name, response="dismissed")
        return Proposal(f"{subject.source}: dismiss {name}", action, why)
    length = await user.require_text(f"Snooze {name} for", "such as 30m, 8h or 2d", "8h")
    try:
        until = datetime.now(UTC) + duration_of(length)
    except (ValueError, OverflowError) as error:
        raise DriftdeskError(str(error)) from None
    action = Respond(incident=name, response="snoozed", until=until)
    return Proposal(f"{subject.source}: snooze {name} until {when(until)} UTC", action)


async def fix(user: Operator, subject: Subject) -> Proposal:
    """Propose the suggested fix or, where there is none, offer the alternatives."""
    incident = subject.incident
    overdue = incident.by_the_clock if incident else subject.overdue
    if overdue:
        ways = {"l": "Load the late file"}
        if incident and incident.finding.kind == "stale":
            ways["F"] = "Change the freshness: its events may be older"
        else:
            ways["c"] = "Change the cadence: it now comes less often"
        way = await user.choose(f"{subject.source} is overdue", ways)
        return await (files.load(user, subject) if way == "l" else edit(user, subject, way))
    if asking := subject.batches[:1]:
        held = await user.read(lambda workspace: workspace.batch(asking[0]))
        findings = [incident.finding] if incident else subject.findings
        if held.status == "held" and any(finding.kind == "redelivery" for finding in findings):
            return await files.add_or_replace(user, held)
    if (values := named_values(subject.reasons)) and (batch := subject.batch):
        edits = await user.read(
            lambda workspace: workspace.views.edits_for_values(subject.source, batch, values)
        )
        if edits:
            return proposing(EditContract(source=subject.source, edits=edits, replay=True))
    target = incident.incident if incident else subject.batch
    if target and (
        action := await user.read(lambda workspace: workspace.views.suggested_fix(target))
    ):
        own = await user.read(lambda workspace: workspace.views.suggested_fix(target, True))
        return replace(proposing(action), alone=proposing(own) if own and own != action else None)
    flows: dict[str, Callable[[Operator, Subject], Awaitable[Proposal]]] = {
        "e": edit,
        "r": rows.replay,
    }
    ways = {"e": "Change the contract", "r": "Replay under the contract as it is now"}
    if subject.batch:
        flows |= {"R": repair, "A": rows.accept, "d": rows.discard, "F": files.replace}
        ways |= {"R": "Repair the values", "A": "Accept the batch: the data is right"}
        ways["F"] = f"Replace {subject.batch} with a corrected file"
        if subject.batch_status == "held":
            ways["d"] = "Discard the batch"
        else:
            flows["X"] = rows.retract
            if subject.quarantined:
                ways["d"] = "Discard its quarantined rows"
            ways["X"] = "Retract the batch: the data is wrong"
    if incident and not incident.held:
        flows["i"], ways["i"] = partial(answer, key="d"), ANSWERS["d"]
    way = await user.choose("No one fix is certain. What do you want?", ways)
    return await flows[way](user, subject)
