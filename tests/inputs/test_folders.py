"""What a delivery's folders say: which delivery it is, and the values of its partition."""

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

from driftdesk import InputError, Workspace
from driftdesk.engine.inputs import names
from support import (
    CONTRACT,
    assert_sound,
    column,
    orders,
    query,
    write_contract,
    write_csv,
    write_jsonl,
)

KEYLESS = CONTRACT.replace("key: [id]\n", "")


@pytest.fixture
def put(tmp_path):
    def put(name, rows):
        path = tmp_path / "drop" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".parquet":
            pq.write_table(pa.Table.from_pylist(rows), path)
            return path
        return (write_csv if path.suffix == ".csv" else write_jsonl)(path, rows)

    return put


def landed(workspace):
    return column(workspace, "SELECT count(*) FROM landing.orders")[0]


def watch(workspace, pattern):
    settings = f'[inboxes]\norders = "../drop/{pattern}"\n[watch]\nsettle = "0s"\n'
    (workspace.path / "driftdesk.toml").write_text(settings)
    return [report.file for report in Workspace(workspace.path).watch(once=True)]


@pytest.mark.parametrize(
    ("path", "name", "time"),
    [
        ("srv/v2/fixed/a.csv", "a.csv", None),
        ("in/2025-03-01/orders/a.csv", "2025-03-01/a.csv", "2025-03-01 00:00"),
        ("in/2025/03/01/06/a.csv", "2025/03/01/06/a.csv", "2025-03-01 06:00"),
        ("t/year=2025/month=3/day=1", "year=2025/month=3/day=1", "2025-03-01 00:00"),
        ("t/dt=2025-03-01/origin=EWR", "dt=2025-03-01/origin=EWR", "2025-03-01 00:00"),
        ("03-01-2025/2025-W09/a.csv", "03-01-2025/2025-W09/a.csv", None),
    ],
)
def test_the_folders_in_a_name(path, name, time):
    *folders, file = path.split("/")
    assert names.qualified(folders, file) == name
    assert ((found := names.time_in_path(name)) and f"{found:%Y-%m-%d %H:%M}") == time


def test_what_was_loaded_without_its_folder_is_still_the_same(workspace, put):
    write_contract(workspace, KEYLESS)
    file = put("2025-03-01/data.csv", orders(1, 10))
    workspace.ingest("orders", file)
    with duckdb.connect(workspace.path / "warehouse.duckdb") as db:  # As format 1 recorded it.
        db.execute("UPDATE ledger.batches SET name = 'data.csv', context = '{}'")
    assert workspace.ingest("orders", file).status == "skipped"


def test_a_folder_that_gains_a_part_is_corrected(workspace, put):
    write_contract(workspace, KEYLESS)
    folder = put("run/part-1.csv", orders(1, 10)).parent
    (folder / "_SUCCESS").touch()
    assert watch(workspace, "**") == ["drop/run"]
    put("run/part-0.csv", orders(11, 2))
    assert (watch(workspace, "**"), landed(workspace)) == (["drop/run"], 12)
    put("run/part-2.csv", orders(13, 2))
    assert (workspace.ingest("orders", folder).status, landed(workspace)) == ("landed", 14)
    for part in range(3):  # The next night's run.
        put(f"run/part-{part}.csv", orders(100 + part * 5, 5))
    assert (workspace.ingest("orders", folder).status, landed(workspace)) == ("landed", 29)
    assert_sound(workspace)


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_partition_values_land_and_are_read_again(workspace, put, tmp_path, suffix):
    for origin in ("A%2FB", "__HIVE_DEFAULT_PARTITION__"):
        put(f"dt=2025-03-01/origin={origin}/part.{suffix}", orders(1, 10))
    day = tmp_path / "drop" / "dt=2025-03-01"
    assert "dt: {type: date" in workspace.infer("drafted", day).read_text().replace("\n    ", " {")
    fields = "  dt: {type: date, required: true}\n  origin: {type: string}\nconsumers"
    write_contract(workspace, KEYLESS.replace("consumers", fields))
    workspace.repair(workspace.ingest("orders", day).batch, "amount", scale=2)
    assert query(
        workspace, "SELECT dt::TEXT, origin, count(*) FROM landing.orders GROUP BY ALL ORDER BY 2"
    ) == [
        ("2025-03-01", "A/B", 10),
        ("2025-03-01", None, 10),
    ]
    assert_sound(workspace)


def test_a_delta_table_is_read_through_its_log(workspace, tmp_path):
    write_contract(workspace, KEYLESS)
    table = tmp_path / "drop" / "sales"
    write_deltalake(table, pa.Table.from_pylist(orders(1, 20)), partition_by="currency")
    DeltaTable(table).delete("id > 15")
    assert [workspace.ingest("orders", table).status for _ in "ab"] == ["landed", "skipped"]
    DeltaTable(table).delete("id = 1")
    assert (watch(workspace, "*"), landed(workspace)) == (["drop/sales"], 14)
    for loose in (table.parent, table / "currency=EUR", next(table.rglob("part*.parquet"))):
        with pytest.raises(InputError, match="sales is a Delta table"):
            workspace.ingest("orders", loose)
    DeltaTable(table).delete("id = 2")
    for file in table.rglob("part*.parquet"):
        file.unlink()
    with pytest.raises(InputError, match="Cannot read the Delta table"):
        workspace.ingest("orders", table)
    assert_sound(workspace)
