import csv
import json

import duckdb
import pyarrow.parquet
import pytest

from driftdesk import DriftdeskError
from driftdesk.engine.model.actions import Discard, RepairRows, Retract, Selection, Undo
from driftdesk.engine.model.fixes import Fix, Repair
from driftdesk.engine.ops.export import Extract
from support import CONTRACT, orders, run, write_contract, write_csv


def by_row(table):
    return {(row["_batch"], row["_row"]): row for row in table.to_pylist()}


@pytest.mark.parametrize("quarantined", [False, True])
def test_applying_the_changes_gives_the_table(workspace, deliver, quarantined):
    copy, since = {}, 0

    def catch_up():
        nonlocal since
        changes = workspace.export("orders", quarantined=quarantined, since=since)
        since = int(changes.schema.metadata[b"commit"])
        for key, row in by_row(changes).items():
            assert row.pop("_as_of") == since
            if row.pop("_change") == "delete":
                del copy[key]
            else:
                copy[key] = row
        assert copy == by_row(workspace.export("orders", quarantined=quarantined))
        return len(changes)

    deliver(orders(1, 10, currency={2: "CAD", 3: "GBP"}))
    assert catch_up() == (2 if quarantined else 8)
    workspace.approve("orders", "currency", ["CAD"])
    workspace.replay("orders")
    assert catch_up() == (2 if quarantined else 1)  # The row left behind has a new reason.
    discarded = workspace.perform(Discard(source="orders", selection=Selection(value="GBP")), "no")
    catch_up()
    workspace.perform(Undo(commit=discarded.commit))
    catch_up()
    workspace.perform(
        Retract(batch=deliver(orders(11, 10, currency={12: "GBP"})).batch), "came and went"
    )
    assert catch_up() == 0
    fix = Fix(repairs=[Repair(op="scale", field="amount", argument="10")])
    workspace.perform(RepairRows(source="orders", repairs={"1": fix.repairs}))
    workspace.accept("1", once=True)
    catch_up()
    retracted = workspace.perform(Retract(batch="1"), "wrong")
    assert (catch_up(), copy) == (1 if quarantined else 9, {})
    workspace.perform(Undo(commit=retracted.commit))
    assert catch_up() == (1 if quarantined else 9)


def test_a_superseded_row_is_a_delete(workspace, deliver):
    write_contract(workspace, CONTRACT + "on_repeat: latest\n")
    deliver(orders(1, 10))
    since = workspace.log()[0].commit
    deliver(orders(1, 1, note={1: "corrected"}))
    changes = workspace.export("orders", since=since).to_pylist()
    assert [(row["_batch"], row["_change"], row["note"]) for row in changes] == [
        ("b-000001", "delete", None),
        ("b-000002", "upsert", "corrected"),
    ]


def test_a_folder_keeps_its_place(workspace, deliver, tmp_path):
    def export():
        done = workspace.export_to("orders", tmp_path / "out", incremental=True)
        return done.rows, done.deletes, bool(done.file)

    deliver(orders(1, 10))
    assert [export(), export()] == [(10, 0, True), (0, 0, False)]
    deliver(orders(11, 5))
    workspace.perform(Retract(batch="1"), "wrong")
    assert export() == (5, 10, True)
    current = duckdb.sql(
        f"""SELECT id FROM '{tmp_path}/out/orders.[0-9]*.parquet'
        QUALIFY _as_of = max(_as_of) OVER (PARTITION BY _batch, _row) AND _change = 'upsert'"""
    )
    assert sorted(current.to_arrow_table()["id"].to_pylist()) == [11, 12, 13, 14, 15]
    for taken in (tmp_path / "out").glob("*.parquet"):
        taken.unlink()
    assert export() == (0, 0, False)


def test_each_format_keeps_the_values(workspace, tmp_path):
    fields = "{price: {type: decimal, precision: 30, scale: 3}, note: {type: string}}"
    write_contract(workspace, f"source: orders\nhalt_above: 90%\nfields: {fields}\n")
    price, note = "12345678901234567890123.456", '=1+1,"é"'
    rows = [{"price": price, "note": note}, {"price": "free", "note": "x"}]
    workspace.ingest("orders", write_csv(tmp_path / "in.csv", rows))
    readers = {
        "parquet": lambda path: pyarrow.parquet.read_table(path).to_pylist(),
        "csv": lambda path: list(csv.DictReader(path.read_text().splitlines())),
        "jsonl": lambda path: [json.loads(path.read_text(), parse_float=str)],
    }
    for suffix, read in readers.items():
        file = tmp_path / f"it's.{suffix}"
        workspace.export_to("orders", file, verbatim=True)
        assert [(str(row["price"]), row["note"]) for row in read(file)] == [(price, note)]
        workspace.export_to("orders", file, quarantined=True)
        assert "free" in str(read(file)[0]["reasons"])
    done = run("export", "orders", "-o", "s.csv", workspace=workspace, cwd=tmp_path)
    assert done.stdout == "s.csv: 1 row, as of commit 2\n"
    assert readers["csv"](tmp_path / "s.csv")[0]["note"] == f"'{note}"


def test_bad_requests_are_refused(workspace, deliver, tmp_path):
    with pytest.raises(DriftdeskError, match="no rows yet"):
        workspace.export("orders")
    deliver(orders(1, 10))
    for extract, target, said in [
        (Extract("order"), "a.csv", "Did you mean 'orders'"),
        (Extract("orders", since=99), "a.csv", "no commit 99"),
        (Extract("orders"), "a.xlsx", "Use --format"),
        (Extract("orders"), "missing/a.csv", "no folder"),
        (Extract("orders", format="csv"), "workspace/warehouse.duckdb", "Name another"),
    ]:
        with pytest.raises(DriftdeskError, match=said):
            workspace.export_to(out=tmp_path / target, **vars(extract))
