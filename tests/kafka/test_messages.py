"""Formats, schemas, tombstones and change feeds."""

import json
import random
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from brokers import HOUR, MINUTE, START, plain_avro, record_schema
from driftdesk.engine.api import InternalWorkspace as Workspace
from support import CONTRACT, assert_sound, column, orders, query, run_here, write_contract

FIELDS = {"id": "long", "amount": "long", "currency": "string", "note": ["null", "string"]}
ORDER = record_schema(**FIELDS)


def landed(workspace):
    return column(workspace, "SELECT id FROM landing.orders ORDER BY id")


def renamed(rows, old, new):
    return [{new if name == old else name: value for name, value in row.items()} for row in rows]


def test_every_format_lands_and_is_rebuilt_with_no_server(workspace, topic, registry, drain):
    avro, framed = (
        registry.register(ORDER),
        registry.register({"type": "object"}, schemaType="JSON"),
    )
    topic.send([*orders(1, 3), *map(avro, orders(4, 3)), *map(framed, orders(7, 3))])
    [report] = drain(registry=registry.url)
    assert report.rows.landed == 9 and report.findings == []
    expected = [tuple(row.values()) for row in orders(1, 9)]
    assert query(workspace, "SELECT id, amount, currency, note FROM landing.orders") == expected
    registry.status = 500
    topic.broker.delete(topic.name)
    assert_sound(workspace)


def test_plain_avro_is_read_with_a_given_schema(workspace, topic, drain, tmp_path):
    (tmp_path / "order.avsc").write_text(json.dumps(ORDER))
    topic.send([plain_avro(ORDER, row) for row in orders(0, 4)])
    drain(schema=tmp_path / "order.avsc")
    (tmp_path / "order.avsc").unlink()
    assert landed(workspace) == [0, 1, 2, 3]
    assert_sound(workspace)


def test_a_message_that_cannot_be_decoded_is_one_row_with_its_place(
    workspace, topic, registry, drain
):
    avro = registry.register(ORDER)
    whole = avro(orders(1, 1)[0])
    wide = json.dumps({f"k{n}": 1 for n in range(3000)}).encode()
    bad = [b"", b" ", b"{", b"\xff\xfe", b"[1]", b"7", b'{"id":1}\n{"id":2}', b'{"note":"a\nb"}']
    bad += [whole[:-2], whole + b"x", b"\0\0\0\0\x63junk", b"\0", b"[" * 5000, b'{"id":1,"id":2}']
    topic.send([*bad, wide, *map(avro, orders(1, 60))], partition=1)
    [report] = drain(registry=registry.url)
    assert (report.rows.landed, report.rows.quarantined) == (60, len(bad) + 1)
    rows = query(workspace, "SELECT raw, reasons[1].value FROM quarantine.orders ORDER BY _row")
    assert rows[:-1] == [(raw, f"partition 1, offset {n}") for n, raw in enumerate(bad)]
    assert (
        "partition 1, offset 4: the record is not a JSON object"
        in run_here("quarantine", "orders", workspace=workspace).stdout
    )
    assert " reasons, such as: " in run_here("quarantine", "orders", workspace=workspace).stdout
    assert any("first at partition 1, offset 3" in f.message for f in report.findings)
    assert_sound(workspace)


@pytest.mark.parametrize("more", [{}, {"schemaType": "JSON"}])
def test_a_message_whose_schema_was_unknown_is_replayed_once_the_contract_has_it(
    workspace, topic, registry, drain, more
):
    write = registry.register({"type": "object"} if more else ORDER, **more)
    text = registry.schemas.pop(1)["schema"]
    topic.send([write(*orders(1, 1)), *orders(2, 40)])
    [report] = drain(registry=registry.url)
    assert report.rows.quarantined == 1 and "`schemas`" in report.findings[0].action
    for given, count in ((json.dumps(record_schema(id="long")), 40), (text, 41)):
        write_contract(workspace, f"{CONTRACT}schemas:\n  1: '{given}'\n")
        workspace.replay("orders")
        assert len(landed(workspace)) == count
    write_contract(workspace, CONTRACT)
    workspace.replay("orders", whole=True)
    assert landed(workspace) == list(range(1, 42))
    assert_sound(workspace)


def test_a_schema_that_is_not_valid_can_be_passed_by(topic, registry, drain):
    registry.schemas[1] = {"schema": json.dumps(record_schema(id="nothing"))}
    topic.send([b"\0\0\0\0\1\2", *orders(1, 9)])
    [error] = drain(registry=registry.url)
    assert "schema id 1 is not valid Avro" in str(error)
    [report] = drain(registry=registry.url, unknown_schemas="quarantine")
    assert (report.rows.landed, report.rows.quarantined) == (9, 1)


def test_an_integer_key_that_looks_framed_still_deletes(workspace, topic, registry, drain):
    write, rows = registry.register(ORDER), orders(2**24, 2)
    for row in rows:
        topic.send([write(row)], key=row["id"].to_bytes(8), partition=0)
    topic.send([None], at=START + HOUR, key=rows[0]["id"].to_bytes(8), partition=0)
    drain(registry=registry.url)
    assert landed(workspace) == [2**24 + 1]


