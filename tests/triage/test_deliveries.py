import gzip
import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import duckdb
import pytest

from driftdesk import DriftdeskError, InputError
from driftdesk.engine.model.actions import Discard, Retract, Selection, Undo
from driftdesk.engine.model.times import time_in_name
from driftdesk.engine.views import lookup
from driftdesk.engine.views.status import statuses
from support import (
    CONTRACT,
    assert_sound,
    column,
    orders,
    query,
    run_here,
    write_contract,
    write_csv,
)

BAD = {"amount": dict.fromkeys(range(1, 8), -1)}


def counts(report):
    return report.rows.landed, report.rows.quarantined, report.rows.discarded


def test_the_input_is_archived_unchanged(workspace, tmp_path):
    content = gzip.compress(write_csv(tmp_path / "a.csv", orders(1, 5)).read_bytes())
    (tmp_path / "a.csv.gz").write_bytes(content)
    workspace.ingest("orders", tmp_path / "a.csv.gz")
    assert [path.read_bytes() for path in workspace.path.glob("raw/*/*")] == [content]


def test_check_gives_the_same_report_and_writes_nothing(workspace, deliver, tmp_path):
    deliver(orders(1, 10))
    file, at = write_csv(tmp_path / "a.csv", orders(8, 10, note={8: "x"})), datetime.now(UTC)
    before = {path: path.read_bytes() for path in workspace.path.rglob("*") if path.is_file()}
    checked = workspace.check("orders", file, at)
    assert {p: p.read_bytes() for p in workspace.path.rglob("*") if p.is_file()} == before
    assert workspace.ingest("orders", file, at).model_copy(update={"batch": None}) == checked


def test_the_same_delivery_is_skipped_unless_it_was_retracted(workspace, tmp_path):
    file = write_csv(tmp_path / "a.csv", orders(1, 10))
    first, again = workspace.ingest("orders", file), workspace.ingest("orders", file)
    assert (again.status, again.batch, workspace.status()[0].batches) == ("skipped", first.batch, 1)
    workspace.perform(Retract(batch=first.batch), "testing")
    assert workspace.ingest("orders", file).rows.landed == 10


def test_ingesting_a_held_delivery_with_replaces_answers_it(workspace, deliver):
    first = deliver(orders(1, 10), id="run-1")
    again = deliver(orders(11, 10), id="run-1")
    assert (again.status, again.findings[0].kind) == ("held", "redelivery")
    assert deliver(orders(11, 10), id="run-1", replaces=first.batch).status == "landed"
    assert (workspace.report(again.batch).status, workspace.incidents()) == ("retracted", [])


def test_a_repeated_key_is_quarantined_and_an_identical_row_settled(workspace, deliver):
    deliver(orders(1, 10))
    rows = orders(9, 12, note={9: "changed"})
    report = deliver([*rows, rows[-1], rows[-2] | {"note": "changed"}])
    assert counts(report) == (10, 2, 2)
    ((payload, message), _) = query(
        workspace, "SELECT payload, reasons[1].message FROM quarantine.orders ORDER BY _row"
    )
    assert json.loads(payload)["note"] == "changed"
    assert "row 10 of b-000001" in message
    assert_sound(workspace)


def test_a_quarantined_row_owns_no_key(workspace, deliver):
    deliver(orders(1, 10, currency={10: "CAD"}))
    assert counts(deliver(orders(10, 10))) == (10, 0, 0)
    workspace.approve("orders", "currency", ["CAD"])
    workspace.replay("orders")  # It arrived first, so it takes the key.
    assert (counts(workspace.report("1")), workspace.report("2").violations[0].rule) == (
        (10, 0, 0),
        "key",
    )


def test_empty_key_parts_compare_equal_and_a_batch_can_be_the_scope(workspace, deliver):
    write_contract(
        workspace, CONTRACT.replace("key: [id]", "key: [currency, note]\nkey_scope: batch")
    )
    assert counts(deliver(orders(1, 10, note={1: "", 3: "", 4: ""}))) == (9, 1, 0)
    assert counts(deliver(orders(11, 10, note={11: ""}))) == (10, 0, 0)


