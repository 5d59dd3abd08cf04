"""A DuckDB file that the real dlt fills: by append, by merge and by replace."""

from random import Random

import duckdb
import pytest

from driftdesk.engine.api import InternalWorkspace as Workspace
from support import run


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setenv("RUNTIME__DLTHUB_TELEMETRY", "false")
    monkeypatch.setenv("DLT_DATA_DIR", str(tmp_path / "dlt"))
    import dlt

    destination = dlt.destinations.duckdb(str(tmp_path / "theirs.duckdb"))
    pipeline = dlt.pipeline("shop", destination=destination, dataset_name="shop")

    def load(day, scale=1, **more):
        random = Random(day)
        orders = [
            {"id": day * 1000 + n, "amount": round(random.lognormvariate(8, 0.5)) * scale}
            | {"currency": random.choice(["EUR", "USD"]), **more}
            for n in range(200)
        ]
        customers = [
            {"customer_id": n, "score": random.randrange(1000)}
            for n in random.sample(range(300), 150)
        ]
        rates = [{"code": f"k{n}", "rate": n * 1.5} for n in range(40 - day)]
        record = {"id": day * 1000 + 900, "amount": 5000, "currency": "CAD"}
        rejects = [{"payload": record, "reason": "unknown currency"}] * (day == 2)
        pipeline.run(
            [
                dlt.resource(orders, name="orders"),
                dlt.resource(
                    customers,
                    name="customers",
                    write_disposition="merge",
                    primary_key="customer_id",
                ),
                dlt.resource(rates, name="rates", write_disposition="replace"),
                dlt.resource(
                    rejects, name="orders_rejects", columns={"payload": {"data_type": "json"}}
                ),
            ]
        )

    return load


def test_one_command_starts_and_only_damage_is_reported(load, tmp_path):
    def theirs(statement):
        with duckdb.connect(tmp_path / "theirs.duckdb") as db:
            return db.execute(statement).fetchall()

    def found():
        return sorted((each.source, each.finding.kind) for each in workspace.incidents())

    for day in (1, 2, 3):
        load(day)
    drafted = run("infer", "--from", tmp_path / "theirs.duckdb", "-w", tmp_path / "desk")
    assert "key id, batches by _dlt_load_id, rejects in shop.orders_rejects" in drafted.stdout
    workspace = Workspace(tmp_path / "desk")
    assert list(workspace.settings.monitors) == ["customers", "orders", "rates"]
    assert "_dlt" not in (workspace.path / "contracts" / "orders.yaml").read_text()
    assert len(list(workspace.watch(once=True))) == 3 + 3 + 1

    load(4, channel="web")  # dlt adds the column to the rows that are there, too.
    assert [each.source for each in workspace.watch(once=True)] == ["customers", "orders", "rates"]
    assert found() == [("orders", "new_value")]
    for status in workspace.status():
        assert theirs(f"SELECT count(*) FROM shop.{status.source}") == [(status.rows.landed,)]

    load(5, scale=100, channel="web")
    theirs(
        "DELETE FROM shop.customers WHERE _dlt_id = (SELECT _dlt_id FROM shop.customers"
        " ORDER BY _dlt_load_id LIMIT 1)"
    )
    assert run("monitor", workspace=workspace).returncode == 1
    assert found() == [
        ("customers", "vanished_rows"),
        ("orders", "new_value"),
        ("orders", "unit_change"),
    ]
    workspace.monitor("orders", write=True)
    for incident in workspace.incidents("orders"):
        workspace.fix(incident.incident)
    assert found() == [("customers", "vanished_rows")]
    assert theirs("SELECT count(DISTINCT _dlt_id), max(amount) < 50000 FROM shop.orders") == [
        (1001, True)
    ]
    assert theirs("FROM shop.orders_rejects") == []
