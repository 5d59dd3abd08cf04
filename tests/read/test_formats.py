import gzip
import io
import zipfile
from datetime import UTC, date, datetime
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from driftdesk import ContractError, InputError
from driftdesk.engine.api import InternalWorkspace as Workspace
from support import column, orders, run, write_contract, write_csv

ID = ["id: {type: integer}"]


def parquet(**columns):
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file)
    return file.getvalue()


def zipped():
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("a.csv", "id\n1\n")
        archive.writestr("b.csv", "id\n2\n")
    return file.getvalue()


def test_parquet_keeps_its_own_types(load):
    at = datetime(2025, 3, 4, 5, 6, 7, 8, UTC)
    content = parquet(
        small=pa.array([1], pa.int8()),
        single=pa.array([0.1], pa.float32()),
        money=[Decimal("1.50")],
        day=[date(2025, 3, 4)],
        at=pa.array([at], pa.timestamp("ns", "Asia/Tokyo")),
        local=[datetime(2025, 3, 4, 6, 6, 7, 8)],
        word=pa.array(["a"]).dictionary_encode(),
        to=[{"city": "Oslo", "tags": [1, 2]}],
        nothing=pa.nulls(1),
    )
    fields = [
        *("small: {type: integer}", "single: {type: number}", "money: {type: decimal, scale: 2}"),
        *("day: {type: date}", "at: {type: timestamp}"),
        "local: {type: timestamp, timezone: Europe/Oslo}",
        *("word: {type: string}", "to.city: {type: string}", "to.tags: {type: list}"),
        "nothing: {type: integer}",
    ]
    expected = [(1, 0.1, Decimal("1.50"), at.date(), at, at, "a", "Oslo", "[1,2]", None)]
    assert load(content, fields, "data.parquet")[1] == expected
    assert load(gzip.compress(content), fields, "data.parquet.gz")[1] == expected


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (["1"], "integer"),
        ([1.5], "integer"),
        (pa.array([2**63], pa.uint64()), "integer"),
        ([float("nan")], "number"),
        ([1], "string"),
        ([datetime(2025, 3, 4)], "timestamp"),
        ([datetime(2025, 3, 4, 1, tzinfo=UTC)], "date"),
    ],
)
def test_parquet_is_not_coerced(load, values, kind):
    _, _, failed = load(parquet(x=values), [f"x: {{type: {kind}}}"], "data.parquet")
    assert [(row, rules) for row, _, rules in failed] == [(1, ["type"])]


def test_an_arrow_table_is_archived_replayed_and_skipped_like_a_file(workspace):
    table = pa.Table.from_pylist(orders(1, 10, currency={3: "CAD"}))
    assert workspace.ingest("orders", table).rows.quarantined == 1
    assert workspace.ingest("orders", table).status == "skipped"
    workspace.approve("orders", "currency", ["CAD"])
    assert workspace.replay("orders")[0].rows.landed == 10