def test_the_latest_row_can_supersede_and_a_late_replay_cannot(workspace, deliver):
    write_contract(workspace, CONTRACT + "on_repeat: latest\n")
    deliver(orders(1, 10, currency={10: "CAD"}))
    deliver(orders(8, 10, note={9: "corrected", 10: "corrected"}))
    workspace.approve("orders", "currency", ["CAD"])
    rows = workspace.replay("orders")[0].rows
    assert (rows.landed, rows.retracted, rows.discarded) == (7, 2, 1)
    assert (
        column(workspace, "SELECT note FROM landing.orders WHERE id IN (9, 10)")
        == ["corrected"] * 2
    )
    assert_sound(workspace)


def test_a_correction_swaps_rows_only_once_it_lands(workspace, deliver):
    first = deliver(orders(1, 10))
    held = deliver(orders(1, 10, **BAD), replaces=first.batch)
    assert (held.status, workspace.report(first.batch).status) == ("held", "landed")
    assert deliver(orders(1, 9, note={1: "fixed"}), replaces=held.batch).rows.landed == 9
    assert [batch.status for batch in workspace.view(lookup.batches_of, "orders")] == [
        "retracted",
        "retracted",
        "landed",
    ]
    assert_sound(workspace)


def test_accepting_a_correction_can_be_undone(workspace, deliver):
    first = deliver(orders(1, 10))
    workspace.accept(deliver(orders(1, 10, **BAD), replaces=first.batch).batch)
    workspace.perform(Undo(commit=workspace.log()[0].commit))
    assert query(workspace, "SELECT _batch, count(*) FROM landing.orders GROUP BY 1") == [
        (first.batch, 10)
    ]
    assert_sound(workspace)


@pytest.mark.parametrize(("setting", "rows"), [("new", 20), ("replace", 10)])
def test_a_known_name_with_new_bytes(workspace, tmp_path, setting, rows):
    write_contract(workspace, CONTRACT + f"redelivery: {setting}\n")
    for first in (1, 11):
        workspace.ingest("orders", write_csv(tmp_path / "orders.csv", orders(first, 10)))
    assert column(workspace, "SELECT count(*) FROM landing.orders") == [rows]


def test_a_file_read_in_mid_line_is_replaced_by_the_whole_of_it(workspace, tmp_path):
    file = write_csv(tmp_path / "orders.csv", orders(1, 20))
    whole = file.read_bytes()
    file.write_bytes(whole[: whole.index(b"n15") + 2])
    workspace.ingest("orders", file)
    file.write_bytes(whole)
    assert counts(workspace.ingest("orders", file)) == (20, 0, 0)
    assert column(workspace, "SELECT note FROM landing.orders WHERE id = 15") == ["n15"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_a_file_that_another_process_is_writing_is_refused(workspace, tmp_path):
    file = write_csv(tmp_path / "orders.csv", orders(1, 10))
    with file.open("a") as end:
        writer = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=end)
    with pytest.raises(InputError, match=f"process {writer.pid}"):
        workspace.ingest("orders", file)
    writer.communicate(b"11,500,EUR,last\n")
    assert workspace.ingest("orders", file).rows.landed == 11


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("2025-03-04.csv", "2025-03-04T00:00"),
        ("orders_v2_20250304T0630.csv.gz", "2025-03-04T06:30"),
        ("orders-2025_03_04-99.csv", "2025-03-04T00:00"),
        ("03-04-2025.csv", None),
        ("part-20251399.csv", None),
    ],
)
def test_the_time_in_a_name(name, expected):
    assert time_in_name(name) == (expected and datetime.fromisoformat(expected + "Z"))


def test_backfill_falls_back_on_the_event_time(workspace, deliver):
    with pytest.raises(InputError, match="event_time"):
        deliver(orders(1, 3), backfill=True)
    write_contract(workspace, "source: orders\nevent_time: at\nfields:\n  at: {type: timestamp}")
    report = deliver([{"at": "2020-01-01T10:00:00Z"}], backfill=True)
    assert report.arrived_at == datetime(2020, 1, 1, 10, tzinfo=UTC)


def test_a_source_goes_overdue_by_its_learned_cadence(workspace, deliver):
    start = datetime(2025, 3, 1, 6, tzinfo=UTC)
    for day in range(5):
        deliver(orders(day * 10 + 1, 10), at=start + timedelta(days=day))
    assert not workspace.view(statuses, start + timedelta(days=5, hours=3))[0].overdue
    assert workspace.view(statuses, start + timedelta(days=6))[0].health == "overdue"


