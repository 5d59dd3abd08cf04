"""Every action that writes: its key, its words, and what the cursor must be on."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from driftdesk.engine.model.actions import UNDOABLE
from driftdesk.tui.flows import files, incident, rows
from driftdesk.tui.flows.editor import edit_text
from driftdesk.tui.flows.edits import EDITS, edit
from driftdesk.tui.flows.fix import fix
from driftdesk.tui.flows.leave import leave
from driftdesk.tui.flows.operator import Flow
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
    flow: Flow
    need: Need


_SOURCE = Need(lambda subject: subject.source, "Select a source first.")
_INCIDENT = Need(lambda subject: subject.incident, "Select an incident first (1 or 7).")
_OPEN = Need(
    lambda subject: subject.incident and not subject.incident.resolved_at,
    "Select an open incident first (1 or 7).",
)
_TROUBLE = Need(lambda subject: subject.overdue or subject.flagged, "Nothing here needs a fix.")
_FLAGGED = Need(lambda subject: subject.flagged, "Select an open incident, or its batch, first.")
_BATCH = Need(
    lambda subject: subject.batch_status in ("landed", "held"),
    "Select a landed or held batch first, on the source screen (2).",
)
_WAITING = Need(
    lambda subject: subject.selection is not None or (_BATCH.met(subject) and subject.waiting),
    "Select rows in quarantine (4) or a held batch first.",
)
_LOADED_HERE = Need(
    lambda subject: subject.source and not subject.monitored,
    "Select a source that driftdesk loads. Only your own loader writes a monitored table.",
)
_REPLACEABLE = Need(
    lambda subject: _BATCH.met(subject) and not subject.monitored,
    "Select a landed or held batch first (2), of a source that is not monitored.",
)
_RETRACTABLE = Need(
    lambda subject: subject.batch_status == "landed" and not subject.monitored,
    "Select a landed batch first (2), of a source that is not monitored.",
)
_UNDOABLE = Need(
    lambda subject: (
        subject.entry.action in UNDOABLE and not subject.entry.undone if subject.entry else True
    ),
    "That commit cannot be undone, or already has been.",
)

COMMANDS = (
    Command("f", "fix", "Fix it: preview the best fix, or choose one", fix, _TROUBLE),
    Command("A", "leave it", "Leave it as it is: accept, dismiss or snooze", leave, _FLAGGED),
    Command("i", "I'm on it", "I am on it: acknowledge the incident", incident.acknowledge, _OPEN),
    Command("N", "note", "Write a note on the incident", incident.note, _INCIDENT),
    Command("u", "undo", "Undo your last action, or the selected commit", rows.undo, _UNDOABLE),
    Command("a", "approve", "Approve values, and replay", partial(edit, key="a"), _SOURCE),
    Command("m", "map", "Map a value onto a known one", partial(edit, key="m"), _SOURCE),
    Command("e", "edit", "Change the contract: names, fields, formats, key", edit, _SOURCE),
    Command("E", "$EDITOR", "Open the contract in $EDITOR", edit_text, _SOURCE),
    Command("R", "repair", "Repair a field's values, and replay", repair, _BATCH),
    Command("S", "stop repair", "Stop a repair of later batches", rows.stop_repair, _SOURCE),
    Command("r", "replay", "Replay what the cursor is on", rows.replay, _SOURCE),
    Command("p", "staged", "Replay the source, with staged edits", rows.replay_source, _SOURCE),
    Command("d", "discard", "Discard rows or a held batch", rows.discard, _WAITING),
    Command("X", "retract", "Retract a batch that landed", rows.retract, _RETRACTABLE),
    Command("L", "load", "Load a file", files.load, _LOADED_HERE),
    Command("F", "replace", "Replace the batch with a corrected file", files.replace, _REPLACEABLE),
)
IN_MENUS = tuple(
    Command(f"e {key}", "", name, partial(edit, key=key), _SOURCE)
    for key, (name, _) in EDITS.items()
    if key not in "am"
)
BY_KEYS = {command.keys: command for command in (*COMMANDS, *IN_MENUS)}
