"""Leaving data as it is. One question about the data picks among accept, dismiss and snooze."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial

from driftdesk.engine.model.actions import Accept, Respond
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.model.report import BaselinePolicy
from driftdesk.engine.model.wording import listed
from driftdesk.engine.types import Incident, is_drift, only_in_quarantine
from driftdesk.tui.dialogs.preview import Proposal, Verdict
from driftdesk.tui.flows import rows
from driftdesk.tui.flows.editor import edit_text
from driftdesk.tui.flows.edits import edit
from driftdesk.tui.flows.incident import snooze
from driftdesk.tui.flows.operator import Flow, Operator, proposing
from driftdesk.tui.subject import Subject

_QUESTION = "Is the data right, and will it stay this way?"
_CHANGES_IN_PLACE = ("vanished_rows", "rewritten_rows")
_REASONS: dict[BaselinePolicy, str] = {
    "new_normal": "The data is right, and will stay this way.",
    "once": "The data is right, and this was a one-off.",
}

_Accepting = Callable[..., Awaitable[Proposal]]
"""`_accept`, with the batches already given."""
Answers = dict[str, tuple[str, Flow]]
"""By key, an answer to the question and what it leads to."""


async def leave(user: Operator, subject: Subject) -> Proposal | Verdict:
    """Ask the one question, offering only the answers that can be carried out."""
    unresolved = await user.read(lambda workspace: workspace.incidents(subject.source))
    incident = subject.incident or next(
        (found for found in unresolved if subject.batch in found.batches), None
    )
    if not incident:
        raise DriftdeskError("No incident is open for this, so it already stays as it is.")
    batches = incident.batches if subject.incident else subject.batches
    others = [
        other
        for other in unresolved
        if other.incident != incident.incident and not {*batches}.isdisjoint(other.batches)
    ]
    accept = partial(_accept, batches=batches, others=others)
    answers = _if_right(incident, accept, shares_batches=bool(others))
    if incident.held:
        held = await user.read(lambda workspace: workspace.batch(incident.held[0]))
        answers["w"] = _if_wrong_and_held(incident, accept, has_good_rows=held.rows.held > 0)
    elif not incident.cause_lasts:
        answers["w"] = "It is wrong, but can stay as it is: close the incident", _dismiss
    later = "It is only late" if incident.by_the_clock else "I do not know yet"
    answers["l"] = f"{later}: keep it open, and remind me later", snooze
    question = "Will it stay this late?" if incident.by_the_clock else _QUESTION
    key = await user.choose(question, {key: answer for key, (answer, _) in answers.items()})
    return await answers[key][1](user, replace(subject, incident=incident))


def _if_right(incident: Incident, accept: _Accepting, *, shares_batches: bool) -> Answers:
    finding = incident.finding
    if incident.by_the_clock:
        setting, key = ("freshness", "F") if finding.kind == "stale" else ("cadence", "c")
        return {"s": (f"It will stay so: change the contract's {setting}", partial(edit, key=key))}
    if finding.kind == "redelivery" or incident.cause_lasts:
        return {}
    if not incident.batches or finding.kind in _CHANGES_IN_PLACE:
        return {"o": ("It was meant: close the incident", partial(_dismiss, why="It was meant."))}
    allow = "Right, and it will stay so: change the contract to allow it", _allow
    if only_in_quarantine(finding):  # Nothing but the contract can let those rows in.
        return {"s": allow}
    learn = "Right, and it will stay so: make it the new normal"
    once: Flow = partial(accept, policy="once", why=_REASONS["once"])
    if shares_batches and not incident.held:  # Accepting would close the others too.
        once = partial(_dismiss, why=_REASONS["once"])
    return {
        "s": (learn, partial(accept, policy="new_normal", why=_REASONS["new_normal"]))
        if is_drift(finding)
        else allow,
        "o": ("Right, but a one-off: take it, and tell me if it comes again", once),
    }


def _if_wrong_and_held(
    incident: Incident, accept: _Accepting, *, has_good_rows: bool
) -> tuple[str, Flow]:
    if not (only_in_quarantine(incident.finding) and has_good_rows):
        return "It is wrong: discard the batch", rows.discard
    if incident.severity != "critical":  # Something else holds the batch.
        return "It is wrong: discard those rows", rows.discard
    why = "The bad rows stay in quarantine, and the rest is right."
    return "Those rows are wrong: keep them out, and land the rest", partial(
        accept, policy="once", why=why
    )


async def _accept(
    user: Operator,
    subject: Subject,
    *,
    batches: list[str],
    others: Sequence[Incident],
    policy: BaselinePolicy,
    why: str,
) -> Proposal:
    how = "the new normal" if policy == "new_normal" else "a one-off"
    title = f"{subject.source}: accept {listed(batches, 3)} as {how}"
    cautions = [f"This also accepts {other.incident}: {other.finding.message}" for other in others]
    action = Accept(source=subject.source, batches=batches, policy=policy)
    return Proposal(title, action, why, cautions=cautions)


async def _allow(user: Operator, subject: Subject) -> Proposal | Verdict:
    incident = subject.incident
    assert incident
    if (fix := incident.finding.fix) and not (fix.repairs or fix.stops):
        action = await user.read(
            lambda workspace: workspace.views.suggested_fix(incident.incident, alone=True)
        )
        if action:
            return replace(proposing(action), why=_REASONS["new_normal"])
    return await (edit_text if incident.finding.check else edit)(user, subject)


async def _dismiss(user: Operator, subject: Subject, why: str | None = None) -> Proposal:
    assert subject.incident
    name = subject.incident.incident
    why = why or await user.require_text("Why can it stay?", "for the log and the next shift")
    title = f"{subject.source}: close {name}, and leave its rows as they are"
    return Proposal(title, Respond(incident=name, response="dismissed"), why)