def test_standard_input_and_a_folder_of_parts(workspace, tmp_path):
    text = write_csv(tmp_path / "a.csv", orders(1, 5)).read_text()
    assert run("ingest", "orders", "-", input=text, workspace=workspace).returncode == 0
    (folder := tmp_path / "parts").mkdir()
    (folder / "_SUCCESS").touch()
    write_csv(folder / "0.csv", orders(6, 5))
    pq.write_table(pa.Table.from_pylist(orders(10, 5, note={10: "clash"})), folder / "1.parquet")
    assert workspace.ingest("orders", folder).rows.quarantined == 1
    assert column(workspace, "SELECT id FROM landing.orders ORDER BY id") == list(range(1, 15))
    assert column(workspace, "SELECT _row FROM quarantine.orders") == [10**10 + 1]


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (zipped(), "zip archive with a.csv and b.csv"),
        (b"<!DOCTYPE html><title>502</title>", "HTML page"),
        (b"Obj\x01\x04", "damaged"),
        (bytes(range(8)) * 99, "binary file"),
        (parquet(id=range(1000))[:-20], "not a complete Parquet"),
        (gzip.compress(b"id\n" + b"1\n" * 9999)[:-12], "cut off"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_what_cannot_be_read_is_refused_by_name(load, workspace, content, said):
    with pytest.raises(InputError, match=said):
        load(content, ID)
    assert column(workspace, "SELECT count(*) FROM ledger.batches") == [0]


@pytest.mark.parametrize(
    ("limit", "content"),
    [
        ("record_bytes = 100", b"id\n" + b"1" * 101 + b"\n"),
        ("fields = 3", b"id,a,b,c\n"),
        ("fields = 3", b'{"id": 1, "a": {"b": 2, "c": 3, "d": 4}}'),
        ("decompressed_bytes = 1000", parquet(id=[1] * 2000)),
        ("decompressed_bytes = 1000", gzip.compress(b"id\n" + b"1\n" * 1000)),
    ],
    ids=["record", "columns", "keys", "parquet", "gzip"],
)
def test_past_a_limit_the_error_names_its_setting(workspace, tmp_path, limit, content):
    write_contract(workspace, f"source: orders\nfields: {{{ID[0]}}}")
    (workspace.path / "driftdesk.toml").write_text(f"[limits]\n{limit}\n")
    (tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(InputError, match=f"limits.{limit.split()[0]}"):
        Workspace(workspace.path).ingest("orders", tmp_path / "a.csv")


def test_wide_floats_and_decimals_keep_their_value(load):
    wide = Decimal("12345678901234567890.12")
    content = parquet(
        a=pa.array([2.0**30], pa.float32()), b=[2.0**60], c=pa.array([wide], pa.decimal256(76, 2))
    )
    fields = ["a: {type: integer}", "b: {type: integer}", "c: {type: decimal, scale: 2}"]
    assert load(content, fields, "data.parquet")[1] == [(2**30, 2**60, wide)]


def test_records_with_none_of_the_fields_are_held(load, workspace, tmp_path):
    assert load('{"other": 1}', ID, "data.json")[0].status == "held"
    report = load('{"data": [{"id": 1}]}', ID, "data.json")[0]
    assert report.status == "held"
    assert "records: data" in report.findings[0].action
    write_contract(workspace, f"source: s2\nrecords: data\nfields: {{{ID[0]}}}", "s2")
    assert workspace.ingest("s2", tmp_path / "data.json", replaces=report.batch).rows.landed == 1


def test_int96_times_keep_their_year(load):
    times = [datetime(9999, 12, 31, tzinfo=UTC), datetime(1, 1, 1, tzinfo=UTC)]
    pq.write_table(
        pa.table({"a": times}), file := io.BytesIO(), use_deprecated_int96_timestamps=True
    )
    landed = load(file.getvalue(), ["a: {type: timestamp, timezone: UTC}"], "data.parquet")[1]
    assert [time for (time,) in landed] == times


def test_an_odd_parquet_value_is_one_quarantined_row(load):
    content = parquet(
        a=pa.array([b"\xff", b"a", b"a", b"a"]).view(pa.string()),
        b=pa.array([[], [("k", 1), ("k", 2)], [], []], pa.map_(pa.string(), pa.int8())),
        c=pa.array([0, 0, 2**62, 0], pa.timestamp("us", "UTC")),
        d=pa.array([Decimal(0)] * 4, pa.decimal256(76, 20)),
    )
    fields = ["a: {type: string}", "b: {type: json}", "c: {type: timestamp}"]
    _, landed, failed = load(content, [*fields, "d: {type: decimal, scale: 2}"], "data.parquet")
    assert ([row[-1] for row in landed], [row for row, _, _ in failed]) == ([0], [1, 2, 3])


def test_what_a_small_file_expands_to_is_limited(load):
    repeated = pa.DictionaryArray.from_arrays([0] * 300, ["a" * 2**22])
    pq.write_table(
        pa.table({"v": repeated}), file := io.BytesIO(), compression="zstd", store_schema=False
    )
    book = openpyxl.Workbook()
    book.active["A1"], book.active["ZZ1000000"] = "id", 1
    book.save(sparse := io.BytesIO())
    for content in (file, sparse):
        with pytest.raises(InputError, match="expands past"):
            load(content.getvalue(), ID)


def test_a_path_into_a_list_is_an_error(load):
    with pytest.raises(ContractError, match=r"items\[\]\.qty"):
        load('{"items": [{"qty": 1}]}', ["items: {type: list}", "items.qty: {type: integer}"])


def test_damaged_parquet_metadata_is_refused(load):
    content = parquet(id=[1, None])
    optional = b"\x25\x02\x18\x02id"
    with pytest.raises(InputError, match="not a complete Parquet"):
        load(content.replace(optional, b"\x25\x00\x18\x02id"), ID)
