import duckdb
import pyarrow.parquet as pq

from driftdesk.engine.model.actions import EditContract, RepairRows, Retract
from driftdesk.engine.model.fixes import Alias, Fix, Repair
from driftdesk.engine.views import lookup
from support import orders, run


def test_a_rebuild_matches_the_table_at_every_point(workspace, deliver, tmp_path):
    snapshots = {}

    def remember():
        snapshots[workspace.log()[0].commit] = workspace.sql(
            "FROM landing.orders ORDER BY _batch, _row"
        ).to_pylist()

    first = deliver(orders(1, 10, currency={3: "CAD"}))
    remember()
    workspace.approve("orders", "currency", ["CAD"])
    workspace.replay("orders")
    remember()
    deliver([{"sum" if k == "amount" else k: v for k, v in row.items()} for row in orders(11, 10)])
    workspace.perform(
        EditContract(source="orders", edits=[Alias(field="amount", name="sum")], replay=True)
    )
    remember()
    held = deliver([row | {"amount": row["amount"] / 100} for row in orders(21, 10)])
    to_cents = Fix(repairs=[Repair(op="scale", field="amount", argument="100")])
    workspace.perform(RepairRows(source="orders", repairs={held.batch: to_cents.repairs}))
    remember()
    workspace.perform(Retract(batch=first.batch), "from staging")
    remember()

    assert [len(rows) for rows in snapshots.values()] == [9, 10, 20, 30, 20]
    for commit, rows in snapshots.items():
        workspace.rebuild("orders", tmp_path / "then.parquet", as_of=commit)
        assert pq.read_table(tmp_path / "then.parquet").to_pylist() == rows
    by_time = ("--as-of", workspace.log()[0].at.isoformat(), "-o", tmp_path / "again.parquet")
    assert run("rebuild", "orders", *by_time, workspace=workspace).returncode == 0
    assert (tmp_path / "again.parquet").read_bytes() == (tmp_path / "then.parquet").read_bytes()


def test_verify_finds_tampering(workspace, deliver):
    for first in (1, 11, 21):
        deliver(orders(first, 10))
    with duckdb.connect(workspace.path / "warehouse.duckdb") as client:
        client.execute("UPDATE landing.orders SET amount = 1 WHERE id = 2")
        client.execute("DELETE FROM landing.orders WHERE id = 12")
    archived = workspace._store.archive.path(workspace.view(lookup.batch, "3").hash)
    archived.chmod(0o600)
    archived.write_text("id\n")
    done = run("verify", workspace=workspace)
    assert done.returncode == 1
    assert "b-000001: landing differs from a rebuild in 1 row, first at row 3" in done.stdout
    assert "b-000002: 10 rows count as landed, and its table has 9" in done.stdout
    assert "no longer matches its hash" in done.stdout
