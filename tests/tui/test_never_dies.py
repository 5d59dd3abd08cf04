"""No key on any workspace ends the console or makes a panel fail, and a failure ends nothing.

For a long run: SEQUENCES=0-200 pytest tests/tui/test_never_dies.py
"""

import os
import re
from contextlib import suppress
from random import Random

import pytest
from triage import test_monitored_state_machine, test_state_machine

from driftdesk import DriftdeskError
from driftdesk.tui.commands import COMMANDS
from driftdesk.tui.dialogs.menu import Menu
from driftdesk.tui.dialogs.picker import Picker
from driftdesk.tui.dialogs.preview import Preview
from driftdesk.tui.screens.view import View
from driftdesk.tui.widgets.canvas import Canvas
from support import orders

FIRST, LAST = map(int, os.environ.get("SEQUENCES", "0-3").split("-"))
SIZES = [(80, 24), (150, 40), (80, 24), (110, 30)]
KEYS_PER_SEQUENCE = 60
MOVES = ["enter", "down", "down", "up", "left", "right", "tab", "end", "escape"]
ON_A_SCREEN = [
    *MOVES * 3,
    *"1234567" * 3,
    *"fffAAACHwczbBvst []=/?:n",
    *(command.keys for command in COMMANDS),
]


def remove_a_field(workspace, field):
    path = workspace.contract_path("orders")
    path.write_text(
        re.sub(rf"^  {field}:.*\n(    .*\n)*", "", path.read_text(), flags=re.MULTILINE)
    )


def workspace_after_random_actions(folder, seed, monkeypatch):
    """Run one of the state machines, and then perhaps edit the contract by hand."""
    module = test_monitored_state_machine if seed % 3 == 2 else test_state_machine
    monkeypatch.setattr(module, "STEPS", 6)
    machine = module.Machine(folder, seed)
    machine.run()
    if seed % 2 == 0:
        remove_a_field(machine.workspace, "currency")
        with suppress(DriftdeskError):  # The field may be part of the key.
            machine.workspace.replay("orders")
    return machine.workspace


def likely_keys(screen):
    """List keys for a screen, weighted so that dialogs get answered and actions committed."""
    if isinstance(screen, Preview):
        return [*"yyyyyyflorisxwt", "escape"]
    if isinstance(screen, Menu):
        return [*screen.alternatives, "enter", "escape"]
    if isinstance(screen, Picker):
        return [*"1a", "enter", "enter", "enter", "down", "tab", "escape"]
    return ON_A_SCREEN if isinstance(screen, View) else [*"1w=", "enter", "escape", "escape"]


@pytest.mark.parametrize("seed", range(FIRST, LAST))
async def test_random_keys_make_nothing_fail(console, tmp_path, monkeypatch, seed):
    folder = tmp_path / "machine"
    folder.mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VISUAL", "true")
    monkeypatch.delenv("TMUX", raising=False)
    monkeypatch.setattr("driftdesk.tui.dialogs.preview._REPEAT_SECONDS", 0)
    random, pressed = Random(seed), []
    workspace = workspace_after_random_actions(folder, seed, monkeypatch)
    async with console(workspace, size=SIZES[seed % len(SIZES)]) as ui:
        for _ in range(KEYS_PER_SEQUENCE):
            pressed.append(random.choice(likely_keys(ui.app.screen)))
            await ui.press(pressed[-1])
            assert not ui.app.crash, pressed
            if ui.app.failures:
                raise AssertionError(f"after {pressed}") from ui.app.failures[0]
            panels = ui.app.screen.query(Canvas)
            assert not [panel.problem for panel in panels if panel.problem], pressed


async def test_an_older_incident_is_shown_after_a_field_has_left_the_contract(
    console, workspace, deliver
):
    deliver(orders(1, 20, currency={3: "CAD"}, amount={4: -1}))
    remove_a_field(workspace, "note")
    workspace.fix("i-2")
    async with console() as ui:
        for key in "7G3C42":
            await ui.press(key)
            assert "Internal error" not in ui.text
    assert "note" not in {each.field for each in workspace.views.drift_report("1").schema_changes}


@pytest.mark.parametrize(
    ("broken", "keys"),
    [
        ("driftdesk.engine.views.drift._schema_changes", ""),
        ("driftdesk.engine.views.timeline._arrivals", "7"),
        ("driftdesk.tui.screens.incidents.timeline_card", "7"),
        ("driftdesk.tui.screens.rows._pointed_at", "4"),
        ("driftdesk.tui.screens.home.Home.action_copy", "c"),
        ("driftdesk.engine.views.handover._changes", "H"),
        ("driftdesk.tui.flows.fix.proposing", "f"),
        ("driftdesk.engine.views.context._as_arrived", "f"),
    ],
)
async def test_a_failure_is_shown_and_the_rest_goes_on(
    console, workspace, deliver, monkeypatch, broken, keys
):
    def fail(*given):
        raise KeyError("a secret")

    deliver(orders(1, 20, currency={3: "CAD"}))
    with monkeypatch.context() as patch:
        patch.setattr(broken, fail)
        async with console() as ui:
            await ui.press(*keys)
            await ui.sees("Internal error (KeyError")
            assert "a secret" not in ui.text
            patch.undo()
            await ui.press("escape", "1", "f")
            ui.app.failures.clear()
            await ui.confirm("1 row would land")
