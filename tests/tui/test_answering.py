"""What a card says, what `f` offers, leaving data as it is, acknowledging and handing over."""

import asyncio
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import duckdb
import pytest
from monitored import TABLES

from support import CONTRACT, assert_sound, column, orders, write_contract

LANDED = "SELECT count(*) FROM landing.orders"


def in_dollars(row):
    return f"{row['amount'] / 100:.2f}"


def no_notes(row):
    return "" if row["id"] % 2 else row["note"]


def offered(ui):
    """Return the keys of the open menu, in order."""
    return "".join(ui.app.screen.alternatives)


@pytest.fixture
def monitored(workspace, tmp_path):
    """A table in which half of the rows have landed with a currency that is not allowed."""
    with duckdb.connect(tmp_path / "shop.duckdb") as db:
        db.execute(
            f"""{TABLES}; INSERT INTO orders
            SELECT range, 5, if(range < 10, 'CAD', 'EUR'), 'n', 'a' FROM range(20)"""
        )
    workspace.monitor("orders", tmp_path / "shop.duckdb", table="orders")


async def test_a_card_tells_a_held_batch_from_bad_rows_that_are_live(console, payments):
    payments.send(8, amount=in_dollars)
    payments.send(9, note=no_notes)
    async with console(payments.workspace) as ui:
        await ui.sees("bad data Not live: 1 batch is held (200 rows)", "read by ledger")
        await ui.press("left")
        await ui.sees("bad data Live in landing.payments, in 1 batch.")


@pytest.mark.usefixtures("monitored")
async def test_a_monitored_table_is_live_and_offers_only_what_it_allows(console):
    async with console() as ui:
        await ui.sees("bad data Live in your table orders", "read by finance")
        await ui.press("f", "f")
        assert offered(ui) == "amRAe"
        await ui.press("escape", "X")
        await ui.sees("not monitored")


async def test_a_hold_names_the_rows_that_tipped_it(console, workspace, deliver):
    write_contract(workspace, CONTRACT.replace("30%", "5%"))
    strange, negative = dict.fromkeys(range(1, 5), "CAD"), dict.fromkeys(range(5, 8), -1)
    assert deliver(orders(1, 100, currency=strange, amount=negative)).status == "held"
    async with console() as ui:
        await ui.sees(
            "in 4 rows (4%). With 3 more rows that fail in amount, 7% of rows are bad,"
            " and a batch is held above 5%."
        )
        await ui.press("A", "w")
        await ui.confirm("93 rows would land", "This also accepts i-000002")
    assert column(workspace, LANDED) == [93]


async def test_a_long_finding_leaves_room_for_the_keys(console, workspace, deliver):
    for number in range(8):
        write_contract(workspace, CONTRACT.replace("orders", f"feed{number}"), f"feed{number}")
    deliver(orders(1, 40, currency={n: f"{n} " + "long name " * 9 for n in range(1, 6)}))
    async with console() as ui:
        await ui.sees(
            "currency has new values",
            "bad data Not live",
            "f if the data is right: approve",
            "A leave it",
        )


async def test_a_value_that_moved_is_offered_a_map_and_no_replay(console, payments):
    payments.send(8, method=lambda row: row["method"].replace("wallet", "e-purse"))
    async with console(payments.workspace, incident="i-1") as ui:
        await ui.press("f", "f")
        assert offered(ui) == "mFAXe"
        await ui.press("enter")
        await ui.answer("purs")
        await ui.answer("wal")
        await ui.confirm("map 'e-purse' to 'wallet'")
    assert not payments.workspace.sql("FROM landing.payments WHERE method = 'e-purse'")


async def test_a_fix_that_weakens_the_contract_says_so(console, deliver):
    deliver([{"id": row["id"], "currency": row["currency"]} for row in orders(1, 20)])
    async with console() as ui:
        await ui.sees("f if the data is right: make amount optional")
        await ui.press("f")
        await ui.sees("This weakens the contract")
        await ui.press("f")
        assert offered(ui) == "roFAdep"


async def test_a_value_that_no_row_has_must_be_confirmed(console, workspace, deliver):
    deliver(orders(1, 20, currency={3: "CAD"}))
    async with console() as ui:
        await ui.press("a")
        await ui.answer("CDA")
        await ui.sees("'CDA' was not found in the data")
        await ui.press("enter")
        await ui.answer("ca")
        await ui.sees("approve 'CAD'")
        await ui.press("escape", "a", "C", "A", "down", "enter", "u")
        await ui.confirm("approve 'CA' in")


