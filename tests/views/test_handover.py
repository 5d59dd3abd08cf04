"""The hand-over page, and what it says of whether bad data is live."""

import re
from datetime import UTC, datetime, timedelta

import duckdb
import pytest
from monitored import TABLES

from driftdesk import DriftdeskError
from support import CONTRACT, orders, run_here, write_contract


def sections(page):
    """Split a page into the text under each heading, by the heading's first word."""
    return {part.split()[0]: part for part in re.split(r"^## ", page, flags=re.MULTILINE)[1:]}


def test_a_shift_is_handed_over_on_one_page(workspace, deliver, monkeypatch):
    monkeypatch.setenv("DRIFTDESK_USER", "ana")
    write_contract(workspace, CONTRACT + "cadence: 1d\n")
    write_contract(workspace, CONTRACT.replace("orders", "returns"), "returns")
    deliver(orders(1, 20, currency={3: "CAD"}))
    workspace.fix("i-1", why="a new market")
    workspace.repair("1", "amount", scale=10, onward=True)
    workspace.ingest("returns", orders(1, 5, amount=dict.fromkeys(range(1, 4), "x")))
    workspace.ack("i-2")
    workspace.snooze("i-2", "2h")
    workspace.note("i-2", "checkout will resend")

    page = sections(workspace.handover())
    for said in ("returns, i-000002", "Who has it: ana", "1 batch is held (5 rows)", "will resend"):
        assert said in page["Open"]
    assert "i-000001" not in page["Open"]
    fix, repair = page["Changed"].strip().splitlines()[-2:]
    assert re.search(r"by ana: approve 'CAD'.*resolved i-000001.*Why: a new market", fix)
    assert "20 rows changed" in repair
    for said in ("repairs orders --stop 1", "i-000002 is snoozed", "edited here (approve 'CAD'"):
        assert said in page["Still"]
    assert page["Due"].index("snooze of i-000002") < page["Due"].index("orders is overdue")

    later = sections(workspace.handover(datetime.now(UTC) + timedelta(seconds=1)))
    assert later["Changed"].endswith("Nothing.\n\n")
    assert later["Still"] == page["Still"]


def test_what_was_undone_stopped_or_deployed_is_not_in_force(workspace, deliver):
    deliver(orders(1, 20, currency={3: "CAD"}))
    workspace.edit("orders", approve=("currency", "NOK"))
    write_contract(workspace, CONTRACT.replace("- USD", "- USD\n      - NOK"))
    workspace.undo(workspace.fix("i-1").commit)
    workspace.repair("1", "amount", scale=10, onward=True)
    workspace.stop_repair("orders", 1)
    page = sections(workspace.handover("1h"))
    assert page["Still"].endswith("Nothing.\n\n")
    assert "since undone" in page["Changed"]


def test_the_page_has_no_sensitive_value(workspace, deliver):
    write_contract(workspace, CONTRACT.replace("{type: string}", "{type: string, sensitive: true}"))
    deliver(orders(1, 20))
    workspace.repair("1", "note", set="secret", onward=True)
    workspace.edit("orders", map=("note", "secret", "other secret"))
    page = workspace.handover()
    assert "repair 1" in page and "edited here" in page and "secret" not in page


def test_a_source_that_is_overdue_or_broken_is_open_without_an_incident(workspace, deliver):
    write_contract(workspace, CONTRACT + "cadence: 1h\n")
    write_contract(workspace, "source: returns\nfeilds: {}\n", "returns")
    deliver(orders(1, 20), at=datetime.now(UTC) - timedelta(days=2))
    unresolved = sections(workspace.handover())["Open"]
    assert "overdue since" in unresolved and "feilds" in unresolved


def test_the_command_prints_the_page_and_explains_a_bad_time(workspace):
    assert run_here("handover", "--since", "8h", workspace=workspace).stdout.startswith("# Hand")
    for since in ("yesterday", "8 hours", "999999w"):
        with pytest.raises(DriftdeskError, match=r"Write it like|Give a date"):
            workspace.handover(since)


@pytest.mark.parametrize("table", ["orders", "rejects"])
def test_a_monitored_row_is_live_only_in_the_table_that_people_read(workspace, tmp_path, table):
    bad = "21, -5, 'EUR', 'n', 'a'" + (", 'negative'" if table == "rejects" else "")
    with duckdb.connect(tmp_path / "shop.duckdb") as db:
        db.execute(
            f"""{TABLES}; INSERT INTO orders SELECT range, 5, 'EUR', 'n', 'a' FROM range(20);
            INSERT INTO {table} VALUES ({bad})"""
        )
    workspace.monitor(
        "orders", tmp_path / "shop.duckdb", table="orders", quarantine_table="rejects"
    )
    [incident] = workspace.incidents()
    impact = workspace.views.impact_of(incident)
    assert impact.live == (table == "orders")
    assert "your table orders" in impact.description
