"""Change feeds as their tools write them, and keys whose rules change after rows have landed."""

from pathlib import Path
from random import Random

import duckdb
import pytest

from driftdesk import DriftdeskError, Workspace
from support import assert_sound, column, query, write_contract, write_jsonl

CONTRACT = """\
source: orders
key: [id]
on_repeat: latest
order_by: position
halt_above: 100%
fields:
  id: {type: integer, required: true}
  position: {type: string}
  op: {type: string}
  name: {type: string}
"""


@pytest.fixture
def feed(tmp_path):
    return Workspace.create(tmp_path / "feed")


@pytest.fixture
def send(feed, tmp_path):
    def send(*rows):
        file = tmp_path / f"changes{len(list(tmp_path.iterdir()))}.jsonl"
        return feed.ingest("orders", write_jsonl(file, rows))

    return send


def change(id, position, **values):
    return {"id": id, "position": str(position), "op": "u"} | values


def names(feed):
    return dict(query(feed, "SELECT id, name FROM landing.orders"))


RISING = [
    [
        "9",
        "96.5",
        "96.75",
        "960",
        "01000",
        "49590338271490256608559692538361571095921575989136588898",
    ],
    ["0/FFFFFF", "0/1000000a", "0/A0000000", "1/0", "F/10", "10/0"],
    ["2025-03-01T09:00:00+02:00", "2025-03-01 08:00:00", "2025-03-01T08:00:00.5Z", "2025-03-02"],
    ["2025-03-01T08:00:00.123456111Z", "2025-03-01T08:00:00.123456789Z"],
    ["01ARZ3NDEKTSV4RRFFQ69G5FAV", "01ARZ3NDEM0000000000000000", "01B0000000000000000000000Z"],
]


def test_text_orders_as_it_means_and_what_has_no_order_is_quarantined(feed, send):
    write_contract(feed, CONTRACT)
    pairs = [pair for values in RISING for pair in zip(values, values[1:], strict=False)]
    rows = [change(id, new, name="new") for id, (_, new) in enumerate(pairs)]
    rows += [change(id, old, name="old") for id, (old, _) in enumerate(pairs)]
    report = send(*rows, change(0, "v10", name="?"), change(0, 1, name="?") | {"position": None})
    assert names(feed) == dict.fromkeys(range(len(pairs)), "new")
    assert [(each.rule, each.rows) for each in report.violations] == [("order", 2)]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("position: {type: string}", "position: {type: boolean}", "cannot put changes in order"),
        ("key: [id]", "delete_when: op = 'd'", "is for a change feed"),
        ("key: [id]", "key: [id]\ndelete_when: gone", "gone"),
    ],
)
def test_a_contract_that_cannot_order_or_delete_is_refused(feed, send, old, new, message):
    write_contract(feed, CONTRACT.replace(old, new))
    with pytest.raises(DriftdeskError, match=message):
        send(change(1, 1))


@pytest.mark.parametrize(("answer", "name"), [("keep", "Ada"), ("clear", None)])
def test_the_first_update_that_leaves_out_a_value_asks_once(feed, send, answer, name):
    write_contract(feed, CONTRACT)
    send(change(1, 1, name="Ada"), change(2, 1, name="Bo"), change(3, 1))
    assert send(change(3, 2), change(4, 2, name="Cy")).status == "landed"
    report = send(change(1, 3), change(4, 3, name="Di"))
    assert (report.status, report.findings[0].kind) == ("held", "partial_update")
    feed.edit("orders", option=("on_absent", answer), replay=True)
    assert send(change(2, 4), change(4, 4, name="Ed")).status == "landed"
    assert names(feed) == {1: name, 2: name and "Bo", 3: None, 4: "Ed"}
    assert_sound(feed)


def test_a_required_field_can_be_unchanged_only_where_there_is_a_value(feed, send):
    required = CONTRACT.replace("name: {type: string}", "name: {type: string, required: true}")
    write_contract(feed, required + "on_absent: keep\ndelete_when: op = 'd'\n")
    report = send(change(1, 1, name="Ada"), change(1, 2), change(2, 2), change(3, 2, op="d"))
    assert (names(feed), report.rows.quarantined) == ({1: "Ada"}, 1)
    late = send(change(2, 1, name="Bo"), change(3, 1, name="Cy"))
    assert (names(feed), feed.report(report.batch).violations) == ({1: "Ada", 2: "Bo"}, [])
    feed.retract(late.batch, why="testing")
    assert (names(feed), feed.report(report.batch).rows.quarantined) == ({1: "Ada"}, 1)
    assert_sound(feed)


