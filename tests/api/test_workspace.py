from datetime import UTC, datetime
from decimal import Decimal

import pytest

from driftdesk import DriftdeskError, InputError, Workspace
from driftdesk.cli import cli
from support import assert_sound, column, orders, query, write_contract

LANDED = "SELECT id, amount, currency FROM landing.orders ORDER BY id"


def test_every_command_on_a_workspace_has_its_method():
    others = {"tui", "demo", "lab", "contract", "init"}  # `init` is `Workspace.create`.
    assert [name for name in cli.commands.keys() - others if not hasattr(Workspace, name)] == []


def test_a_shift_from_python(workspace):
    held = workspace.ingest("orders", orders(1, 4, currency={1: "CAD", 2: "usd"}))
    [status] = workspace.status()
    assert (held.status, status.health) == ("held", "held")
    assert [record.row for record in workspace.quarantine("orders", value="usd")] == [2]

    incident = status.incidents[0].incident
    workspace.ack(incident)
    workspace.snooze(incident, "1h")
    workspace.note(incident, "asked checkout")
    assert workspace.incident(incident).state == "acknowledged"

    edits = {"map": ("currency", "usd", "USD"), "approve": [("currency", "CAD")], "replay": True}
    assert workspace.edit("orders", **edits, dry_run=True).commit is None
    assert column(workspace, LANDED) == []
    assert workspace.edit("orders", **edits).gained("landed") == 4

    before = query(workspace, LANDED)
    repaired = workspace.repair(held.batch, "amount", scale=100, where="id = 1")
    assert query(workspace, LANDED)[:2] == [(1, before[0][1] * 100, "CAD"), before[1]]
    workspace.undo(repaired.commit)
    assert query(workspace, LANDED) == before

    late = workspace.ingest("orders", orders(5, 8, amount={5: "x"}, currency={6: "MXN"}))
    assert workspace.fix(late.batch).gained("landed") == 1
    assert workspace.discard("orders", field="amount", why="junk").gained("discarded") == 1
    assert workspace.retract(late.batch, why="a test").gained("retracted") == 7
    assert workspace.log(limit=1)[0].why == "a test"
    assert_sound(workspace)


def test_an_edit_of_the_wrong_shape_is_explained(workspace):
    with pytest.raises(DriftdeskError, match=r"map as \(field, value, to\)"):
        workspace.edit("orders", map={"currency": {"usd": "USD"}})


def test_dicts_keep_decimals_times_and_absent_keys(workspace):
    fields = "{price: {type: decimal, scale: 2}, at: {type: timestamp}, n: {type: integer}}"
    write_contract(workspace, f"source: orders\nfields: {fields}")
    at, price = datetime(2025, 3, 4, 5, tzinfo=UTC), Decimal("12345678901234567890.12")
    workspace.ingest("orders", [{"price": price, "at": at}, {"price": None, "n": 1}])
    found = workspace.sql('SELECT price, "at", n FROM landing.orders ORDER BY _row').to_pylist()
    assert found == [{"price": price, "at": at, "n": None}, {"price": None, "at": None, "n": 1}]


def test_a_lazy_polars_frame_lands(workspace):
    import polars

    frame = polars.LazyFrame(orders(1, 6)).filter(polars.col("id") > 2)
    assert workspace.ingest("orders", frame).rows.landed == 4


def test_one_bad_cell_in_a_pandas_column_is_one_quarantined_row(workspace):
    import pandas

    rows = orders(1, 6, amount={3: "n/a"}, note={4: None})
    report = workspace.ingest("orders", pandas.DataFrame(rows))
    assert (report.rows.landed, report.rows.quarantined) == (5, 1)
    assert report.violations[0].values == {"n/a": 1}


def test_other_objects_are_refused_by_name(workspace):
    with pytest.raises(InputError, match="Cannot read a set"):
        workspace.ingest("orders", {1, 2})
