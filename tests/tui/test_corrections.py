"""Replacing a batch, undoing a load, and work that outlives the console."""

import pytest

from support import assert_sound, column, orders, write_csv

LANDED = "SELECT count(*) FROM landing.orders"


async def test_a_batch_is_replaced_by_a_completed_path_and_put_back(
    console, workspace, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    workspace.ingest("orders", write_csv(tmp_path / "monday.csv", orders(1, 20)), "2025-03-03")
    (tmp_path / "republished").mkdir()
    write_csv(tmp_path / "republished" / "a.csv", orders(100, 1))
    write_csv(tmp_path / "republished" / "monday.csv", orders(2, 22, amount={5: 7}))
    async with console() as ui:
        await ui.press("2", "tab", "F", "r", "e", "p", "tab")
        await ui.sees("▶ republished/monday.csv the same name")
        await ui.press("enter")
        await ui.confirm("3 rows entered, 1 row left, 1 row changed (amount in 1)", "685 → 7")
        assert column(workspace, LANDED) == [22]
        await ui.press("u")
        await ui.confirm("load b-000002 landed", "to replace b-000001")
    assert column(workspace, LANDED) == [20]
    assert_sound(workspace)


async def test_undo_leaves_a_colleagues_action_alone(console, workspace, deliver, monkeypatch):
    deliver(orders(1, 20))
    monkeypatch.setenv("DRIFTDESK_USER", "newcomer")
    async with console() as ui:
        await ui.press("u")
        await ui.sees("You have done nothing that can be undone")


async def test_staged_edits_and_editor_text_are_offered_back(
    console, workspace, deliver, monkeypatch
):
    deliver(orders(1, 20, currency={3: "CAD"}))
    monkeypatch.setenv("VISUAL", "sed -i 's/min: 0/min: 1/'")
    async with console() as ui:
        await ui.press("f", "s", "E")
        await ui.sees("y confirm")
    monkeypatch.setenv("VISUAL", "true")
    async with console() as ui:
        await ui.sees("staged edits of orders were kept", "editor text for orders was kept")
        await ui.press("E", "c")
        await ui.confirm("min: 1")
        await ui.press("p")
        await ui.confirm("approve 'CAD'", "1 row would land")
    async with console() as ui:
        assert "kept" not in ui.text
    assert column(workspace, LANDED) == [20]


@pytest.mark.parametrize(("key", "rows"), [("a", 30), ("r", 10), ("A", 30), ("R", 10)])
async def test_add_or_replace_is_answered(console, workspace, deliver, key, rows):
    deliver(orders(1, 20), id="run-1")
    deliver(orders(21, 10), id="run-1")
    async with console() as ui:
        await ui.press("f")
        await ui.sees("Always replace")
        await ui.press(key)
        await ui.confirm()
    assert column(workspace, LANDED) == [rows]