def test_a_users_own_table_is_loaded_once_and_again_where_it_changed(workspace, tmp_path):
    shop = tmp_path / "shop.duckdb"
    with duckdb.connect(shop) as db:
        db.execute(
            """CREATE TABLE "my sales" AS SELECT range::HUGEINT AS id,
            DATE '2025-03-01' + (range // 30)::INT AS day,
            to_json([range]) AS tags, md5(range::VARCHAR)::UUID AS token,
            (range / 4)::DECIMAL(9, 2) AS price FROM range(60)"""
        )
    table = ("--from", shop, "--table", "my sales", "--batch-by", "day")

    def statuses(command):
        done = run_here(command, "sales", *table, "--json", workspace=workspace)
        assert done.stderr == ""
        return [json.loads(line)["status"] for line in done.stdout.splitlines()]

    assert run_here("infer", "sales", *table, workspace=workspace).returncode == 0
    assert statuses("ingest") == ["landed", "landed"]
    with duckdb.connect(shop) as db:
        db.execute('UPDATE "my sales" SET price = 9.99 WHERE id = 45')
    content = shop.read_bytes()
    assert statuses("check") == statuses("ingest") == ["skipped", "landed"]
    assert query(
        workspace,
        "SELECT count(*), max(price) FILTER (id = 45)::VARCHAR, max(tags) FROM landing.sales",
    ) == [(60, "9.99", "[9]")]
    assert shop.read_bytes() == content


def test_a_later_correction_supersedes_a_held_one(workspace, deliver):
    first = deliver(orders(1, 10))
    deliver(orders(1, 10, **BAD), replaces=first.batch)
    deliver(orders(1, 9), replaces=first.batch)
    assert [batch.status for batch in workspace.view(lookup.batches_of, "orders")] == [
        "retracted",
        "retracted",
        "landed",
    ]


def test_an_empty_correction_is_held(workspace, deliver, tmp_path):
    first = deliver(orders(1, 10))
    (tmp_path / "empty.csv").touch()
    assert workspace.ingest("orders", tmp_path / "empty.csv", replaces=first.batch).status == "held"


def test_an_identical_repeat_counts_as_the_latest(workspace, deliver):
    write_contract(workspace, CONTRACT + "on_repeat: latest\n")
    for currency in ("USD", "CAD", "USD"):
        deliver(orders(1, 10, currency={1: currency}))
    workspace.approve("orders", "currency", ["CAD"])
    for batch in column(workspace, "SELECT batch FROM ledger.batches ORDER BY batch DESC"):
        workspace.accept(batch)
    assert column(workspace, "SELECT currency FROM landing.orders WHERE id = 1") == ["USD"]


def test_rows_that_gave_way_land_again_once_their_keys_are_free(workspace, deliver):
    first = deliver(orders(1, 10))
    deliver(orders(10, 10, currency={11: "XXX"}))
    workspace.perform(Discard(source="orders", selection=Selection(value="XXX")), "a test order")
    workspace.perform(Retract(batch=first.batch), "from staging")
    assert counts(workspace.report("2")) == (9, 0, 1)
    assert_sound(workspace)


def test_a_control_total_that_comes_late_frees_its_held_batch(workspace, tmp_path):
    write_contract(workspace, CONTRACT + "reconcile:\n  rows: {on_fail: hold}\n")
    file = write_csv(tmp_path / "a.csv", orders(1, 10))
    statuses = [
        workspace.ingest("orders", file, control=c).status
        for c in (None, {"rows": 10}, {"rows": 10})
    ]
    assert (statuses, workspace.report("1").status) == (["held", "landed", "skipped"], "retracted")


def test_replay_refuses_a_damaged_archive(workspace, deliver):
    path = workspace._store.archive.path(
        workspace.view(lookup.batch, deliver(orders(1, 10, currency={10: "CAD"})).batch).hash
    )
    path.chmod(0o600)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(DriftdeskError, match="hash"):
        workspace.replay("orders")
    assert column(workspace, "SELECT count(*) FROM quarantine.orders") == [1]


def test_harmless_repeats_do_not_hide_a_conflict(deliver):
    rows = orders(1, 20)
    report = deliver([*rows, rows[0], rows[1] | {"amount": 1}])
    assert counts(report) == (20, 1, 1)
    assert [(f.severity, f.quarantined) for f in report.findings] == [("warn", 1), ("info", 0)]
    assert "repeat a key with other values" in report.findings[0].message


def test_a_finding_counts_the_values_that_the_report_does_not_list(deliver):
    (finding,) = deliver(orders(1, 400, amount={n: f"x{n}" for n in range(1, 101)})).findings
    assert finding.message.endswith(" and 97 more.")
