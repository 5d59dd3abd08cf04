"""Changing the contract from the console."""

import shlex
import sys

import pytest

from driftdesk.engine.views import lookup
from support import CONTRACT, assert_sound, column, orders, query, write_contract

LANDED = "SELECT count(*) FROM landing.orders"


def contract(workspace):
    return workspace.view(lookup.contract, "orders").contract


async def test_two_keys_approve_a_value_and_land_its_rows(console, workspace, deliver):
    deliver(orders(1, 20, currency={3: "CAD", 4: "CAD"}))
    async with console() as ui:
        await ui.sees(
            "currency has a new value, 'CAD'", "f if the data is right: approve 'CAD' in currency"
        )
        await ui.press("f")
        await ui.confirm("2 rows would land", "+ - CAD", "read by finance")
        await ui.sees("Resolved i-000001", "Nothing here needs you")
    assert column(workspace, "SELECT id FROM landing.orders WHERE currency = 'CAD'") == [3, 4]
    assert "# never a refund" in workspace.view(lookup.contract, "orders").text
    assert_sound(workspace)


async def test_marked_values_are_approved_together(console, workspace, deliver):
    deliver(orders(1, 30, currency={1: "CAD", 2: "CAD", 3: "MXN", 4: "XXX"}))
    async with console() as ui:
        await ui.press("4", " ", " ", "a")
        await ui.sees("3 rows would land", "1 row would stay in quarantine", "but is 'XXX'")
        await ui.press("w")
        await ui.answer("new markets")
        await ui.confirm("why new markets")
    assert (contract(workspace).version, contract(workspace).fields["currency"].values[2:]) == (
        2,
        ["CAD", "MXN"],
    )
    assert column(workspace, "SELECT _row FROM quarantine.orders") == [5]
    assert workspace.log("orders")[0].why == "new markets"


async def test_staged_edits_become_one_version(console, workspace, deliver):
    deliver(orders(1, 30, currency={1: "CAD", 2: "usd"}))
    async with console() as ui:
        await ui.press("4", "a", "s")
        await ui.sees("1 staged")
        assert contract(workspace).version == 1
        await ui.press("q")
        await ui.sees("You have 1 staged edit")
        await ui.press("b", "j", "m", "enter")
        await ui.confirm("approve 'CAD' in currency; map 'usd' to 'USD'", "2 rows would land")
        assert "staged" not in ui.text
    assert contract(workspace).version == 2
    assert column(workspace, "SELECT currency FROM landing.orders WHERE id < 3 ORDER BY id") == [
        "CAD",
        "USD",
    ]


async def test_an_edit_can_leave_the_rows_for_a_later_replay(console, workspace, deliver):
    deliver(orders(1, 20, currency={3: "CAD"}))
    async with console() as ui:
        await ui.press("a", "enter", "r")
        await ui.confirm("rows stay where they are")
        assert column(workspace, LANDED) == [19]
        await ui.press("r")
        await ui.confirm("1 row would land")
    assert column(workspace, LANDED) == [20]


async def test_alias_and_adopt_offer_the_names_that_arrive(console, workspace, deliver):
    deliver([{"id": n, "cost": 500 + n, "currency": "EUR", "zone": n % 3} for n in range(20)])
    async with console() as ui:
        await ui.press("e", "r", "enter")
        await ui.sees("amount now arrives as", "cost integer")
        await ui.press("enter", "s", "e", "n", "enter")
        await ui.sees("The type of zone", "integer as its values suggest")
        await ui.press("enter")
        await ui.confirm("20 rows would land")
    assert query(workspace, "SELECT amount, zone FROM landing.orders WHERE id = 5") == [(505, 2)]


async def test_a_date_format_and_a_null_token(console, workspace, deliver):
    write_contract(workspace, CONTRACT.replace("note: {type: string}", "note: {type: date}"))
    days = dict.fromkeys(range(1, 21), "2025-03-04") | {1: "31/01/2025", 2: "31/01/2025", 3: "tbd"}
    deliver(orders(1, 20, note=days))
    async with console() as ui:
        await ui.press("e", "d", "enter")
        await ui.sees("The format of '31/01/2025'")
        await ui.answer("%d/%m/%Y")
        await ui.confirm("2 rows would land")
        await ui.press("e", "t", "enter", "enter")
        await ui.confirm("read 'tbd' as null in note")
    landed = column(workspace, "SELECT note::VARCHAR FROM landing.orders WHERE id < 4 ORDER BY id")
    assert landed == ["2025-01-31", "2025-01-31", None]


async def test_a_key_change_shows_its_collisions(console, workspace, deliver):
    deliver(orders(1, 20, id={2: 1}))
    async with console() as ui:
        await ui.press("e", "K")
        await ui.answer("currency")
        await ui.sees("repeat the key of another")
        await ui.press("escape", "e", "K", "tab", "tab", "enter")
        await ui.confirm("set the key to id, amount", "1 row would land")
    assert contract(workspace).key == ["id", "amount"]
    assert column(workspace, LANDED) == [20]


@pytest.fixture
def editor(tmp_path, monkeypatch):
    """An $EDITOR that makes the next of the given replacements each time it is opened."""

    def editor(*replacements):
        script = tmp_path / "editor.py"
        script.write_text(
            "import pathlib, sys\n"
            "file = pathlib.Path(sys.argv[1])\n"
            f"old, new = next(p for p in {replacements!r} if p[0] in file.read_text())\n"
            "file.write_text(file.read_text().replace(old, new))\n"
        )
        monkeypatch.setenv("VISUAL", shlex.join([sys.executable, str(script)]))

    return editor


async def test_the_editor_keeps_a_mistake_for_another_try(console, workspace, deliver, editor):
    deliver(orders(1, 20, amount={3: -5}))
    editor(("min: 0", "mni: -10"), ("mni", "min"))
    async with console() as ui:
        await ui.press("E")
        await ui.sees("Did you mean", "E edit again")
        assert "y confirm" not in ui.text
        assert contract(workspace).version == 1
        await ui.press("E")
        await ui.confirm("1 row would land")
        await ui.press("5")
        await ui.sees("v2", "+ amount: {type: integer, required: true, unit: cents, min: -10}")
    assert column(workspace, "SELECT min(amount) FROM landing.orders") == [-5]


async def test_a_broken_contract_can_be_mended(console, workspace, deliver, editor):
    deliver(orders(1, 5))
    write_contract(workspace, CONTRACT.replace("halt_above", "halt_abov"))
    editor(("halt_abov:", "halt_above:"))
    async with console() as ui:
        await ui.sees("■ broken", "E open the contract in $EDITOR")
        await ui.press("E")
        await ui.sees("valid again", "● ok")
    assert workspace.view(lookup.contract, "orders").text == CONTRACT


async def test_a_fix_in_quarantine_is_for_the_selected_value(console, workspace, deliver):
    debris = {1: "usd", 2: "usd", 3: "CAD", 4: "\x1b[2J", 5: "M" * 5000}
    (finding,) = deliver(orders(1, 30, currency=debris)).findings
    assert finding.fix.describe() == "map 'usd' to 'USD' in currency; approve 'CAD' in currency"
    async with console() as ui:
        await ui.press("4", "f")
        await ui.confirm("2 rows would land")
        await ui.press("G", "k", "f")
        await ui.sees("looks like junk")
    currency = contract(workspace).fields["currency"]
    assert (currency.values, currency.map) == (["EUR", "USD"], {"usd": "USD"})