def test_a_rebuild_of_an_earlier_commit_has_the_values_that_were_kept_then(feed, send, tmp_path):
    write_contract(feed, CONTRACT + "on_absent: keep\ndelete_when: op = 'd'\n")
    send(change(1, 1, name="Ada"), change(2, 1, name="Bo"))
    send(change(1, 2), change(2, 2, name="Cy"))
    before = feed.rebuild("orders", tmp_path / "before.parquet")
    diff = send(change(1, 3, op="d")).landed_diff
    assert (diff.left, names(feed)) == (1, {2: "Cy"})
    again = feed.rebuild("orders", tmp_path / "again.parquet", as_of=before.commit)
    assert again.sha256 == before.sha256


def test_rules_that_change_in_the_file_move_no_row_until_they_are_applied(feed, send):
    file = write_contract(feed, CONTRACT)
    send(change(1, 1, name="Ada"), change(2, 1, name="Bo"), change(2, 2, name="Bo", op="d"))
    file.write_text(CONTRACT + "delete_when: op = 'd'\n")
    send(change(3, 1, name="Cy"))
    assert set(names(feed)) == {1, 2, 3}
    [incident] = feed.incidents()
    assert "workspace.replay('orders', whole=True)" in incident.finding.action
    assert "For 1 key" in feed.verify()[0].problems[0]
    feed.replay("orders", whole=True)
    assert (set(names(feed)), feed.incidents()) == ({1, 3}, [])
    assert_sound(feed)


def debezium(id, position, values):
    row = {"id": id} | values if values else None
    before = None if values else {"id": id}
    op = "u" if values else "d"
    return {"before": before, "after": row, "op": op, "source": {"lsn": position, "db": "shop"}}


def flattened(id, position, values):
    return {"id": id, "__lsn": position, "__deleted": "false" if values else "true"} | values


def airbyte(id, position, values):
    deleted = None if values else "2025-03-01T00:00:00Z"
    return {"id": id, "_ab_cdc_lsn": position, "_ab_cdc_deleted_at": deleted} | values


def fivetran(id, position, values):
    synced = f"2025-03-01T00:{position // 60:02d}:{position % 60:02d}Z"
    return {"order_id": id, "_fivetran_synced": synced, "_fivetran_deleted": not values} | values


@pytest.mark.parametrize("written_by", [debezium, flattened, airbyte, fivetran])
def test_a_drafted_contract_follows_the_table_that_a_tool_reports_on(feed, tmp_path, written_by):
    random, table, files = Random(7), {}, []
    for day in range(3):
        rows = []
        for position in range(day * 60, day * 60 + 60):
            id = random.randrange(40)
            values = {"amount": random.randrange(100)} if random.random() < 0.8 else {}
            table[id] = values.get("amount")
            rows.append(written_by(id, position, values))
        files.append(write_jsonl(tmp_path / f"changes{day}.jsonl", rows))
    assert "delete_when" in Path(feed.infer("orders", files[:1])).read_text()
    for file in files:
        assert feed.ingest("orders", file).status == "landed"
    landed = feed.sql("SELECT COLUMNS('id$'), COLUMNS('amount$') FROM landing.orders").to_pylist()
    assert dict(row.values() for row in landed) == {k: v for k, v in table.items() if v is not None}


def tamper(feed, statement):
    with duckdb.connect(feed.path / "warehouse.duckdb") as warehouse:
        warehouse.execute(statement)


def test_status_shows_what_verify_found_until_it_passes(feed, send):
    write_contract(feed, CONTRACT)
    send(change(1, 1, name="Ada"))
    tamper(feed, "UPDATE landing.orders SET name = 'Eve'")
    assert feed.verify()[0].problems and feed.status()[0].health == "critical"
    feed.replay("orders", whole=True)
    assert not feed.verify()[0].problems and feed.status()[0].health == "ok"


def test_rows_that_an_earlier_format_lost_get_an_incident_and_come_back_when_asked(feed, send):
    write_contract(feed, CONTRACT)
    send(change(1, 1, name="Ada"), change(2, 1, name="Bo"), change(2, 0, name="Al"))
    bad = send(change(1, 2, name="Eve"))
    # Formats 1 and 2 kept no rows on standby, so a retraction brought none back.
    tamper(feed, 'DELETE FROM ledger."standby.orders"')
    feed.retract(bad.batch, why="testing")
    tamper(feed, 'DROP TABLE ledger."standby.orders"')
    send(change(3, 1, name="Cy"))
    assert (names(feed), len(feed.incidents())) == ({2: "Bo", 3: "Cy"}, 1)
    feed.replay("orders", whole=True)
    assert (names(feed), feed.incidents()) == ({1: "Ada", 2: "Bo", 3: "Cy"}, [])
    assert_sound(feed)


def test_updates_that_all_leave_out_a_field_raise_one_question_and_land_on_its_answer(feed, send):
    write_contract(feed, CONTRACT)
    for day in range(6):
        send(*(change(day * 50 + n, day, name=f"name {day} {n}") for n in range(50)))
    report = send(*(change(n, 9) for n in range(50)))
    assert [finding.kind for finding in report.findings if finding.holds] == ["partial_update"]
    feed.edit("orders", option=("on_absent", "keep"), replay=True)
    assert feed.report(report.batch).status == "landed"
    assert None not in names(feed).values()


