"""Every action that writes: its key, its words, and what the cursor must be on."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from driftdesk.engine.model.actions import UNDOABLE, Outcome
from driftdesk.engine.types import new_normal_for
from driftdesk.tui.dialogs.preview import Proposal
from driftdesk.tui.flows import files, incident, rows
from driftdesk.tui.flows.editor import edit_text
from driftdesk.tui.flows.edits import EDITS, edit
from driftdesk.tui.flows.operator import Operator
from driftdesk.tui.flows.repair import repair
from driftdesk.tui.subject import Subject


@dataclass(frozen=True)
class Need:
    """What the cursor must be on for a command, and what to say if it is not."""

    met: Callable[[Subject], object]
    otherwise: str


@dataclass(frozen=True)
class Command:
    """An action, with its keys and the questions that lead to its preview."""

    keys: str
    """Several where it is reached through a menu."""
    label: str
    help: str
    flow: Callable[[Operator, Subject], Awaitable[Proposal | Outcome]]
    need: Need


_SOURCE = Need(lambda subject: subject.source, "Select a source first.")
_INCIDENT = Need(lambda subject: subject.incident, "Select an incident first (1 or 7).")
_TROUBLE = Need(lambda subject: subject.overdue or subject.flagged, "Nothing here needs a fix.")
_BATCH = Need(
    lambda subject: subject.batch_status in ("landed", "held"),
    "Select a landed or held batch first, on the source screen (2).",
)
_FLAGGED = Need(
    lambda subject: _BATCH.met(subject) and subject.flagged, "Select a batch with findings first."
)
_LANDED = Need(
    lambda subject: subject.batch_status == "landed", "Select a batch that has landed first (2)."
)
_WAITING = Need(
    lambda subject: subject.selection is not None or (_BATCH.met(subject) and subject.flagged),
    "Select rows in quarantine (4) or a held batch first.",
)
_LASTING = Need(
    lambda subject: subject.flagged and subject.incident and new_normal_for(subject.incident),
    "That is for a change that has lasted three batches. To accept fewer, press A.",
)
_UNDOABLE = Need(
    lambda subject: (
        subject.entry.action in UNDOABLE and not subject.entry.undone if subject.entry else True
    ),
    "Select a load, edit, replay, repair, accept, discard or retraction that still stands.",
)

COMMANDS = (
    Command("f", "fix", "Fix: apply what the finding suggests", incident.fix, _TROUBLE),
    Command("a", "approve", "Approve values, and replay", partial(edit, key="a"), _SOURCE),
    Command("m", "map", "Map a value onto a known one", partial(edit, key="m"), _SOURCE),
    Command("e", "edit", "Change the contract: alias, adopt, format, key", edit, _SOURCE),
    Command("E", "$EDITOR", "Open the contract in $EDITOR", edit_text, _SOURCE),
    Command("R", "repair", "Repair a field's values, and replay", repair, _BATCH),
    Command("r", "replay", "Replay what the cursor is on", rows.replay, _SOURCE),
    Command("p", "staged", "Replay the source, with staged edits", rows.replay_source, _SOURCE),
    Command("A", "accept", "Accept the batch: waive its findings", rows.accept, _FLAGGED),
    Command("N", "new normal", "Make a lasting change the new normal", rows.new_normal, _LASTING),
    Command("d", "discard", "Discard rows or a held batch", rows.discard, _WAITING),
    Command("X", "retract", "Retract a batch that landed", rows.retract, _LANDED),
    Command(
        "i",
        "incident",
        "Answer the incident: ack, snooze, note, dismiss",
        incident.answer,
        _INCIDENT,
    ),
    Command("L", "load", "Load a file", files.load, _SOURCE),
    Command("F", "replace", "Replace the batch with a corrected file", files.replace, _BATCH),
    Command("S", "stop repair", "Stop a repair of later batches", rows.stop_repair, _SOURCE),
    Command("u", "undo", "Undo your last action, or the selected commit", rows.undo, _UNDOABLE),
)
IN_MENUS = (
    *(
        Command(f"e {key}", "", name, partial(edit, key=key), _SOURCE)
        for key, (name, _) in EDITS.items()
        if key not in "am"
    ),
    *(
        Command(f"i {key}", "", name, partial(incident.answer, key=key), _INCIDENT)
        for key, name in incident.ANSWERS.items()
    ),
)
BY_KEYS = {command.keys: command for command in (*COMMANDS, *IN_MENUS)}
