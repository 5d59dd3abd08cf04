"""`validate` is the gate of `ingest`, with the rows handed back."""

import io
import pickle
import random
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import driftdesk
from driftdesk import BatchHeld, ContractError, InputError, Workspace
from driftdesk.engine.exchange.settings import yaml_of

ORDERS = {
    "source": "orders",
    "key": ["id"],
    "halt_above": "50%",
    "fields": {
        "id": {"type": "integer", "required": True},
        "amount": {"type": "decimal", "scale": 2, "min": 0},
        "currency": {"type": "string", "values": ["EUR", "USD"], "map": {"eur": "EUR"}},
    },
}
ROWS = [
    {"id": 1, "amount": 1.5, "currency": "eur"},
    {"id": 2, "amount": -1.0, "currency": "CAD"},
    {"id": 3, "amount": None, "currency": "USD"},
    {"id": 1, "amount": 1.5, "currency": "EUR"},
    {"id": 3, "amount": 9.0, "currency": "USD"},
]
GOOD = [
    {"id": 1, "amount": Decimal("1.50"), "currency": "EUR"},
    {"id": 3, "amount": None, "currency": "USD"},
]
KINDS = {
    "polars": pl.DataFrame,
    "lazy": pl.LazyFrame,
    "arrow": pa.Table.from_pylist,
    "dicts": list,
    "pandas": pd.DataFrame,
}


def records(frame):
    if isinstance(frame, pd.DataFrame):
        rows = frame.astype(object).where(frame.notna(), None).to_dict("records")
        own = "_reasons" in frame.columns
        return [
            row | {"_index": i} if own else row for i, row in zip(frame.index, rows, strict=True)
        ]
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return frame.lazy().collect().to_dicts()
    return frame if isinstance(frame, list) else frame.to_pylist()


def rules(bad):
    return [[(r["field"], r["rule"]) for r in row["_reasons"]] for row in records(bad)]


def with_contracts(folder, *contracts):
    workspace = Workspace.create(folder)
    for contract in contracts:
        (folder / "contracts" / f"{contract['source']}.yaml").write_text(yaml_of(contract))
    return workspace


