"""Imported contracts must refuse the rows that the original refuses, and no others."""

import json
import runpy
from contextlib import suppress
from decimal import Decimal

import pytest
from pydantic import BaseModel, Field

from driftdesk import ContractError
from driftdesk.engine.contract.load import parse
from driftdesk.engine.exchange.convert import import_contract
from driftdesk.engine.exchange.dbt_export import sources_yaml
from support import CONTRACT, column, write_contract

SCHEMA = """
version: 2
models:
  - name: customers
  - name: orders
    config: {meta: {owner: checkout}}
    constraints: [{type: check, expression: "total >= tax"}]
    columns:
      - {name: code, data_type: varchar(3), tests: [unique]}
      - {name: id, data_type: BIGINT, constraints: [{type: not_null}], data_tests: [unique]}
      - name: total
        data_type: numeric(9, 2)
        data_tests: [{dbt_utils.accepted_range: {min_value: 0}}, my_own_test]
      - {name: tax, data_type: float8, tests: [{not_null: {config: {where: "status = 'paid'"}}}]}
      - {name: at, data_type: timestamp, tests: [{not_null: {config: {severity: warn}}}]}
      - name: status
        data_tests: [{accepted_values: {arguments: {values: [new, paid]}}}]
      - name: customer
        data_type: int
        tests: [{relationships: {to: "ref('customers')", field: id}}]
"""
MODELS = """
from datetime import date, datetime
from decimal import Decimal
from pydantic import BaseModel, Field, SecretStr, field_validator

class Line(BaseModel):
    price: Decimal = Field(gt=0, max_digits=5, decimal_places=2)

class Order(BaseModel):
    total: Decimal = Field(ge=0)
    tip: Decimal | None = Field(None, le=5, decimal_places=2)
    day: date = Field(gt=date(2020, 1, 1))
    at: datetime
    line: Line
    either: float | str = 0
    card: SecretStr | None = None

    @field_validator("day")
    def not_on_sunday(cls, day):
        return day
"""


def passing(workspace, imported, rows):
    """The positions of the rows that land."""
    write_contract(workspace, imported.text + "halt_above: 100%\n")
    workspace.accept(workspace.ingest("orders", rows).batch)
    return column(workspace, "SELECT _row - 1 FROM landing.orders ORDER BY 1")


def test_dbt_properties(workspace, tmp_path):
    (file := tmp_path / "schema.yml").write_text(SCHEMA)
    with pytest.raises(ContractError, match="Choose from: customers, orders"):
        import_contract(file)
    imported = import_contract(file, table="orders")
    assert [note.split()[:2] for note in imported.not_carried] == [
        ["status:", "data_type"],
        ["total:", "my_own_test"],
        ["code:", "unique"],
    ]
    write_contract(workspace, "source: customers\nfields: {id: {type: integer}}", "customers")
    workspace.ingest("customers", [{"id": 1}])
    good = {"total": 2.5, "tax": 1, "at": "2025-03-01 10:00:00", "status": "paid", "customer": 1}
    fine = [{}, {"at": None}, {"tax": None, "status": "new"}, {"customer": None}]
    wrong = [{"id": None}, {"id": 0, "tax": 2}, {"total": -1, "tax": -2}, {"total": 2.555}]
    wrong += [{"tax": 3}, {"tax": None}, {"status": "lost"}, {"customer": 2}, {"code": "abcd"}]
    rows = [good | {"id": n} | change for n, change in enumerate(fine + wrong)]
    assert passing(workspace, imported, rows) == [0, 1, 2, 3]


def test_a_versioned_dbt_model_with_a_template(tmp_path):
    (file := tmp_path / "schema.yml").write_text(
        """models:
  - name: orders
    columns:
      - {name: region, data_type: text, tests: [accepted_values: {values: "{{ var('all') }}"}]}
      - {name: fax, data_type: text, tests: [not_null]}
    versions:
      - v: 9
      - {v: 10, columns: [{include: all, exclude: [fax]}, {name: day, data_type: date}]}"""
    )
    imported = import_contract(file)
    fields = parse(imported.text, "").contract.fields
    assert (list(fields), bool(fields["region"].values)) == (["region", "day"], False)
    assert [note.split()[1] for note in imported.not_carried] == ["accepted_values"]