@pytest.mark.parametrize("trouble", ["down", "refusing", "another", "not set", "wrong path"])
def test_without_its_registry_a_batch_waits(workspace, topic, registry, drain, trouble):
    topic.send(map(registry.register(ORDER), orders(1, 5)))
    schemas, url = registry.schemas, registry.url
    registry.status = 503 if trouble == "down" else None
    registry.password = b"me:secret" if trouble == "refusing" else None
    registry.schemas = {} if trouble == "another" else schemas
    options = {"not set": {}, "wrong path": {"registry": f"{url}/x"}}.get(
        trouble, {"registry": url}
    )
    [error] = drain(**options)
    assert "registry" in str(error) and query(workspace, "FROM ledger.batches") == []
    [status] = workspace.status()
    assert (status.health, status.lag[0].messages) == ("broken", 5)
    assert run_here("status", workspace=workspace).returncode == 1
    registry.status, registry.password, registry.schemas = None, None, schemas
    assert drain(registry=url)[0].rows.landed == 5 and workspace.incidents() == []


def test_the_registry_and_its_password_come_from_the_settings(
    workspace, topic, registry, monkeypatch
):
    registry.password = b"me:se:cret"
    monkeypatch.setenv("AUTH", "me:se:cret")
    settings = f'[kafka]\nregistry = "{registry.url}"\nregistry_auth_env = "AUTH"'
    (workspace.path / "driftdesk.toml").write_text(settings)
    topic.send(map(registry.register(ORDER), orders(1, 5)))
    assert "amount" in run_here("infer", "x", topic.url, "--dry-run", workspace=workspace).stdout
    assert "5 landed" in run_here("ingest", "orders", topic.url, workspace=workspace).stdout


def test_protobuf_is_refused_by_name(workspace, topic, registry, drain):
    write = registry.register('syntax = "proto3";', schemaType="PROTOBUF")
    topic.send([write({}), *orders(1, 9)])
    [error] = drain(registry=registry.url)
    assert "Protobuf is not read" in str(error)
    [report] = drain(registry=registry.url, unknown_schemas="quarantine")
    assert (report.rows.landed, report.rows.quarantined) == (9, 1)
    done = run_here(
        "contract", "import", "orders-value", "--registry", registry.url, workspace=workspace
    )
    assert done.returncode == 2 and "Protobuf" in done.stderr


@pytest.mark.parametrize("aliases", [[], ["note"]])
@pytest.mark.parametrize("share", [2, 1000])
def test_a_rename_is_named_from_the_schema_in_a_rolling_deploy(
    workspace, topic, registry, drain, aliases, share
):
    """The field is optional and the names are unlike, so that nothing but the schema can tell."""
    fields = {name: kind for name, kind in FIELDS.items() if name != "note"}
    old = registry.register(ORDER)
    new = registry.register(record_schema(**fields, remark=(FIELDS["note"], {"aliases": aliases})))
    topic.send(map(old, orders(1, 20)))
    rows = orders(21, 1000)
    later = map(new, renamed(rows[1000 - share :], "note", "remark"))
    topic.send([*map(old, rows[: 1000 - share]), *later], at=START + HOUR)
    _, report = drain(registry=registry.url)
    [finding] = report.findings
    assert finding.message.startswith("Schema 2 renames note to remark.")
    assert (report.status, finding.rows) == ("held", share)
    workspace.fix(report.batch)
    assert column(workspace, "SELECT count(note) FROM landing.orders") == [1020]
    topic.send(map(new, renamed(orders(2000, 9), "note", "remark")), at=START + 2 * HOUR)
    assert drain(registry=registry.url)[0].status == "landed"
    assert_sound(workspace)


def test_a_rename_late_in_a_window_of_plain_json_is_named(workspace, topic, drain):
    topic.send([*orders(1, 900), *renamed(orders(901, 100), "amount", "amount_cents")])
    [report] = drain()
    assert [f.message for f in report.findings] == ["amount now arrives as amount_cents."]


def test_what_else_a_new_schema_allows_is_noted_once(workspace, topic, registry, drain):
    write = registry.register(record_schema(**FIELDS | {"amount": ["null", "long"]}))
    topic.send(map(write, orders(1, 2)), step=HOUR)
    first, second = drain(registry=registry.url)
    assert [(f.severity, f.message) for f in first.findings] == [
        ("info", "Schema 1 lets amount be null, which the contract does not.")
    ]
    assert second.findings == []


@pytest.mark.parametrize(
    "settings", ["", "on_repeat: latest", "on_repeat: latest\norder_by: amount"]
)
def test_tombstones_leave_what_a_plain_replay_of_the_log_would(workspace, topic, drain, settings):
    write_contract(workspace, CONTRACT.replace("30%", "100%") + settings)
    generator, expected, states = random.Random(settings), {}, []
    for number in range(90):
        id, at = generator.randrange(8), START + number * 4 * MINUTE
        if generator.random() < 0.35:
            key = generator.choice([b"%d" % id, b'{"id": %d}' % id, id.to_bytes(8)])
            topic.put(None, at, key=key, partition=id % 3)
            expected.pop(id, None)
        else:
            topic.put({"id": id, "amount": number, "currency": "EUR"}, at, partition=id % 3)
            expected[id] = number if settings else expected.get(id, number)
        states.append(dict(expected))
    topic.producer.flush()
    reports = drain()
    amounts = "SELECT id, amount FROM landing.orders"
    assert dict(query(workspace, amounts)) == expected
    assert_sound(workspace)
    workspace.retract(reports[-1].batch, why="testing")
    assert dict(query(workspace, amounts)) == states[-16]
    assert_sound(workspace)


