"""Avro schemas in a producer's CI: importing, comparing and testing them."""

import json
from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

import fastavro
import pytest

from support import run_here

CURRENCY = {"type": "enum", "name": "Currency", "symbols": ["EUR", "USD"]}
FIELDS = {"id": "long", "amount": "int", "currency": CURRENCY, "note": ["null", "string"]}


def record(name, fields, **attributes):
    listed = [{"name": n, "type": kind} | attributes.get(n, {}) for n, kind in fields.items()]
    return {"type": "record", "name": name, "fields": listed}


def avsc(workspace, fields, file="order.avsc", **attributes):
    (path := workspace.path / file).write_text(json.dumps(record("Order", fields, **attributes)))
    return path


def logical(kind, name, **more):
    return {"type": kind, "logicalType": name} | more


def test_what_fastavro_writes_with_a_schema_passes_its_imported_contract(workspace):
    address = record("geo.Address", {"city": "string", "next": ["null", "Address"]})
    examples = {
        "flag": ("boolean", True),
        "weight": (["int", "double"], 1.5),
        "blob": ("bytes", b"\xff"),
        "price": (logical("bytes", "decimal", precision=9, scale=2), Decimal("1.50")),
        "day": (logical("int", "date"), date(2025, 3, 4)),
        "at": (logical("long", "timestamp-micros"), datetime(2025, 3, 4, tzinfo=UTC)),
        "local": (logical("long", "local-timestamp-millis"), datetime(2025, 3, 4)),
        "nanos": (logical("long", "timestamp-nanos"), 1_741_046_400_123_456_789),
        "clock": (logical("int", "time-millis"), time(5, 6)),
        "uuid": (logical("string", "uuid"), UUID(int=5)),
        "currency": (CURRENCY, "EUR"),
        "to": (address, {"city": "Oslo", "next": {"city": "Rome", "next": None}}),
        "from": (["null", "geo.Address"], None),
        "stops": ({"type": "array", "items": "geo.Address"}, [{"city": "Oslo", "next": None}]),
        "counts": ({"type": "map", "values": "long"}, {"a": 1}),
        "either": (["string", "long"], 4),
    }
    schema = avsc(workspace, {name: kind for name, (kind, _) in examples.items()})
    with (data := workspace.path / "a.avro").open("wb") as file:
        row = {name: value for name, (_, value) in examples.items()}
        fastavro.writer(file, json.loads(schema.read_text()), [row])
    path = workspace.contract_path("order")
    imported = run_here("contract", "import", schema, "-o", path, workspace=workspace)
    assert "counts" in imported.stderr and "taken for UTC" in imported.stderr
    assert workspace.ingest("order", data).rows.landed == 1
    fields = workspace.contract("order").contract.fields_and_elements
    assert fields["to.city"].required and not fields["from.city"].required
    assert fields["stops[].city"].required and fields["price"].sql_type == "DECIMAL(9,2)"
    assert run_here("contract", "test", path, schema, workspace=workspace).returncode == 0
    assert "no changes" in run_here("contract", "diff", path, schema, workspace=workspace).stdout


@pytest.mark.parametrize(
    ("changes", "by_test", "by_diff"),
    [
        ({}, None, None),
        ({"channel": "string"}, None, None),
        ({"amount": "double"}, "writes amount as number", "amount"),
        ({"amount": ["null", "int"]}, "lets amount be null", "amount"),
        ({"amount": None}, "has no field amount", "amount: removed"),
        ({"amount": None, "total": "int"}, "renames amount to total", "renamed to total"),
        ({"currency": CURRENCY | {"symbols": ["EUR", "CAD"]}}, "lets currency be CAD", "CAD"),
    ],
)
def test_a_schema_is_held_only_to_what_a_schema_can_say(workspace, changes, by_test, by_diff):
    fields = {name: kind for name, kind in (FIELDS | changes).items() if kind}
    new = avsc(workspace, fields, total={"aliases": ["amount"]})
    old = avsc(workspace, FIELDS, "old.avsc")
    for command, said in (
        (["test", "orders", new], by_test),
        (["diff", "orders", new], by_diff),
        (["diff", old, new], by_diff),
    ):
        done = run_here("contract", *command, workspace=workspace)
        assert done.returncode == bool(said) and (said or "") in done.stdout, done


@pytest.mark.parametrize("text", ["{", '"string"', '{"type": "record"}', '{"type": "Nowhere"}'])
def test_a_wrong_schema_is_named(workspace, text):
    (path := workspace.path / "wrong.avsc").write_text(text)
    for command in (["import"], ["test", "orders"], ["diff", "orders"]):
        done = run_here("contract", *command, path, workspace=workspace)
        assert done.returncode == 2 and "wrong.avsc" in done.stderr