async def test_data_that_is_right_and_stays_so_becomes_the_new_normal(console, payments):
    for day in (8, 9, 10):
        payments.send(day, amount=in_dollars)
    async with console(payments.workspace) as ui:
        await ui.sees("A leave it (it has lasted 3 batches)")
        await ui.press("f", "f")
        assert offered(ui).startswith("A")
        await ui.press("enter")
        await ui.sees("Is the data right, and will it stay this way?")
        await ui.press("s")
        await ui.confirm("as the new normal", "600 rows would land")
    assert not any(found.alarming for found in payments.send(11, amount=in_dollars).findings)


@pytest.mark.parametrize(("key", "action"), [("o", "accept"), ("w", "dismiss"), ("l", "snooze")])
async def test_the_answer_picks_the_action(console, payments, key, action):
    payments.send(8, note=no_notes)
    async with console(payments.workspace, incident="i-1") as ui:
        await ui.press("A", key)
        if action != "accept":
            await ui.answer("2h")
        if action != "snooze":
            await ui.confirm()
    assert payments.workspace.log(limit=1)[0].action == action
    incident = payments.workspace.incident("1")
    assert (incident.state == "resolved") == (action != "snooze")
    if action == "snooze":
        assert incident.snoozed_until > datetime.now(UTC) + timedelta(hours=1)


async def test_right_rows_in_quarantine_get_in_only_by_the_contract(console, workspace, deliver):
    deliver(orders(1, 20, currency={3: "CAD"}))
    async with console() as ui:
        await ui.press("A")
        assert offered(ui) == "swl"
        await ui.press("s")
        await ui.confirm("approve 'CAD'")
    assert column(workspace, LANDED) == [20]


async def test_one_key_takes_a_batchs_incidents_and_undo_gives_them_back(
    console, workspace, deliver, monkeypatch
):
    def holders():
        return [incident.acknowledged_by for incident in workspace.incidents()]

    deliver(orders(1, 20, currency={3: "CAD"}, amount={4: -1}))
    deliver(orders(21, 20, id={21: "x"}))
    monkeypatch.setenv("DRIFTDESK_USER", "bo")
    workspace.ack("i-2")
    monkeypatch.setenv("DRIFTDESK_USER", "ana")
    async with console() as ui:
        await ui.press("i")
        await ui.sees("You are on i-000001 and i-000002", "ana 2/3", "ana is on it")
        assert holders() == ["ana", "ana", None]
        await ui.press("u")
        await ui.sees("bo 1/3")
    assert holders() == [None, "bo", None]
    assert [incident.state for incident in workspace.incidents()[:2]] == ["open", "acknowledged"]


