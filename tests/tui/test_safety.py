"""Nothing is written by accident, and nothing that arrives can steer the terminal."""

import threading

import duckdb
import pytest
from rich.cells import cell_len

from driftdesk.engine.api import InternalWorkspace as Workspace
from driftdesk.engine.system import sql
from driftdesk.engine.views import lookup
from driftdesk.engine.views.drift import drift_report
from driftdesk.tui.commands import COMMANDS
from support import CONTRACT, column, orders, write_contract, write_jsonl

SECRET = "customer@example.com"


@pytest.fixture
def new_value(deliver):
    deliver(orders(1, 20, currency={3: "CAD"}))


def version(workspace):
    return workspace.view(lookup.contract, "orders").contract.version


@pytest.mark.usefixtures("new_value")
async def test_enter_and_a_repeated_key_do_not_confirm(console, workspace):
    async with console() as ui:
        await ui.press("f", "enter", "enter", " ", "a")
        await ui.sees("y confirm")
        await ui.press("n")
    assert version(workspace) == 1
    assert "y" not in {command.keys for command in COMMANDS}


@pytest.mark.usefixtures("new_value")
async def test_a_y_held_since_before_the_preview_does_not_confirm(console, workspace, monkeypatch):
    monkeypatch.setattr("driftdesk.tui.dialogs.preview._REPEAT_SECONDS", 3600)
    release, preview = threading.Event(), Workspace.perform
    monkeypatch.setattr(Workspace, "perform", lambda *a, **k: release.wait(60) and preview(*a, **k))
    async with console() as ui:
        ui.strike("f")
        await ui.sees("Trying it out")
        ui.strike("y")
        await ui.pilot.pause()
        release.set()
        await ui.sees("y confirm")
        await ui.press("y")
        await ui.sees("A repeated y does not confirm")
    assert version(workspace) == 1


@pytest.mark.usefixtures("new_value")
async def test_a_change_since_the_preview_is_previewed_again(
    console,
    workspace,
):
    async with console() as ui:
        await ui.press("f")
        await ui.sees("becomes v2")
        workspace.approve("orders", "currency", ["MXN"])
        await ui.press("y")
        await ui.sees("orders changed since the preview", "becomes v3")
        assert version(workspace) == 2
        await ui.press("down")
        await ui.confirm()
    assert column(workspace, "SELECT id FROM landing.orders WHERE currency = 'CAD'") == [3]


@pytest.mark.usefixtures("new_value")
async def test_read_only_offers_and_takes_no_action(console, workspace):
    async with console(read_only=True) as ui:
        await ui.sees("read-only", "new value")
        assert "f fix" not in ui.text
        await ui.press("f")
        await ui.sees("This console is read-only")
        await ui.press("y", ":")
        assert "Approve" not in ui.text
    assert version(workspace) == 1


@pytest.mark.usefixtures("new_value")
async def test_a_busy_warehouse_keeps_the_last_state(console, workspace, monkeypatch):
    monkeypatch.setattr("driftdesk.tui.backend._READ_WAIT", 0.05)
    async with console() as ui:
        await ui.sees("new value")
        with duckdb.connect(workspace.path / "warehouse.duckdb"):
            (workspace.path / "warehouse.changed").write_text("a load began")
            await ui.sees("Busy:", "▲ warn orders", "new value")
        workspace.approve("orders", "currency", ["CAD"])
        workspace.replay("orders")
        await ui.sees("● ok orders")
        assert "Busy" not in ui.text


@pytest.mark.usefixtures("new_value")
async def test_the_engine_is_never_called_on_the_ui_thread(console, monkeypatch):
    threads, marker, scratch = set(), lookup.marker, sql.scratch

    def noting(function):
        return lambda *given: threads.add(threading.current_thread()) or function(*given)

    monkeypatch.setattr(lookup, "marker", noting(marker))
    monkeypatch.setattr(sql, "scratch", noting(scratch))
    async with console(size=(150, 40)) as ui:
        await ui.press("2", "enter", "3", "4", "a", "y", "5", "6")
        await ui.sees("approve 'CAD'")
    assert threads
    assert threading.main_thread() not in threads


async def test_hostile_payloads_show_as_text(console, workspace, tmp_path):
    values = {1: "[/][bold]x", 2: "\x1b]0;title\x07\x1b[2J", 3: "日本語🙂\u202e"}
    rows = orders(1, 20, currency=values, note={1: "m" * 1_000_000})
    rows[0]["[/]\x1b[31m"] = "odd"
    workspace.ingest("orders", write_jsonl(tmp_path / "[red].jsonl", rows))
    async with console() as ui:
        for keys in (["3"], ["2"], ["6"], ["4"], ["a"], ["escape", "j"], ["enter", "enter", "end"]):
            await ui.press(*keys)
            assert all(line.isprintable() for line in ui.lines)
            assert {cell_len(line) for line in ui.lines} == {80}
        await ui.sees("[/][bold]x", r"\x1b]0;title\x07", "998,500 more")
        await ui.press("c", "escape")
        await ui.sees(r"日本語🙂\u202e")
        assert "m" * 1_000_000 in ui.app.clipboard


async def test_sensitive_values_are_on_no_screen(console, workspace, deliver):
    spec = "note: {type: string, sensitive: true, pattern: 'n[0-9]+'}"
    write_contract(workspace, CONTRACT.replace("note: {type: string}", spec))
    deliver(orders(1, 20, note={2: SECRET}))
    deliver(orders(21, 20, note=dict.fromkeys(range(21, 41), SECRET)))
    async with console(size=(150, 60)) as ui:
        for key in ("1", "2", "3", "c", "5", "6", "4", "r", "escape", "m", "enter"):
            await ui.press(key)
            assert SECRET not in ui.text + ui.app.clipboard
        await ui.press("escape")
        await ui.sees("note ***")
    assert SECRET not in workspace.view(drift_report, "2").model_dump_json()