def test_a_pydantic_model(workspace, tmp_path):
    (file := tmp_path / "shop_events.py").write_text(MODELS)
    with pytest.raises(ContractError, match="Line, Order"):
        import_contract(file)
    imported = import_contract(tmp_path / "shop_events.py:Order", "orders")
    assert any("not_on_sunday" in note for note in imported.not_carried)
    assert parse(imported.text, "").contract.sensitive_fields == {"card"}
    good = {"total": 0, "day": "2025-03-01", "at": "2025-03-01T10:00:00", "line": {"price": 1}}
    changes = [{}, {"total": "1.12345"}, {"total": -1}, {"total": "-1"}, {"total": "x"}]
    changes += [{"tip": None}, {"tip": 1.001}, {"tip": "5.01"}, {"day": "2020-01-01"}]
    changes += [{"line": {"price": price}} for price in (0, "999.99", 1000)]
    changes += [{"either": "text"}, {"at": "2025-03-01T10:00:00+02:00"}]
    model, rows, valid = runpy.run_path(file)["Order"], [good | each for each in changes], []
    for position, row in enumerate(rows):
        with suppress(ValueError):
            valid += [position] * bool(model(**row))
    assert passing(workspace, imported, rows) == valid


def test_a_decimal_in_pydantics_json_schema(workspace, tmp_path):
    class Order(BaseModel):
        total: Decimal | None = Field(ge=0)

    (file := tmp_path / "orders.json").write_text(json.dumps(Order.model_json_schema()))
    rows = [{"total": total} for total in (1.5, "1.25", None, -1, "-1", "x")]
    assert passing(workspace, import_contract(file, "orders"), rows) == [0, 1, 2]


def test_exported_sources_carry_the_promises_and_no_password(tmp_path):
    text = sources_yaml(parse(CONTRACT, "").contract, "postgresql://a:s3cret@db/dw?schema=clean")
    assert ("database: dw" in text, "schema: clean" in text, "s3cret" in text) == (
        True,
        True,
        False,
    )
    (tmp_path / "sources.yml").write_text(text)
    back = parse(import_contract(tmp_path / "sources.yml").text, "").contract
    currency = back.fields["currency"]
    assert (back.key, currency.required, currency.values) == (["id"], True, ["EUR", "USD"])


def test_dbt_properties_mean_what_they_do_to_dbt(workspace, tmp_path):
    (file := tmp_path / "schema.yml").write_text(
        """models:
  - name: orders
    columns:
      - {name: a, data_type: text, meta: {pii: yes}, tests: [not_null: {config: {enabled: no}}]}
      - {name: b, data_type: text, config: {meta: {PII: email}}}
      - {name: c, data_type: text, tags: pii}
      - {name: n, data_type: text, meta: {pii: no}, tests: [accepted_values: {values: [Y, N]}]}
      - {name: local, data_type: timestamp_ntz(9)}
      - {name: zoned, data_type: timestamp_ltz}
      - name: state
        data_type: text
        tests: [accepted_values: {values: ["'new'", "'won''t'"], quote: false}]
      - name: size
        data_type: int
        tests: [accepted_values: {values: ["1", "1 + 1"], quote: false}]"""
    )
    imported = import_contract(file)
    assert parse(imported.text, "").contract.sensitive_fields == {"a", "b", "c"}
    fine = [{"n": "Y"}, {"local": "2025-03-01 10:00:00"}, {"state": "won't"}, {"size": 2}]
    wrong = [{"n": "true"}, {"zoned": "2025-03-01 10:00:00"}, {"state": "'new'"}, {"size": 3}]
    assert passing(workspace, imported, fine + wrong) == [0, 1, 2, 3]
