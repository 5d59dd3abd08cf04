import random

import pyarrow as pa
import pytest

from driftdesk import ContractError, InputError
from driftdesk.engine.contract.load import load
from support import query, write_csv, write_jsonl


def day(number, size=150):
    chance = random.Random(number)
    return [
        {
            "order_id": f"o-{number}-{n}",
            "zip": f"{chance.randrange(99999):05d}",
            "account": f"{chance.randrange(999):03d}",
            "customer_id": f"{chance.randrange(50)}.0",
            "country": chance.choice(["NA", "DE", "FR"]),
            "courier": chance.choice(["NA", "Fast post", "Slow post"]),
            "delay": chance.choice(["NA", chance.randrange(60 + number)]),
            "price": f"{chance.uniform(1, 99):.2f}",
            "city": f"town {int(chance.paretovariate(1.5))}",
            "gift": chance.choice(["true", "false"]),
            "born": f"19{chance.randrange(50, 99)}-01-02",
            "placed_at": f"2025-03-{number:02d}T{chance.randrange(24):02d}:00:00+01:00",
        }
        for n in range(size)
    ]


@pytest.fixture
def draft(workspace, tmp_path):
    def draft(*batches, write=write_csv, suffix="csv"):
        files = [write(tmp_path / f"{n}.{suffix}", rows) for n, rows in enumerate(batches)]
        contract = load(workspace.infer("feed", files, overwrite=True)).contract
        assert [workspace.check("feed", file).rows.quarantined for file in files] == [0] * len(
            files
        )
        return contract

    return draft


def test_a_draft_reads_the_samples_as_meant_and_passes_tomorrow(workspace, draft, tmp_path):
    contract = draft(day(1), day(2), day(3))
    assert {name: spec.type for name, spec in contract.fields.items()} == {
        **dict.fromkeys(["order_id", "zip", "account", "country", "courier", "city"], "string"),
        **{"customer_id": "integer", "delay": "integer", "price": "decimal", "gift": "boolean"},
        **{"born": "date", "placed_at": "timestamp"},
    }
    assert {name: spec.values for name, spec in contract.fields.items() if spec.values} == {
        "country": ["DE", "FR", "NA"],
        "courier": ["Fast post", "Slow post"],
    }
    assert (contract.key, contract.key_scope, contract.event_time) == (
        ["order_id"],
        "source",
        "placed_at",
    )
    assert all(spec.min is None and spec.max is None for spec in contract.fields.values())
    report = workspace.ingest("feed", write_csv(tmp_path / "next.csv", day(4)), at="2025-03-05")
    assert report.rows.landed == 150
    nulls = (
        "SELECT count(country) = 150, count(courier) < 150, count(delay) < 150 FROM landing.feed"
    )
    assert query(workspace, nulls) == [(True, True, True)]


def test_a_snapshot_repeats_its_keys_from_batch_to_batch(draft):
    snapshot = [{"sku": f"s{n}", "stock": n % 7} for n in range(30)]
    contract = draft(snapshot, snapshot[::-1])
    assert (contract.key, contract.key_scope) == (["sku"], "batch")


@pytest.mark.parametrize("name", ["row_number", "Sl No", "Unnamed: 0"])
def test_a_row_number_is_no_key(draft, name):
    rows = [{name: n + 1, "city": f"c{n % 7}", "stock": n * n % 11} for n in range(30)]
    assert draft(rows, rows).key == []


def test_a_word_in_its_name_does_not_make_an_amount_a_code(draft):
    rows = [{"phone_calls": n % 9, "zip_population": 900 + n, "zip_code": 10001} for n in range(30)]
    assert [spec.type for spec in draft(rows).fields.values()] == ["integer", "integer", "string"]


def test_one_null_in_a_field_drafted_as_required_holds_no_batch(workspace, tmp_path):
    rows = [{"dam": f"d{n}", "level": n + 0.5} for n in range(24)]
    workspace.infer("dams", [write_csv(tmp_path / "sample.csv", rows)])
    report = workspace.ingest("dams", [*rows[:9], {"dam": "x", "level": None}])
    assert (report.status, report.rows.quarantined) == ("landed", 1)


def test_nested_json_keeps_its_types_and_rare_fields(draft):
    rows = [
        {"to": {"zip": "123"}, "ts": 1741089600000 + n, "tags": [n], "mixed": [n, "a"][n % 2]}
        for n in range(300)
    ]
    rows += [rows[0] | {"to": None, "rare": 2**70}]
    contract = draft(rows, write=write_jsonl, suffix="jsonl")
    assert {name: spec.type for name, spec in contract.fields.items()} == {
        "to.zip": "string",
        "ts": "timestamp",
        "tags": "list",
        "mixed": "json",
        "rare": "decimal",
    }


@pytest.mark.parametrize(
    ("texts", "kind", "formats"),
    [
        (["03/04/2025", "05/06/2025"], "string", []),
        (["03/04/2025", "13/04/2025"], "date", ["%d/%m/%Y"]),
        (["1/22/20 17:00", "2020-02-02T18:03:05"], "timestamp", ["%m/%d/%y %H:%M"]),
    ],
)
def test_the_order_of_day_and_month_is_never_guessed(draft, texts, kind, formats):
    spec = draft([{"when": text} for text in texts]).fields["when"]
    assert (spec.type, spec.formats) == (kind, formats)


def test_infer_never_overwrites_unasked_and_needs_rows(workspace, tmp_path):
    with pytest.raises(ContractError, match="--force"):
        workspace.infer("orders", write_csv(tmp_path / "a.csv", day(1)))
    (tmp_path / "empty.csv").write_text("a,b\n")
    with pytest.raises(InputError, match="no records"):
        workspace.infer("feed", tmp_path / "empty.csv")


def test_an_odd_value_that_every_delivery_has_keeps_its_column_text(draft):
    rows = [{"added": f"2020-01-{n:02d}"} for n in range(1, 29)] + [{"added": "2009"}]
    assert draft(rows, rows[1:], rows[2:]).fields["added"].type == "string"


@pytest.mark.parametrize(
    ("value", "kind", "landed"),
    [
        ("soon", "string", "soon"),
        (7, "integer", "7"),
        ("2025-03-02", "date", "2025-03-02"),
        ("31/03/2025", "date", "2025-03-31"),
        ({"a": 1}, "json", '{"a":1}'),
    ],
)
def test_a_field_with_no_values_asks_for_its_type_when_they_come(workspace, value, kind, landed):
    def rows(first, closed):
        return [{"id": n, "closed": closed if n % 3 else None} for n in range(first, first + 30)]

    assert "closed: {type: unknown}" in workspace.infer("s", [rows(0, None)]).read_text()
    assert workspace.ingest("s", rows(0, None)).rows.landed == 30
    report = workspace.ingest("s", rows(30, value))
    [finding] = report.findings
    assert (report.status, finding.fix.edits[0].value) == ("held", kind)
    assert "closed has its first values" in finding.message
    workspace.fix(report.batch)
    found = workspace.sql("SELECT count(*) AS n, max(closed)::VARCHAR AS v FROM landing.s")
    assert found.to_pylist() == [{"n": 60, "v": landed}]


def test_a_column_with_no_values_has_the_type_that_its_file_declares(workspace):
    kinds = {"a": pa.int32(), "b": pa.string(), "c": pa.null(), "d": pa.timestamp("us", "UTC")}
    table = pa.table({name: pa.nulls(3, kind) for name, kind in kinds.items()})
    fields = workspace.draft("s", [table]).document.contract.fields
    assert [spec.type for spec in fields.values()] == ["integer", "string", "unknown", "timestamp"]
