"""Moving rows and batches: replay, accept, discard, retract and undo."""

from driftdesk.engine.model.actions import (
    ANSWERS,
    UNDOABLE,
    Discard,
    Outcome,
    Replay,
    Retract,
    Selection,
    StopRepair,
    Undo,
)
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.model.wording import listed, shorten
from driftdesk.tui.dialogs.preview import Proposal
from driftdesk.tui.drawing.words import ago
from driftdesk.tui.flows.operator import Operator
from driftdesk.tui.subject import Subject


async def replay(user: Operator, subject: Subject) -> Proposal:
    source = subject.source
    if subject.selection is not None:
        action = Replay(source=source, selection=subject.selection)
        return Proposal(f"{source}: replay {subject.described}", action)
    if subject.batch and not subject.incident:
        action = Replay(source=source, batches=[subject.batch])
        return Proposal(f"{source}: replay {subject.batch}", action)
    return await replay_source(user, subject)


async def replay_source(user: Operator, subject: Subject) -> Proposal:
    title = f"{subject.source}: replay all that is held or in quarantine"
    return Proposal(title, Replay(source=subject.source))


def to_discard(subject: Subject) -> tuple[Selection, str]:
    """Choose the rows that a discard would take, and describe them."""
    if subject.selection is not None:
        return subject.selection, subject.described
    incident, field = subject.incident, subject.likely_field
    # A warning is about its own rows, though something else may hold their batch.
    if incident and incident.severity == "warn" and incident.quarantined and field:
        own = [Selection(batch=batch, field=field) for batch in incident.batches]
        what = f"the rows of {listed(incident.batches, 2)} that are in quarantine for {field}"
        return Selection(any_of=own), what
    part = "all" if subject.batch_status == "held" else "the quarantined rows"
    return Selection(batch=subject.batch), f"{part} of {subject.batch}"


async def discard(user: Operator, subject: Subject) -> Proposal:
    selection, what = to_discard(subject)
    why = await user.require_text(f"Why discard {what}?", "for the log and the next shift")
    action = Discard(source=subject.source, selection=selection)
    return Proposal(f"{subject.source}: discard {what}", action, why)


async def retract(user: Operator, subject: Subject) -> Proposal:
    assert subject.batch
    why = await user.require_text(f"Why retract {subject.batch}?", "for the log and the next shift")
    return Proposal(f"{subject.source}: retract {subject.batch}", Retract(batch=subject.batch), why)


async def undo(user: Operator, subject: Subject) -> Proposal | Outcome:
    entry = subject.entry or await user.read(lambda workspace: workspace.views.my_last_action())
    if not entry:
        raise DriftdeskError(
            "You have done nothing that can be undone. The log (6) has all commits."
        )
    if entry.action not in UNDOABLE:  # Going further back unasked would undo the wrong thing.
        raise DriftdeskError(
            f"Your last action cannot be undone: {shorten(entry.summary, 80)}."
            " To undo an earlier one, select it in the log (6)."
        )
    if entry.action in ANSWERS and not subject.entry:
        return await user.commit(Undo(commit=entry.commit))
    title = f"{entry.source}: undo commit {entry.commit}, by {entry.actor} {ago(entry.at)}: "
    title += f"load {entry.summary}" if entry.action == "ingest" else entry.summary
    return Proposal(title, Undo(commit=entry.commit))


async def stop_repair(user: Operator, subject: Subject) -> Proposal:
    recorded = await user.read(lambda workspace: workspace.repairs(subject.source))
    running = {
        f"{recorded.id}: {recorded.repair.describe()}": recorded
        for recorded in recorded
        if recorded.onward and not recorded.stopped
    }
    if not running:
        raise DriftdeskError(f"No repair applies to the later batches of {subject.source}.")
    remarks = {name: f"from {recorded.batch}" for name, recorded in running.items()}
    name = await user.pick("Stop which repair?", remarks)
    action = StopRepair(source=subject.source, repair=running[name].id)
    return Proposal(f"{subject.source}: stop repair {name}", action)