@pytest.mark.parametrize("key", ["", "key: [id]\n"])
def test_a_tombstone_for_another_key_deletes_nothing(workspace, topic, drain, key):
    write_contract(workspace, CONTRACT.replace("key: [id]\n", key))
    topic.send([*orders(1, 9), None], key="3")  # As if by customer.
    [report] = drain()
    assert report.rows.landed == 9 and "a tombstone deletes its key" in report.findings[0].message


def test_infer_takes_the_key_of_a_topic_with_tombstones(tmp_path, topic):
    workspace = Workspace.create(tmp_path)
    for number in range(40):
        topic.put(
            {"sku": f"00{number % 9}", "stock": number}, START + number, key=f"00{number % 9}"
        )
    topic.send([None], at=START + 50, key="003")
    workspace.infer("stock", topic.url)
    assert topic.committed("driftdesk.stock") == [-1001] * 3
    list(workspace.load("stock", [topic.url]))
    assert query(workspace, "SELECT count(*), min(stock) FROM landing.stock") == [(8, 31)]


@pytest.mark.parametrize("form", ["json", "json with schemas", "avro"])
def test_infer_knows_debezium_before_it_has_seen_a_delete(tmp_path, topic, registry, form):
    row = record_schema("Value", order_id="long", customer_id="long", total="long")
    envelope = record_schema(
        "Envelope",
        before=["null", row],
        after=["null", "Value"],
        source=record_schema("Source", lsn="long"),
        op="string",
    )
    value = key = lambda record: json.dumps(record).encode()
    if form == "avro":
        value = registry.register(envelope)
        key = registry.register(record_schema("Key", order_id="long"), "orders-key")
    elif form != "json":
        value = key = lambda own: json.dumps(
            {"schema": {"type": "struct"}, "payload": own}
        ).encode()

    def change(op, id, lsn):
        state = {"order_id": id, "customer_id": 100 + id % 3, "total": lsn}
        sides = {"before": None if op == "c" else state, "after": None if op == "d" else state}
        message = value(sides | {"source": {"lsn": lsn}, "op": op})
        topic.send([message, None][: 1 + (op == "d")], START + lsn, key=key({"order_id": id}))

    for id in range(1, 41):
        change("c", id, id)
    workspace, url = Workspace.create(tmp_path), f"{topic.url}?registry={registry.url}"
    workspace.infer("orders", url)
    for lsn, (op, id) in enumerate([("u", 1), ("d", 2), ("d", 3), ("c", 3)], 50):
        change(op, id, lsn)
    [report] = workspace.load("orders", [url])
    assert (report.rows.landed, report.rows.quarantined) == (39, 0)
    assert not any(finding.alarming for finding in report.findings)
    totals = dict(query(workspace, "SELECT COLUMNS('after.(order_id|total)') FROM landing.orders"))
    assert (totals[1], totals.get(2), totals[3]) == (50, None, 53)
    assert_sound(workspace)


def test_a_schema_with_references_and_logical_types_passes_its_own_contracts(
    tmp_path, topic, registry
):
    registry.register(record_schema("shop.Address", city="string"), "address")
    price = {"type": "bytes", "logicalType": "decimal", "precision": 30, "scale": 2}
    schema = record_schema(
        "shop.Order",
        price=price,
        at={"type": "long", "logicalType": "timestamp-millis"},
        state={"type": "enum", "name": "State", "symbols": ["NEW", "PAID"]},
        to="Address",
        weight=["null", "double"],
        tags={"type": "array", "items": "string"},
    )
    reference = {"name": "shop.Address", "subject": "address", "version": 1}
    exact, at = Decimal("1234567890123456789012.34"), datetime(2025, 3, 3, tzinfo=UTC)
    row = {"price": exact, "at": at, "state": "NEW", "to": {"city": "Oslo"}, "weight": 1.0}
    topic.send([registry.register(schema, references=[reference])(row | {"tags": ["a"]})] * 40)
    workspace, given = Workspace.create(tmp_path), ["--registry", registry.url]
    imported = workspace.contract_path("orders")
    run_here("contract", "import", "orders-value", *given, "-o", imported, workspace=workspace)
    run_here("infer", "drafted", topic.url, *given, workspace=workspace)
    for source in ("orders", "drafted"):
        done = run_here("ingest", source, topic.url, *given, "--json", workspace=workspace)
        assert "Schema" not in done.stdout
        found = query(workspace, f'SELECT price, "at", "to.city" FROM landing.{source}')
        assert found == [(exact, at, "Oslo")] * 40
