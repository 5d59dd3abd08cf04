import shutil

import pytest

from driftdesk import ContractError
from driftdesk.engine.api import InternalWorkspace as Workspace
from driftdesk.engine.views import lookup
from support import CONTRACT, assert_sound, column, orders, query, write_contract, write_csv


def test_a_hand_edit_is_recorded_and_evolves_the_table(workspace, deliver):
    deliver(orders(1, 5))
    widened = CONTRACT.replace("amount: {type: integer", "amount: {type: decimal, scale: 2")
    widened = widened.replace("id: {type: integer", "id: {type: decimal, scale: 0")
    write_contract(workspace, widened.replace("  note: {type: string}", "  gift: {type: boolean}"))
    report = deliver([row | {"gift": "true"} for row in orders(5, 5, amount={6: "700.50"})])
    assert (report.rows.landed, report.rows.quarantined) == (4, 1)
    shown = "SELECT amount::VARCHAR, note, gift FROM landing.orders WHERE id IN (1, 6) ORDER BY id"
    assert query(workspace, shown) == [("537.00", "n1", None), ("700.50", None, True)]
    assert len(workspace.view(lookup.contract_versions, "orders")) == 2
    assert_sound(workspace)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("unit: cents", "unit: dollars"),
        ("note: {type: string", "note: {type: integer"),
        ("amount: {type: integer", "amount: {type: decimal, precision: 2, scale: 0"),
    ],
)
def test_any_other_change_to_a_landed_column_is_refused(workspace, deliver, tmp_path, old, new):
    deliver(orders(1, 5))
    write_contract(workspace, CONTRACT.replace(old, new))
    for attempt in (workspace.check, workspace.ingest):
        with pytest.raises(ContractError, match="new field"):
            attempt("orders", write_csv(tmp_path / "next.csv", orders(6, 5)))
    assert column(workspace, "SELECT count(*) FROM landing.orders") == [5]


def test_the_way_forward_that_the_refusal_names_works(workspace, deliver):
    deliver(orders(1, 5))
    write_contract(
        workspace,
        CONTRACT.replace("note: {type: string}", "note_v2: {type: integer, aliases: [note]}"),
    )
    workspace.accept(deliver(orders(6, 1, note={6: "42"})).batch)
    assert query(
        workspace, "SELECT note, note_v2 FROM landing.orders WHERE id > 4 ORDER BY id"
    ) == [("n5", None), (None, 42)]


def test_a_column_with_nothing_landed_can_change_freely(workspace, deliver):
    deliver(orders(1, 2, note={1: "", 2: ""}))
    write_contract(workspace, CONTRACT.replace("note: {type: string", "note: {type: date"))
    workspace.accept(deliver(orders(3, 1, note={3: "2025-03-04"})).batch)
    assert column(workspace, "SELECT count(note) FROM landing.orders") == [1]
    assert_sound(workspace)


def test_names_and_values_stay_text(tmp_path):
    workspace = Workspace.create(tmp_path / "it's a [work*space]")
    names = ['a"; DROP TABLE x; --', "it's", "select", "_row", "commit", "$1 ? {x}", "naïve 名"]
    rows = [dict.fromkeys(names, f"'); --{n % 2}") for n in range(40)]
    workspace.infer("order-2", write_csv(tmp_path / "a.csv", rows))
    odd = 'x\' OR "1"\n# [y]: \x1b\\'
    report = workspace.ingest(
        "order-2", write_csv(tmp_path / "b.csv", [*rows, rows[0] | {names[0]: odd}])
    )
    assert report.rows.quarantined == 1
    workspace.approve("order-2", names[0], [odd])
    assert workspace.replay("order-2")[0].rows.landed == 41
    assert_sound(workspace)
    with pytest.raises(ContractError, match="cannot name a source"):
        workspace.infer("../escape", tmp_path / "a.csv")


def test_a_workspace_works_after_it_is_moved(workspace, deliver, tmp_path):
    deliver(orders(1, 10, currency={3: "CAD"}))
    moved = Workspace(shutil.move(workspace.path, tmp_path / "elsewhere"))
    moved.approve("orders", "currency", ["CAD"])
    assert moved.replay("orders")[0].rows.landed == 10


def test_a_removed_fields_values_are_not_lost_to_a_replay(workspace, deliver):
    deliver(orders(1, 5))
    write_contract(workspace, CONTRACT.replace("  note: {type: string}\n", ""))
    workspace.replay("orders", whole=True)
    workspace.repair("1", "amount", scale=10)
    assert column(workspace, "SELECT count(note) FROM landing.orders") == [5]
