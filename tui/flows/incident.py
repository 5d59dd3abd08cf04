"""Answering an incident without changing data: taking it, writing a note, and snoozing it."""

from datetime import UTC, datetime

from driftdesk.engine.model.actions import Outcome, Respond
from driftdesk.engine.model.times import length_of
from driftdesk.tui.flows.operator import Operator
from driftdesk.tui.subject import Subject


async def acknowledge(user: Operator, subject: Subject) -> Outcome:
    assert subject.incident
    name = subject.incident.incident
    return await user.commit(Respond(incident=name, response="acknowledged", whole_batch=True))


async def note(user: Operator, subject: Subject) -> Outcome:
    assert subject.incident
    name = subject.incident.incident
    hint, unsaved = "for your colleagues and the next shift", user.unsaved_notes
    unsaved[name] = await user.require_text(f"A note on {name}", hint, unsaved.get(name, ""))
    outcome = await user.commit(Respond(incident=name, response="noted"), unsaved[name])
    del unsaved[name]
    return outcome


async def snooze(user: Operator, subject: Subject) -> Outcome:
    assert subject.incident
    name = subject.incident.incident
    length = await user.require_text(f"Snooze {name} for", "such as 30m, 8h or 2d", "8h")
    until = datetime.now(UTC) + length_of(length)
    return await user.commit(Respond(incident=name, response="snoozed", until=until))
