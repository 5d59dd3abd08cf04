"""Incidents, rows, comparisons and traces: finding out what happened."""

import pytest

from support import CONTRACT, orders, write_contract

SECRET = "customer@example.com"


def in_dollars(row):
    return f"{row['amount'] / 100:.2f}"


def from_one_shop(count=200):
    """Every order with a new currency has the same note, as have a few others."""
    strange = dict.fromkeys(range(5, count, 17), "CAD")
    notes = dict.fromkeys([*strange, 1, 2], "toronto")
    return orders(1, count, currency=strange, note=notes)


async def test_the_next_shift_is_greeted_and_reads_the_timeline(
    console, workspace, deliver, monkeypatch, tmp_path
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DRIFTDESK_USER", "day")
    async with console() as ui:
        assert "last looked" not in ui.text
    monkeypatch.setenv("DRIFTDESK_USER", "night")
    deliver(orders(1, 20, currency={3: "CAD"}))
    workspace.note("1", "checkout says it is real")
    workspace.fix("i-000001", why="a new market")
    monkeypatch.setenv("DRIFTDESK_USER", "day")
    async with console() as ui:
        await ui.sees("Since you last looked", "1 incident opened, 1 incident resolved, 1 note")
        await ui.press("7")
        await ui.sees("* i-000001 orders ● resolved", "began b-000001", "read by finance")
        await ui.sees('note night: "checkout says it is real"', "resolved night: approve 'CAD'")
        await ui.press("w")
        await ui.sees("Saved")
        await ui.press("3")
        await ui.sees("● fixed currency has a new value, 'CAD'", "night")
    assert "a new market" in (tmp_path / "orders-i-000001.md").read_text()


async def test_rows_say_what_the_bad_ones_share(console, deliver):
    deliver(from_one_shop())
    async with console() as ui:
        shared = "all 12 have note = toronto, against 1.1% of the rest"
        await ui.sees(shared)
        await ui.press("enter")
        await ui.sees(shared, "row currency id amount note", "6 CAD 5")
        await ui.press("right")
        await ui.sees("row id amount note", "from field 2 of 4")


async def test_landed_rows_narrow_with_every_key(console, deliver):
    deliver(from_one_shop())
    async with console() as ui:
        await ui.press("4", "j")
        await ui.sees("1-50 of 188")
        await ui.press("/", "t", "o", "r")
        await ui.sees("1-2 of 2")
        await ui.press("escape", "=")
        await ui.answer("id <= 40 AND amont > 0")
        await ui.sees("Not applied: there is no field 'amont'", "1-50 of 188")
        await ui.press("escape", "=")
        await ui.answer("id <= 40")
        await ui.sees("1-37 of 37", "all 37 are in the rows from 2 to 41")


async def test_an_action_reaches_only_the_rows_of_the_expression(console, workspace, deliver):
    deliver(from_one_shop())
    async with console() as ui:
        await ui.press("4", "=")
        await ui.answer("id < 30")
        await ui.press("d")
        await ui.answer("tests")
        await ui.confirm("and id < 30", "2 rows would be discarded")
    assert len(workspace.quarantine("orders")) == 10


async def test_no_filter_or_screen_gives_a_sensitive_value_away(console, workspace, deliver):
    spec = f"note: {{type: string, sensitive: true, map: {{old: {SECRET}}}}}"
    write_contract(workspace, CONTRACT.replace("note: {type: string}", spec))
    for first in (1, 21):
        secrets = dict.fromkeys(range(first, first + 15), SECRET)
        deliver(orders(first, 20, note=secrets, currency={first: "CAD", first + 1: "CAD"}))
    async with console(size=(150, 50)) as ui:
        for key in ("w", "C", "5", "c", "7", "c", "4", "j", "c", "f", "escape"):
            await ui.press("c" if key == "w" else key)
            assert SECRET not in ui.text + ui.app.clipboard
        await ui.press("4", "G", "/")
        await ui.answer("customer@")
        await ui.sees("No such rows")
        await ui.press("escape", "=")
        await ui.answer("note LIKE 'c%'")
        await ui.sees("note is sensitive")


async def test_a_comparison_leads_to_a_values_trace(console, payments):
    for day in (8, 9):
        payments.send(day, method=lambda row: row["method"].replace("wallet", "e-purse"))
    async with console(payments.workspace, incident="i-1") as ui:
        await ui.press("C")
        await ui.sees("b-000008 b-000009 change")
        top = " ".join(ui.text.splitlines()[3:5])
        assert ("'wallet'" in top, "'e-purse'" in top, "gone" in top) == (True, True, True)
        await ui.press("/")
        await ui.answer("purse")
        await ui.press("enter")
        await ui.sees("first in b-000009", "last in b-000010")


async def test_a_preview_shows_values_and_notes(console, payments, monkeypatch):
    payments.send(8, amount=in_dollars)
    monkeypatch.setenv("DRIFTDESK_USER", "ana")
    payments.workspace.note("1", "do not repair")
    monkeypatch.setenv("DRIFTDESK_USER", "bo")
    async with console(payments.workspace) as ui:
        await ui.press("2")
        (amount,) = (line for line in ui.text.splitlines() if "amount !" in line)
        assert "median" in amount
        await ui.press("1", "f")
        await ui.sees("ana on i-000001", "do not repair")
        (first, *_) = payments.workspace.fix("9", dry_run=True).landed_diff.examples
        cents = float(first.after["amount"])
        await ui.sees(f"{cents / 100:.2f} → {cents:.0f} ")


async def test_panels_zoom_and_reports_jump_by_section(console, payments):
    payments.send(8, amount=in_dollars)
    async with console(payments.workspace) as ui:
        await ui.press("3", "]")
        assert ui.text.splitlines()[2].startswith("│ Findings")
        await ui.press("2", "tab", "z")
        assert "b-000001" in ui.text
        assert "null rate" not in ui.text
        await ui.press("escape")
        await ui.sees("null rate", "Batches")


@pytest.mark.parametrize("idle", [False, True])
async def test_worse_news_moves_the_cursor_only_when_nobody_reads(
    console, workspace, deliver, monkeypatch, idle
):
    monkeypatch.setattr("driftdesk.tui.screens.home._IDLE_SECONDS", 0 if idle else 3600)
    write_contract(workspace, CONTRACT.replace("orders", "returns"), "returns")
    deliver(orders(1, 20, currency={3: "CAD"}))
    async with console() as ui:
        await ui.sees("▶ ▲ warn orders new value in currency")
        workspace.ingest("returns", orders(1, 5, amount=dict.fromkeys(range(1, 6), -1)))
        if not idle:
            await ui.sees("returns is now held", "▶ ▲ warn orders")
            await ui.press("f")
            await ui.confirm()
        await ui.sees("▶ ■ held returns")


async def test_an_incidents_fix_can_leave_out_those_of_others(console, payments):
    payments.send(8, amount=lambda row: row["amount"] / 100)
    moved = (payments.folder / "8.csv").read_text().replace("method", "pay_method", 1)
    (payments.folder / "8.csv").write_text(moved)
    payments.workspace.ingest("payments", payments.folder / "8.csv", replaces="b-000009")
    rename = next(i for i in payments.workspace.incidents() if "pay_method" in i.finding.fields)
    async with console(payments.workspace, incident=rename.incident) as ui:
        await ui.press("4")
        await ui.sees("row pay_method id")
        await ui.press("1", "f")
        await ui.sees("multiply amount by 100", "200 rows would land", "i leaves those out")
        await ui.press("i")
        await ui.confirm("read method from pay_method", "would be held")
    # The last batch came three days ago, and its correction is no arrival.
    assert {i.finding.kind for i in payments.workspace.incidents()} == {"unit_change", "overdue"}


async def test_the_evidence_is_the_first_batch_with_the_values_that_the_incident_names(
    console, payments
):
    payments.send(8, method=lambda row: row["method"].replace("wallet", "app"))
    payments.send(
        9, method=lambda row: {"wallet": "app", "transfer": "wire"}.get(row["method"], "card")
    )
    lost = next(i for i in payments.workspace.incidents() if i.finding.kind == "vanished_value")
    assert lost.batches == ["b-000009", "b-000010"]
    async with console(payments.workspace, incident=lost.incident) as ui:
        await ui.press("C")
        await ui.sees("→ b-000010", "▶ method")
        await ui.press("7", "enter", "z")
        await ui.sees("As it was found in b-000010")


async def test_a_metric_has_a_sparkline_that_leads_to_its_alarm(console, workspace, deliver):
    metric = "metrics:\n  takings: {value: sum(amount), max: 9000, by: currency}\n"
    write_contract(workspace, CONTRACT + metric)
    deliver(orders(1, 10))
    deliver(orders(11, 10, amount={11: 20_000}))
    deliver(orders(21, 10))
    async with console() as ui:
        await ui.press("2")
        await ui.sees("takings ▂▂▆▆▃▃", "takings, currency = USD ▂▂▆▆▂▂", "max 9,000 by")
        await ui.press("tab", "tab", "enter")
        await ui.sees("b-000002", "where currency = USD")
