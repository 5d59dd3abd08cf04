"""What each screen shows, and getting about."""

import json

import pytest
from rich.color import ColorType

from driftdesk import Workspace
from support import CONTRACT, orders, write_contract, write_csv


async def test_empty_states_say_what_to_do(console, tmp_path):
    async with console(Workspace.create(tmp_path / "empty")) as ui:
        await ui.sees("No sources yet", "driftdesk infer")
        await ui.press("enter", "f", "4")
        await ui.sees("Select a source first")
    async with console() as ui:
        for key in "123":
            await ui.press(key)
            await ui.sees("driftdesk ingest orders")
        await ui.press("4")
        await ui.sees("orders has no rows yet")
        await ui.press("5")
        await ui.sees("# Owned by checkout.")


async def test_the_selection_survives_a_refresh(console, workspace, deliver, tmp_path):
    write_contract(workspace, CONTRACT.replace("orders", "returns"), "returns")
    deliver(orders(1, 20))
    async with console() as ui:
        await ui.sees("▶ ● ok orders")
        bad = orders(1, 5, currency=dict.fromkeys(range(1, 6), "CAD"))
        workspace.ingest("returns", write_csv(tmp_path / "returns.csv", bad))
        await ui.sees("■ held returns", "▶ ● ok orders")
        assert ui.text.index("held returns") < ui.text.index("ok orders")
        await ui.press("right")
        await ui.sees("▶ ■ held returns")
        await ui.press("/")
        await ui.answer("ORD")
        assert "returns" not in ui.text
        await ui.press(":")
        await ui.answer("source ret")
        await ui.sees("▶ ■ held returns", "ok orders")


async def test_an_alert_opens_on_its_incident(console, deliver):
    deliver(orders(1, 20, currency={3: "CAD"}, amount={4: -1}))
    async with console(incident="i-000002") as ui:
        await ui.sees("i-000002 · 2 of 2", "Also open")
        await ui.press("left")
        await ui.sees("i-000001 · 1 of 2")
    async with console(incident="i-000009") as ui:
        await ui.sees("has no incident i-000009", "i-000001")


async def test_a_field_opens_into_a_chart_with_its_band(console, payments):
    payments.send(8, note=lambda row: "" if row["id"] % 2 else row["note"])
    async with console(payments.workspace, incident="i-1") as ui:
        await ui.press("2")
        await ui.sees("note ! ▁▁▁▁▁▁▁▁▆ 50% 0%", "null rate in note")
        await ui.press("enter")
        await ui.sees("payments · note", "░", "50%! 0% to 2.5%")
        await ui.press("left")
        await ui.sees("value passes", "landed 200 ")
        await ui.press("j", "enter")
        await ui.sees("payments · b-000008")


async def test_the_report_compares_and_exports(console, payments, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    payments.send(8, amount=lambda row: row["amount"] / 100, tip=lambda row: 1)
    async with console(payments.workspace, size=(150, 44)) as ui:
        await ui.press("enter")
        await ui.sees("■ critical", "+ tip not in the contract", "(-99%)", "usual (8 batches)")
        await ui.sees("wallet", "amount = ")
        await ui.press("w", "m", "w", "s", "left")
        await ui.sees("payments · b-000008")
    assert "| added | tip |" in (tmp_path / "payments-b-000009.md").read_text()
    exported = json.loads((tmp_path / "payments-b-000009.json").read_text())
    assert exported["findings"][0]["kind"] == "unit_change"


async def test_quarantine_pages_searches_and_filters(console, deliver):
    deliver(orders(1, 400, currency=dict.fromkeys(range(1, 61), "CAD"), amount={1: -1}))
    deliver(orders(401, 400, currency={401: "CAD"}))
    async with console() as ui:
        await ui.press("4", "g")
        await ui.sees("61 currency values CAD", "1 amount min -1", "1-50 of 61", "▶ currency CAD")
        await ui.press("enter", "j")
        await ui.sees("amount is '-1', and must be at least 0", "currency is 'CAD'")
        await ui.press("end", "j")
        await ui.sees("51-61 of 61")
        await ui.press("escape", "/")
        await ui.answer("N57")
        await ui.sees("1-1 of 1", "CAD 57 809 n57")
        await ui.press("escape", "b")
        await ui.answer("000002")
        await ui.sees("1-1 of 1", "CAD 401")


async def test_help_and_the_palette(console, deliver):
    deliver(orders(1, 20, currency={3: "CAD"}))
    async with console() as ui:
        await ui.press("?")
        await ui.sees("Help: Home", "A Leave it as it is")
        await ui.press("end")
        await ui.sees("Find any command")
        await ui.press("escape", "ctrl+p")
        await ui.answer("snooze")
        await ui.sees("Is the data right")
        ui.strike("ctrl+c")
        await ui.pilot.pause()
    assert ui.app.return_code == 0


@pytest.mark.parametrize("plain", [True, False])
async def test_only_the_terminals_own_colours_and_glyphs(console, payments, monkeypatch, plain):
    monkeypatch.delenv("NO_COLOR", raising=False)
    if plain:
        monkeypatch.setenv("NO_COLOR", "1")
    allowed = {ColorType.DEFAULT} if plain else {ColorType.DEFAULT, ColorType.STANDARD}
    payments.send(8, amount=lambda row: row["amount"] / 100)
    async with console(payments.workspace, size=(140, 30), ascii=plain) as ui:
        for key in ("2", "enter", "3", "4", "5", "6", "1", "f", "w"):
            await ui.press(key)
            styles = [each.style for each in ui.segments if each.style]
            assert {c.type for s in styles for c in (s.color, s.bgcolor) if c} <= allowed
            assert ui.text.isascii() == plain
            assert "?" not in ui.text.replace("? help", "").replace("s?", "").replace("Why?", "")


async def test_the_rows_that_hold_a_batch_by_a_rule_come_first(console, workspace, deliver):
    write_contract(workspace, CONTRACT + "rules:\n  small: {check: amount < 9000, on_fail: hold}\n")
    deliver(orders(1, 80, amount={70: 9999}))
    async with console() as ui:
        await ui.press("4")
        await ui.sees("row 71", "must satisfy amount < 9000", "▶ amount 9999")
        await ui.press("escape", "enter", "j")
        await ui.sees("row 2", "breaks no rule")