def test_no_value_is_erased_before_the_question_is_answered(feed, send):
    write_contract(feed, CONTRACT)
    send(change(1, 2), change(2, 1, name="Bo"))
    send(change(1, 1, name="Ada"))
    assert names(feed) == {1: "Ada", 2: "Bo"}
    assert_sound(feed)


def test_a_kept_value_follows_a_rename_and_a_delete_stays_one(feed, send):
    file = write_contract(feed, CONTRACT + "on_absent: keep\ndelete_when: op = 'd'\n")
    send(change(1, 1, name="Ada"), change(2, 2, op="d"))
    renamed = CONTRACT.replace("name: {type: string}", "full: {type: string, aliases: [name]}")
    file.write_text(renamed + "on_absent: keep\ndelete_when: op = 'x'\n")
    send(change(1, 2), change(2, 1, name="Bo"))
    assert query(feed, 'SELECT id, "full" FROM landing.orders') == [(1, "Ada")]
    assert_sound(feed)


def test_placeholders_are_no_rise_in_nulls(feed, send):
    write_contract(feed, CONTRACT)
    for day in range(6):
        send(*(change(day * 50 + n, day, name=f"name {day} {n}") for n in range(50)))
    report = send(*(change(n, 9, name="__debezium_unavailable_value") for n in range(50)))
    assert [f.kind for f in report.findings if f.alarming and "name" in f.fields] == []


@pytest.mark.parametrize("seed", range(3))
def test_the_newest_state_that_keeps_the_rules_is_the_one_that_lands(feed, send, seed):
    limits = "  low: {type: integer}\n  high: {type: integer}\non_absent: keep\n"
    rule = "rules:\n  ordered: {check: low <= high, on_fail: quarantine}\n"
    write_contract(feed, CONTRACT + limits + rule)
    random, changes = Random(seed), [change(id, 0, low=4, high=5) for id in range(8)]
    for position in range(1, 30):
        field = random.choice(["low", "high"])
        changes.append(change(random.randrange(8), position, **{field: random.randrange(10)}))
    upstream, expected = {}, {}
    for row in changes:
        state = upstream[row["id"]] = upstream.get(row["id"], {}) | row
        if state["low"] <= state["high"]:
            expected[row["id"]] = (row["id"], state["low"], state["high"])
    random.shuffle(changes)
    for part in range(3):
        assert send(*changes[part::3]).status == "landed"
    assert query(feed, "SELECT id, low, high FROM landing.orders ORDER BY id") == [
        *expected.values()
    ]
    stuck = {id for id, state in upstream.items() if state["low"] > state["high"]}
    assert (
        stuck
        == set(column(feed, "SELECT (payload ->> 'id')::INTEGER FROM quarantine.orders"))
        != set()
    )


def test_a_rule_that_holds_sees_a_kept_value(feed, send):
    rule = "on_absent: keep\nrules:\n  named: {check: name <> op, on_fail: hold}\n"
    write_contract(feed, CONTRACT + rule)
    send(change(1, 1, name="x"))
    assert not any(finding.check for finding in send(change(1, 2)).findings)
    assert send(change(1, 3, op="x")).status == "held"


def test_deletes_count_towards_the_volume(feed, send):
    write_contract(feed, CONTRACT + "delete_when: op = 'd'\n")

    def volume_alarms(day, updates, deletes):
        rows = [change(day * 900 + n, day, name=f"{day} {n}") for n in range(updates)]
        report = send(*rows, *(change(n, day, op="d") for n in range(deletes)))
        return [finding for finding in report.findings if finding.kind == "volume"]

    for day in range(8):
        volume_alarms(day, 200, 0)
    assert not volume_alarms(8, 60, 140)
    assert volume_alarms(9, 200, 1800)


@pytest.mark.parametrize("settings", ["", "on_repeat: latest\n"])
@pytest.mark.parametrize("repaired_first", [True, False])
def test_a_repaired_key_stays_when_its_row_comes_again(feed, send, settings, repaired_first):
    write_contract(feed, CONTRACT.replace("on_repeat: latest\norder_by: position\n", settings))
    first = send(change(1, 1, name="Ada"), change(2, 1, name="Bo")).batch
    steps = [
        lambda: feed.repair(first, "id", set=7, where="name = 'Ada'"),
        lambda: send(change(1, 1, name="Ada"), change(3, 1, name="Cy")),
    ]
    for step in steps if repaired_first else steps[::-1]:
        step()
    assert names(feed) == {7: "Ada", 2: "Bo", 3: "Cy"}
    assert send(change(1, 2, name="Di")).rows.landed == 1
    assert_sound(feed)
    feed.retract(first, why="testing")
    assert names(feed) == {1: "Di" if settings else "Ada", 3: "Cy"}
    assert_sound(feed)