async def test_a_pile_up_is_cleared_and_handed_over_by_the_keys_on_the_cards(
    console, payments, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    workspace = payments.workspace
    for day in (8, 9):
        payments.send(day)
    payments.send(10, note=no_notes)
    payments.send(11, amount=in_dollars)
    for source in ("orders", "returns"):
        write_contract(workspace, CONTRACT.replace("orders", source), source)
    workspace.ingest("orders", orders(1, 20, currency={3: "CAD"}))
    workspace.ingest("returns", orders(1, 20, id={3: "x"}))
    async with console(workspace) as ui:
        await ui.sees("3 of 3 need you", "f fix: multiply amount by 100")
        await ui.press("f", "o")
        await ui.confirm("every later batch")
        await ui.sees("f if the data is right: approve 'CAD'")
        await ui.press("f")
        await ui.confirm()
        await ui.sees("Live in landing.payments", "repair Every new batch gets: multiply amount")
        await ui.press("A", "o")
        await ui.confirm()
        await ui.sees("i I'm on it", "N write a note")
        await ui.press("i", "N")
        await ui.answer("asked the shop")
        await ui.sees("1 of 3 need you", "note asked the shop")
        await ui.press("escape")
        await ui.sees("H hand over")
        await ui.press("H")
        await ui.sees("returns, i-000004", "w save")
        await ui.press("w")
        await ui.sees("Saved")
    [page] = (path.read_text() for path in tmp_path.glob("handover-*.md"))
    for said in ("asked the shop", "this was a one-off", "payments: repair 1", "edited here"):
        assert said in page
    assert_sound(workspace)


async def test_after_a_snooze_the_cursor_goes_to_what_still_needs_someone(console, payments):
    payments.send(8, note=no_notes)
    async with console(payments.workspace) as ui:
        await ui.sees("◆ overdue No batch has arrived", "1 of 2")
        await ui.press("A", "l", "enter")
        await ui.sees("Live in landing.payments", "2 of 2")
        await ui.press("A", "o")
        await ui.confirm()
        await ui.sees("0 of 1 need you, 1 snoozed")


async def test_undo_takes_back_the_last_answer_and_says_which(console, workspace, deliver):
    deliver(orders(1, 20, currency={3: "CAD"}))
    async with console() as ui:
        await ui.press("i", "A", "l", "enter", "N")
        await ui.answer("asked the shop")
        await ui.sees("is on it, snoozed for", "asked the shop")
        await ui.press("u")
        await ui.sees("(note on i-000001)", "snoozed for")
        assert "asked the shop" not in ui.text
        await ui.press("u")
        await ui.sees("(snooze i-000001", "is on it")
        assert "snoozed for" not in ui.text


@pytest.mark.usefixtures("monitored")
async def test_an_undo_previews_the_incident_that_it_opens_again(console, workspace):
    workspace.dismiss("i-1", why="they can stay")
    async with console() as ui:
        await ui.press("u")
        await ui.confirm("opens i-000001")


async def test_a_broken_contract_hides_no_incident(console, workspace, deliver):
    deliver(orders(1, 20, currency={3: "CAD"}))
    workspace.snooze("i-1", "2h")
    workspace.note("i-1", r"see <a_b@c> [1] \ *_x_*")
    write_contract(workspace, "fields: [broken")
    async with console() as ui:
        await ui.sees("1 of 1 need you", "E open the contract", "'CAD'", "bad data Not live")
        await ui.press("H")
        await ui.sees("1 of 1 source needs a person", r"see <a_b@c> [1] \ *_x_*")


async def test_a_key_typed_ahead_is_not_for_the_incident_just_fixed(console, workspace, deliver):
    deliver(orders(1, 20, currency={3: "CAD"}))
    async with console() as ui:
        await ui.press("f")
        await ui.sees("y confirm")
        ui.strike("y")
        while ui.app.acting:
            await asyncio.sleep(0)
        ui.strike("f")
        await ui.sees("Nothing here needs a fix.")


async def test_a_note_that_could_not_be_written_is_offered_again(
    console, workspace, deliver, monkeypatch
):
    monkeypatch.setattr("driftdesk.tui.backend._WRITE_WAIT", 0.1)
    deliver(orders(1, 20, currency={3: "CAD"}))
    hold = "import duckdb, sys; db = duckdb.connect(sys.argv[1]); print(flush=True); input()"
    command = [sys.executable, "-c", hold, workspace.path / "warehouse.duckdb"]
    async with console() as ui:
        await ui.press("N")
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as client:
            client.stdout.readline()
            await ui.answer("asked the shop")
            await ui.sees("has the warehouse open")
            client.communicate(b"\n")
        await ui.press("N", "enter")
        await ui.sees("note asked the shop")


FAULTS = {
    "dollars": ("amount", in_dollars),
    "words": ("amount", lambda row: "n/a"),
    "thousands": ("amount", lambda row: f"{row['amount'] * 1.0:,.2f}"),
    "no amount": ("amount", lambda row: ""),
    "zero": ("amount", lambda row: 0),
    "no note": ("note", lambda row: ""),
    "capitals": ("method", lambda row: row["method"].upper()),
}


@pytest.mark.parametrize("every", [2, 40])
@pytest.mark.parametrize("fault", FAULTS)
def test_bad_data_is_called_live_just_when_a_spoiled_row_is_in_the_table(payments, fault, every):
    field, spoil = FAULTS[fault]
    payments.send(8, **{field: lambda row: row[field] if row["id"] % every else spoil(row)})
    workspace = payments.workspace
    spoiled = f"SELECT count(*) FROM landing.payments WHERE id >= 80000 AND id % {every} = 0"
    said = [workspace.views.impact_of(incident).live for incident in workspace.incidents()]
    assert said or every == 40  # A few rows can go unnoticed.
    assert said == [column(workspace, spoiled) != [0]] * len(said)
