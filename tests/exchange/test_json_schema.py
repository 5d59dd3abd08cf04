import json
import re
from datetime import datetime
from pathlib import Path
from typing import Literal

import jsonschema
import pytest
from pydantic import BaseModel, Field
from ruamel.yaml import YAML

import driftdesk.engine.exchange
from driftdesk.engine.contract.load import parse
from driftdesk.engine.exchange.convert import import_contract
from driftdesk.engine.exchange.editor_schema import editor_schema
from support import column, write_contract, write_jsonl


class Line(BaseModel):
    sku: str = Field(pattern=r"^s-\d+$")
    count: int = Field(gt=0)


class Address(BaseModel):
    country: Literal["NO", "SE"]


class ShopOrder(BaseModel):
    id: int
    placed_at: datetime
    price: float = Field(gt=0, multiple_of=0.01)
    note: str | None = Field(default=None, max_length=5)
    ship_to: Address
    bill_to: Address | None = None
    lines: list[Line] = Field(min_length=1)
    tags: set[str] = set()
    parent: "ShopOrder | None" = None


def imported(tmp_path, schema):
    (tmp_path / "thing.schema.json").write_text(json.dumps(schema))
    return import_contract(tmp_path / "thing.schema.json")


def test_a_pydantic_model_and_its_contract_refuse_the_same_rows(workspace, tmp_path):
    result = imported(tmp_path, ShopOrder.model_json_schema())
    good = {"id": 0, "placed_at": "2030-01-01T00:00:00Z", "price": 19.99}
    good |= {"ship_to": {"country": "NO"}, "lines": [{"sku": "s-1", "count": 1}]}
    faults = [
        {"price": 0},
        {"price": 1.005},
        {"note": "too long"},
        {"ship_to": {}},
        {"bill_to": {"country": "DK"}},
        {"lines": []},
        {"lines": [{"sku": "s-1", "count": 0}]},
        {"lines": [{"sku": "xs-1", "count": 1}]},
        {"tags": None},
    ]
    for fault in faults:
        with pytest.raises(ValueError, match="validation error"):
            ShopOrder(**good | fault)
    rows = [good, good | {"note": None}, *(good | fault for fault in faults)]
    write_contract(workspace, result.text, "shop_order")

    workspace.ingest("shop_order", write_jsonl(tmp_path / "rows.jsonl", rows))

    refused = column(workspace, "SELECT _row FROM quarantine.shop_order ORDER BY 1")
    assert refused == list(range(3, len(rows) + 1))
    assert [note.split()[:2] for note in result.not_carried] == [
        ["bill_to.country:", "required"],
        ["tags:", "uniqueItems"],
        ["parent:", "$ref"],
    ]


@pytest.mark.parametrize("pattern", ["^a$", "a", "^a|b$", "^(a|b)", "[$|]$", r"a\$"])
def test_a_pattern_matches_where_it_did(tmp_path, pattern):
    schema = {"properties": {"x": {"type": "string", "pattern": pattern}}}
    ours = parse(imported(tmp_path, schema).text).contract.fields["x"].pattern
    for text in ("a", "b", "ax", "xa", "xb", "x|", "a$x", ""):
        assert bool(re.fullmatch(ours, text)) == bool(re.search(pattern, text)), text


def test_every_keyword_without_an_equivalent_is_listed(tmp_path):
    schema = {
        "allOf": [{"properties": {"a": {"type": "integer"}}}, {"required": ["a"]}],
        "properties": {
            "either": {"anyOf": [{"type": "integer"}, {"type": "string"}]},
            "remote": {"$ref": "other.json"},
            "_row": {"type": "integer"},
        },
        "additionalProperties": False,
        "dependentRequired": {"a": ["either"]},
    }
    result = imported(tmp_path, schema)
    contract = parse(result.text).contract
    assert (contract.source, contract.fields["a"].required) == ("thing", True)
    keywords = ["anyOf", "$ref", "additionalProperties", "dependentRequired", "_row"]
    assert [note.split()[1] for note in result.not_carried] == keywords


def test_the_shipped_schema_is_current():
    shipped = Path(driftdesk.engine.exchange.__file__).with_name("contract.schema.json")
    assert shipped.read_text() == editor_schema(), f"Run: driftdesk contract schema -o {shipped}"


def test_the_schema_describes_every_setting_and_accepts_what_the_loader_does(everything):
    schema = json.loads(editor_schema())
    for section in (schema, *schema["$defs"].values()):
        assert [n for n, each in section["properties"].items() if "description" not in each] == []
    # An editor sees a date as text.
    written = json.loads(json.dumps(YAML(typ="safe", pure=True).load(everything), default=str))
    jsonschema.validate(written, schema)
    written["fields"]["net"]["on_fail"] = "hold"
    with pytest.raises(jsonschema.ValidationError, match="on_fail"):
        jsonschema.validate(written, schema)
