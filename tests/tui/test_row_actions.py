"""Moving rows and batches from the console, and answering incidents."""

from datetime import UTC, datetime, timedelta

from driftdesk.engine.api import InternalWorkspace as Workspace
from driftdesk.engine.views import lookup
from support import CONTRACT, assert_sound, column, orders, query, write_contract, write_csv

SMALLEST = "SELECT min(amount) FROM landing.payments WHERE _batch = 'b-{:06d}'"


def in_dollars(row):
    return f"{row['amount'] / 100:.2f}"


async def test_two_keys_repair_a_held_unit_change(console, payments):
    assert payments.send(8, amount=in_dollars).status == "held"
    async with console(payments.workspace) as ui:
        await ui.sees("■ held payments", "100 times smaller", "owner billing", "wiki.example.com")
        await ui.press("f")
        await ui.confirm("multiply amount by 100", "200 rows would land", "read by ledger")
    assert column(payments.workspace, SMALLEST.format(9))[0] > 300
    assert_sound(payments.workspace)


async def test_a_repair_can_go_onward_and_be_stopped(console, payments):
    payments.send(8, amount=in_dollars)
    async with console(payments.workspace) as ui:
        await ui.press("R", "enter")
        await ui.sees("Scale by a factor (suggested)")
        await ui.press("enter", "enter", "enter", "o")
        await ui.confirm("multiply amount by 100", "b-000009 and every later batch")
        assert payments.send(9, amount=in_dollars).status == "landed"
        await ui.press("S", "enter")
        await ui.confirm("stop repair 1")
    assert column(payments.workspace, SMALLEST.format(10))[0] > 300
    assert payments.send(10, amount=in_dollars).status == "held"


async def test_a_sql_repair_of_some_rows(console, workspace, deliver):
    deliver(orders(1, 20, amount={3: -5, 4: -6}))
    async with console() as ui:
        await ui.press("4", "R", "enter", "s")
        await ui.answer("abs(amount)")
        await ui.answer("id = 3")
        await ui.confirm("1 row would land", "1 row would stay in quarantine")
    assert query(workspace, "SELECT id, amount FROM landing.orders WHERE id IN (3, 4)") == [(3, 5)]


async def test_accept_lands_a_held_batch_as_it_came(console, payments):
    payments.send(8, amount=in_dollars)
    async with console(payments.workspace) as ui:
        await ui.press("r")
        await ui.sees("1 batch would be held", "100 times smaller")
        await ui.press("escape", "A", "o")
        await ui.confirm("as a one-off", "200 rows would land")
    assert column(payments.workspace, SMALLEST.format(9))[0] < 100
    assert Workspace(payments.workspace.path).view(lookup.batch, "9").baseline_policy == "once"


async def test_a_held_batch_is_browsed_discarded_and_brought_back(console, payments):
    payments.send(8, amount=in_dollars)
    state = "SELECT status, held, discarded FROM ledger.batches WHERE batch = 'b-000009'"
    async with console(payments.workspace) as ui:
        await ui.press("4")
        await ui.sees("200 b-000009 ■ held", "1-50 of 200", "id 80000", "breaks no rule")
        await ui.press("d", "enter")
        await ui.sees("this cannot be empty")
        await ui.answer("sent by mistake")
        await ui.confirm("200 rows would be discarded")
        assert query(payments.workspace, state) == [("discarded", 0, 200)]
        await ui.press("u")
        await ui.confirm("undo commit", "1 batch would be held")
    assert query(payments.workspace, state) == [("held", 200, 0)]


async def test_replay_and_discard_reach_only_what_is_selected(console, workspace, deliver):
    strange = dict.fromkeys((1, 2, 3, 4), "CAD") | {5: "MXN", 6: "NOK", 7: "XXX"}
    deliver(orders(1, 40, currency=strange))
    write_contract(workspace, CONTRACT.replace("- USD", "- USD\n      - CAD"))
    left = "SELECT _row - 1 FROM quarantine.orders ORDER BY 1"
    async with console() as ui:
        await ui.press("4", "enter", " ", "j", " ", "r")
        await ui.confirm("replay 2 marked rows", "2 rows would land")
        assert column(workspace, left) == [2, 4, 5, 6, 7]
        await ui.press("r")
        await ui.confirm("replay the rows where currency is 'CAD'")
        await ui.press(" ", "j", " ", "d")
        await ui.answer("test orders")
        await ui.confirm("2 marked groups", "2 rows would be discarded")
    assert column(workspace, left) == [6]
    assert_sound(workspace)


async def test_retract_then_an_undo_that_is_refused(console, workspace, deliver):
    deliver(orders(1, 20, currency={3: "CAD"}))
    async with console() as ui:
        await ui.press("f", "y", "2", "tab", "X")
        await ui.answer("loaded from staging")
        await ui.confirm("20 rows would leave the table")
        assert column(workspace, "SELECT count(*) FROM landing.orders") == [0]
        await ui.press("6")
        await ui.sees("why loaded from staging")
        await ui.press("j", "u")
        await ui.sees("Cannot undo commit 3: commit 4")
        assert "y confirm" not in ui.text
        await ui.press("escape", "k", "u")
        await ui.confirm("20 rows would land")
    assert column(workspace, "SELECT count(*) FROM landing.orders") == [20]


async def test_a_stale_source_is_fixed_by_a_longer_freshness(console, workspace, deliver):
    timed = CONTRACT.replace("fields:", "event_time: at\nfields:\n  at: {type: timestamp}")
    write_contract(workspace, timed + "freshness: 6h\n")
    at = datetime.now(UTC) - timedelta(hours=8)
    deliver([row | {"at": at.isoformat()} for row in orders(1, 20)], at=at)
    async with console() as ui:
        await ui.sees(
            "◆ overdue orders its events are too old", "The newest at is older than the 6h"
        )
        await ui.press("f", "F")
        await ui.answer("1d")
        await ui.confirm("freshness")
        await ui.sees("● ok orders still learning", "unchecked small changes, for 6 more")


async def test_an_overdue_source_is_fixed_by_loading_its_file(console, workspace, deliver):
    write_contract(workspace, CONTRACT + "cadence: 1d\n")
    deliver(orders(1, 20), at=datetime.now(UTC) - timedelta(days=3))
    (workspace.path / "incoming" / "orders").mkdir(parents=True)
    write_csv(workspace.path / "incoming" / "orders" / "late.csv", orders(21, 20))
    async with console() as ui:
        await ui.sees("◆ overdue orders no batch when due nobody 3d ago", "i-000001", "every 24h")
        await ui.sees("bad data None from this, but landing.orders lacks the batch that is due")
        await ui.press("f", "L", "enter")
        await ui.confirm("load late.csv", "20 rows would land")
        await ui.sees("● ok orders")
    assert column(workspace, "SELECT count(*) FROM landing.orders") == [40]
