import gzip
import json
from importlib.resources import files
from pathlib import Path

import jsonschema
import pytest
import yaml

from driftdesk.engine.contract.load import load as load_contract
from driftdesk.engine.contract.load import parse
from driftdesk.engine.exchange.convert import export_odcs, import_contract
from driftdesk.engine.model.errors import ContractError

SCHEMAS = {
    "3.1": gzip.decompress(
        Path(__file__).with_name("data").joinpath("odcs-3.1.0.schema.json.gz").read_bytes()
    ),
    "3.2": files("open_data_contract_standard").joinpath("schema.json").read_bytes(),
}
FOREIGN = """
apiVersion: v3.2.0
kind: DataContract
id: 53581432-6c55-4ba2-a65f-72344a91553a
version: 2.1.0
team: {name: logistics}
slaProperties:
  - {property: frequency, value: 1, unit: d}
  - {property: retention, value: 3, unit: y}
schema:
  - name: Parcel Scans
    quality:
      - {metric: rowCount, mustBeGreaterThan: 100}
      - type: sql
        name: joins
        query: SELECT count(*) FROM {object} WHERE id IN (FROM x)
        mustBe: 0
    properties:
      - {name: id, logicalType: string, primaryKey: true, required: true}
      - name: depot
        logicalType: string
        physicalName: dpt
        unique: true
        logicalTypeOptions: {maxLength: 3, format: email, pattern: "^(?!x)"}
        relationships: [{to: depots.code}]
      - name: state
        logicalType: string
        enum: [{value: in}, {value: out}]
        quality: [{metric: nullValues, mustBe: 0}, {type: text, description: Set by the scanner.}]
      - name: weight
        logicalType: number
        physicalType: DECIMAL(6,3)
        quality:
          - {type: sql, query: "SELECT COUNT(*) FROM {object} WHERE {property} > 30", mustBe: 0}
      - {name: floor, logicalType: integer, logicalTypeOptions: {format: u8, exclusiveMaximum: 10}}
      - name: day
        logicalType: date
        logicalTypeOptions: {format: dd/MM/yyyy, minimum: "2020-01-01"}
      - {name: clock, logicalType: time}
"""


def imported(tmp_path, text, **options):
    (tmp_path / "odcs.yaml").write_text(text)
    return import_contract(tmp_path / "odcs.yaml", **options)


@pytest.mark.parametrize("release", SCHEMAS)
def test_an_export_is_valid_and_comes_back_whole(everything, tmp_path, release):
    contract = load_contract(everything).contract
    text = export_odcs(contract, release)

    # PyYAML reads YAML 1.1, as many of the standard's tools do.
    jsonschema.validate(yaml.safe_load(text), json.loads(SCHEMAS[release]))
    back = imported(tmp_path, text)

    assert back.not_carried == []
    assert parse(back.text).contract == contract
    assert list(parse(back.text).contract.fields) == list(contract.fields)


@pytest.mark.parametrize(
    "body",
    [
        "fields: {a: {type: string, pattern: x, required: true}, a.b: {type: integer}}",
        "fields: {'a\\b': {type: string, unit: x}, 'c.': {type: date}}\nkey: 'a\\b'",
        "version: 0\nfields: {map: {type: string, values: [], description: ''}}",
        "fields: {'é \"x': {type: decimal, scale: 9, max: 12345678901234567890.123456789}}",
        "fields: {n: {type: number, values: ['1.0', '1', '1e3'], min: 1e-9}}\ncadence: 1.50h",
        "fields: {'m[][]': {type: json}, 'm[][].k': {type: string, map: {}, required: true}}",
        "fields: {a: {type: string}}\nrules: {r: \"a = ') ' -- why\\n\"}",
    ],
)
def test_awkward_contracts_come_back_too(tmp_path, body):
    contract = parse(f"source: 1st-Feed\n{body}").contract
    text = export_odcs(contract, "3.2")
    jsonschema.validate(yaml.safe_load(text), json.loads(SCHEMAS["3.2"]))
    assert parse(imported(tmp_path, text).text).contract == contract


def test_what_the_standard_can_say_is_said_its_way_and_can_be_edited(everything, tmp_path):
    document = yaml.safe_load(export_odcs(load_contract(everything).contract, "3.2"))
    table = document["schema"][0]
    amount = next(each for each in table["properties"] if each["name"] == "amount")
    assert amount["customProperties"] == [{"property": "driftdesk", "value": {"unit": "EUR"}}]
    assert table["relationships"][0]["to"] == ["shops.id"]
    amount["logicalTypeOptions"]["maximum"] = 5
    del table["quality"][1]

    contract = parse(imported(tmp_path, json.dumps(document)).text).contract

    assert (contract.fields["amount"].max, list(contract.rules)) == (5, ["covers_net"])


def test_a_foreign_contract_lists_each_rule_it_leaves(tmp_path):
    jsonschema.validate(yaml.safe_load(FOREIGN), json.loads(SCHEMAS["3.2"]))
    result = imported(tmp_path, FOREIGN)
    contract = parse(result.text).contract
    fields = contract.fields

    assert (contract.source, contract.version, contract.cadence) == ("parcel_scans", 2, "1d")
    assert (contract.key, contract.owner.team) == (["id"], "logistics")
    assert (fields["state"].values, fields["state"].required) == (["in", "out"], True)
    assert (fields["weight"].sql_type, fields["depot"].aliases) == ("DECIMAL(6,3)", ["dpt"])
    assert (fields["floor"].min, fields["floor"].max, fields["day"].formats) == (0, 9, ["%d/%m/%Y"])
    assert contract.rules["weight_rule"].check == '("weight" > 30) IS NOT TRUE'
    assert contract.references["in_depots"].match == {"depot": "code"}
    left = ["email", "text", "time", "second key", "rowCount", "retention", "RE2", "joins"]
    assert len(result.not_carried) == len(left)
    assert all(word in note for word, note in zip(left, result.not_carried, strict=True))


def test_one_of_several_tables_is_chosen(tmp_path):
    text = FOREIGN + "  - {name: depots, properties: [{name: code, logicalType: string}]}\n"
    with pytest.raises(ContractError, match="--table Parcel Scans or depots"):
        imported(tmp_path, text)
    assert list(parse(imported(tmp_path, text, table="depots").text).contract.fields) == ["code"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("apiVersion: v2.2.2\nkind: DataContract", "only version 3"),
        ("apiVersion: v3.1.0\nkind: DataContract", "no `schema`"),
        ("apiVersion: v3.1.0\nschema: [{properties: []}]", "'name' is missing"),
        ("apiVersion: v3.1.0\nschema: [{name: a}]", "describes no fields"),
        ("a: [", "not valid YAML"),
        ('[{"id": 1}]', "neither an ODCS contract nor a JSON Schema"),
    ],
)
def test_a_file_that_cannot_be_imported(tmp_path, text, message):
    with pytest.raises(ContractError, match=message):
        imported(tmp_path, text)


def test_an_edited_limit_wins_over_the_exact_digits_kept_beside_it(tmp_path):
    text = "source: s\nfields: {x: {type: decimal, scale: 2, max: '9999999999999999.99'}}\n"
    document = yaml.safe_load(export_odcs(parse(text).contract, "3.1"))
    document["schema"][0]["properties"][0]["logicalTypeOptions"]["maximum"] = 100
    (tmp_path / "s.yaml").write_text(yaml.safe_dump(document))
    assert parse(import_contract(tmp_path / "s.yaml").text).contract.fields["x"].max == 100