@pytest.mark.parametrize("kind", KINDS)
def test_rows_come_back_in_the_callers_kind_of_frame(kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = KINDS[kind](ROWS)
    result = driftdesk.validate(frame, ORDERS)
    assert {type(part) for part in (result.good, result.bad, result.discarded)} == {type(frame)}
    assert records(result.good) == GOOD
    assert [(row["_index"], row["amount"]) for row in records(result.bad)] == [(1, -1.0), (4, 9.0)]
    assert rules(result.bad) == [[("amount", "min"), ("currency", "values")], [("id", "key")]]
    assert [row["currency"] for row in records(result.discarded)] == ["EUR"]
    assert result.ok
    assert list(tmp_path.iterdir()) == []


def _drawn(seed):
    """Draw a contract, and rows of which some break it in each way that there is."""
    draw = random.Random(seed)
    start = datetime(2025, 3, 4, tzinfo=UTC)
    columns = {
        "id": ({"type": "integer", "required": True}, lambda n: n, [None, 0, 1, 2]),
        "size": ({"type": "integer", "max": 50}, lambda n: draw.randrange(50), [None, 99]),
        "price": ({"type": "decimal", "scale": 1, "min": 0}, lambda n: n / 2, [None, -1.0]),
        "share": ({"type": "number", "max": 1}, lambda n: draw.random(), [None, 7.5]),
        "code": ({"type": "string", "pattern": "c[0-9]+"}, lambda n: f"c{n}", [None, "", "n/a"]),
        "unit": ({"type": "string", "values": ["kg", "g"]}, lambda n: "kg", ["KG", "lb", "n/a"]),
        "paid": ({"type": "boolean", "nullable": False}, lambda n: n % 2 == 0, [None]),
        "at": ({"type": "timestamp"}, lambda n: start + timedelta(minutes=n), [None]),
    }
    contract = {"source": "s", "fields": {name: dict(own[0]) for name, own in columns.items()}}
    choices = [
        {"key": ["id"]},
        {"key": ["code", "id"]},
        {"null_tokens": ["n/a"]},
        {"halt_above": "60%"},
        {"rules": {"small": {"check": "size < 45", "on_fail": "quarantine"}}},
        {"rules": {"cheap": {"check": "price < 20", "on_fail": "hold"}}},
        {"drift": {"rows": {"min": 50, "on_fail": "hold"}}},
    ]
    for choice in draw.sample(choices, 3):
        contract |= choice
    spoiled = draw.choice([0, 0.004, 0.04])
    rows = [
        {
            name: draw.choice(odd) if draw.random() < spoiled else usual(number)
            for name, (_, usual, odd) in columns.items()
        }
        for number in range(draw.choice([30, 120]))
    ]
    rows += draw.sample(rows, draw.choice([0, 2]))
    match seed % 8:
        case 0:
            rows[3]["price"] = 0.125
        case 1:
            rows = [{name.replace("size", "sizes"): row[name] for name in row} for row in rows]
        case 2:
            contract["fields"]["unit"]["map"] = {"KG": "kg"}
        case 3:
            contract |= {"key": ["id"], "on_repeat": "latest", "on_absent": "keep"}
            rows.append(rows[5] | {"code": "__debezium_unavailable_value"})
        case 4:
            contract["fields"]["size"]["aliases"] = ["old_size"]
            rows = [row | {"size": None, "old_size": row["size"]} for row in rows]
        case 5:
            rows = [row | {"note": draw.choice(["a", "n/a", None])} for row in rows]
        case 6:  # Renamed in a few rows, or in all.
            name, moved = ("paid", rows[:2]) if seed < 8 else ("size", rows)
            rows = [
                row
                | ({name: None, f"{name}_2": row[name]} if row in moved else {f"{name}_2": None})
                for row in rows
            ]
    return contract, rows


@pytest.mark.parametrize("seed", range(24))
def test_validate_and_ingest_agree_on_every_row_and_reason(seed, tmp_path):
    contract, rows = _drawn(seed)
    frame = list(KINDS.values())[seed % len(KINDS)](rows)
    workspace = with_contracts(tmp_path, contract)
    results = [driftdesk.validate(frame, contract), workspace.validate("s", frame)]
    report = workspace.ingest("s", frame)
    if not report.ok:
        workspace.accept(report.batch)
    landed = workspace.sql("FROM landing.s ORDER BY _row").select(list(contract["fields"]))
    failed = workspace.sql("SELECT _row - 1, reasons FROM quarantine.s ORDER BY _row")

    def alarms(report):
        return [(finding.kind, finding.message) for finding in report.findings if finding.alarming]

    def reasons(found):
        return [{**r, "message": r["message"].replace(report.batch, "this batch")} for r in found]

    for result in results:
        good = [{name: row[name] for name in contract["fields"]} for row in records(result.good)]
        assert good == landed.to_pylist()
        assert [(row["_index"], row["_reasons"]) for row in records(result.bad)] == [
            (index, reasons(found)) for index, found in map(dict.values, failed.to_pylist())
        ]
        parts = (result.good, result.bad, result.discarded)
        assert sum(len(records(part)) for part in parts) == len(rows)
        assert (result.ok, result.report.rows) == (report.ok, report.rows)
        assert alarms(result.report) == alarms(report)


@pytest.mark.parametrize("kind", KINDS)
def test_no_column_is_lost(kind):
    fields = {"id": {"type": "integer", "min": 0, "aliases": ["key"]}}
    fields |= {name: {"type": "integer"} for name in ("whole.x", "part.x")}
    others = {"part": {"x": 2, "y": 3}, "a.b": 0.5, "_index": "logs"}
    rows = [{"key": key, "whole": {"x": 1}, **others} for key in (-1, 7)]
    result = driftdesk.validate(KINDS[kind](rows), {"fields": fields, "halt_above": "50%"})
    good = result.good.to_dict("records") if kind == "pandas" else records(result.good)
    assert good == [{"id": 7, "whole.x": 1, "part.x": 2, **others}]
    [bad] = records(result.bad)
    assert rules(result.bad) == [[("id", "min")]]
    assert kind == "pandas" or (bad["_index#2"], bad["_index"]) == ("logs", 0)
    assert "a.b is new, with a value in 100% of rows" in str(result).replace("\\", "")


def test_nor_is_a_column_of_a_file():
    text = b"note,id,amount\nfirst,1,-1\nsecond,2,1\n,3,1\n"
    good = driftdesk.validate(io.BytesIO(text), ORDERS).good
    assert good.select(["id", "note"]).to_pydict() == {"id": [2, 3], "note": ["second", ""]}


def test_an_undeclared_column_needs_no_profile(monkeypatch):
    monkeypatch.delattr("driftdesk.engine.gate.measure.profile_of")
    runs = pa.compute.run_end_encode(pa.array([5] * 5))
    frame = pa.Table.from_pylist(ROWS).append_column("run", runs)
    assert driftdesk.validate(frame, ORDERS).good["run"].to_pylist() == [5, 5]


@pytest.mark.parametrize("kind", KINDS)
def test_a_sensitive_value_in_another_column_is_masked(kind):
    rows = [{"ssn": f"{100 + n}-45-6789", "city": "Rome"} for n in range(50)]
    rows[7] = {"ssn": None, "city": rows[7]["ssn"]}
    fields = {"ssn": {"type": "string", "sensitive": True}}
    fields["city"] = {"type": "string", "values": ["Rome"]}
    result = driftdesk.validate(KINDS[kind](rows), {"fields": fields})
    assert len(records(result.bad)) == 1
    assert "6789" not in str(result) + result.report.model_dump_json()


def test_a_file_gives_arrow_tables_with_the_cells_as_written(tmp_path):
    text = 'id,amount,Currency\n1,1.5,EUR\n2,"1,5",EUR\n3,1,EUR,extra\n4,2,USD\n'
    (tmp_path / "orders.csv").write_text(text)
    (tmp_path / "orders.yaml").write_text(yaml_of(ORDERS))
    for data in (tmp_path / "orders.csv", io.BytesIO(text.encode())):
        result = driftdesk.validate(data, tmp_path / "orders.yaml")
        assert result.good["id"].to_pylist() == [1, 4]
        assert rules(result.bad) == [[("amount", "type")], [(None, "malformed")]]
        assert result.bad.select(["_row", "amount", "Currency"]).to_pylist() == [
            {"_row": 3, "amount": "1,5", "Currency": "EUR"},
            {"_row": 4, "amount": None, "Currency": None},
        ]
        assert result.bad["_payload"][1].as_py() == "3,1,EUR,extra"


def test_a_workspace_adds_its_keys_and_its_other_sources(tmp_path):
    reference = {"source": "currencies", "match": "currency", "on_fail": "quarantine"}
    orders = ORDERS | {"halt_above": "100%", "references": {"known": reference}}
    currencies = {"source": "currencies", "fields": {"currency": {"type": "string"}}}
    workspace = with_contracts(tmp_path, orders, currencies)
    workspace.ingest("currencies", [{"currency": "EUR"}])
    first = pd.DataFrame({"id": [1], "amount": [5], "currency": ["EUR"]})
    workspace.ingest("orders", first)
    log = workspace.log()

    frame = pd.DataFrame({"id": [1, 2, 3], "amount": 1, "currency": ["EUR", "USD", "EUR"]})
    result = workspace.validate("orders", frame)
    assert rules(result.bad) == [[("id", "key")], [("currency", "rule:known")]]
    assert len(workspace.validate("orders", first).good) == 1  # Though `ingest` would skip it.
    assert workspace.log() == log

    alone = driftdesk.validate(frame, orders)
    assert len(alone.good) == 3
    assert "known was not run, as it needs the landed rows of currencies" in str(alone)


def test_a_held_batch_raises_until_it_is_released(tmp_path):
    contract = ORDERS | {"halt_above": "5%"}
    result = driftdesk.validate(ROWS, contract)
    assert (result.ok, result.good) == (False, GOOD)
    with pytest.raises(BatchHeld, match=r"orders: the batch would be held .*'CAD'") as raised:
        result.raise_if_held()
    assert pickle.loads(pickle.dumps(raised.value)).report == result.report

    workspace = with_contracts(tmp_path, contract)
    for words in ("b-000001 is held", "b-000001 is still held"):
        with pytest.raises(BatchHeld, match=words):
            workspace.ingest("orders", ROWS, id="run-1").raise_if_held()
    workspace.accept("1")
    assert workspace.ingest("orders", ROWS, id="run-1").ok
    assert not workspace.retract("1", why="a test").reports[0].ok


def test_a_report_shows_data_only_as_text_and_masks_it():
    fields = {
        "tag": {"type": "string", "values": ["a"]},
        "card": {"type": "string", "pattern": "x", "sensitive": True},
    }
    result = driftdesk.validate([{"tag": "<b>\x1b", "card": "4111"}], {"fields": fields})
    text, page = repr(result), result._repr_html_()
    assert text.splitlines()[0] == "data: the batch would be held (1 row: 1 quarantined)."
    assert "<b>\\x1b" in text
    assert "<table>" in page and "&lt;b&gt;\\x1b" in page
    assert "4111" not in text + page
    assert result.bad[0]["card"] == "4111"


def test_mistakes_are_named():
    with pytest.raises(ContractError, match=r"^contract: fields\.id\.type: .*integer"):
        driftdesk.validate(ROWS, {"fields": {"id": {"type": "integr"}}})
    with pytest.raises(ContractError, match="a path or a dict"):
        driftdesk.validate("orders.yaml", pd.DataFrame(ROWS))
    with pytest.raises(InputError, match="no file"):
        driftdesk.validate("missing.csv", ORDERS)


def test_the_contract_commands_are_functions():
    narrower = ORDERS | {"version": 2, "fields": {"id": ORDERS["fields"]["id"]}}
    assert driftdesk.contract_diff(ORDERS, narrower).breaks_consumers
    assert driftdesk.contract_diff([ORDERS, ORDERS], ORDERS).compatibility == "full"
    assert driftdesk.contract_test(ORDERS, pl.DataFrame(ROWS[:1])).passed
    failed = driftdesk.contract_test(ORDERS, ROWS[:2])
    names = [case.name for case in failed.cases if case.outcome == "failed"]
    assert (bool(failed), names) == (False, ["field amount", "field currency"])
