import gzip
from decimal import Decimal

import pyarrow as pa
import pytest

from driftdesk import InputError
from driftdesk.engine.model.settings import Limits
from driftdesk.engine.read import stream
from driftdesk.engine.read.formats import open_records
from driftdesk.engine.read.records import Layout

FIELDS = [
    "id: {type: integer, required: true}",
    "city_name: {type: string}",
    "price: {type: decimal, scale: 2}",
]
CLEAN = "id,city_name,price\n1,Zürich,1.50\n2,Köln,20.25\n"
ROWS = [(1, "Zürich", Decimal("1.50")), (2, "Köln", Decimal("20.25"))]

RESAVED = {
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-be"),
    "windows-1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": "id,city_name,price\r\n1,Zürich,1.50\r2,Köln,20.25",
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "sep=": "sep=|\n" + CLEAN.replace(",", "|"),
    "titles": "Weekly export,,\nMade on 4 March\n\n" + CLEAN,
    "blank rows": CLEAN.replace("\n2", "\n\n,,\n  \n2") + "\n\n",
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "trailing delimiters in rows": CLEAN.replace("0\n", "0,,\n"),
    "trailing delimiter in the header": CLEAN.replace("price", "price,"),
    "all quoted": '"id","city_name","price"\n"1","Zürich","1.50"\n"2","Köln","20.25"\n',
    "spaces after delimiters": 'id, city_name, price\n1, "Zürich", 1.50\n2, Köln, 20.25\n',
    "reordered": "price,id,city_name\n1.50,1,Zürich\n20.25,2,Köln\n",
    "respelt header": CLEAN.replace("id,city_name,price", " ID ,City Name,PRICE"),
    "respelt numbers": "id,city_name,price\n1.0,Zürich, 1.5 \n2e0,Köln,2.025e1\n",
    "gzip": gzip.compress(CLEAN.encode()),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
}


def test_a_resaved_file_lands_the_same_rows(load):
    for name, content in RESAVED.items():
        report, landed, failed = load(content, FIELDS)
        assert (name, landed, failed, report.rows.read) == (name, ROWS, [], 2)


def test_a_record_is_numbered_by_the_line_it_starts_on(load):
    _, landed, failed = load('id,city_name,price\n1,"a\r\n\nb, ""c""",1\n\nx,d,2\r\n', FIELDS)
    assert landed == [(1, 'a\r\n\nb, "c"', 1)]
    assert failed == [(6, b"x,d,2", ["type"])]


@pytest.mark.parametrize("second", ["5,e,5", '5,"e",5', '5,e",5', '5,"e,5'])
def test_a_stray_quote_swallows_nothing(load, second):
    report, landed, failed = load(
        f'id,city_name,price\n1,a,1\n2,"b,2\n3,c,3\n4,d,4\n{second}\n6,f,6\n', FIELDS
    )
    assert failed[0] == (3, b'2,"b,2', ["malformed"])
    assert {1, 3, 4, 6} <= {row[0] for row in landed}
    assert report.rows.read == 6


def test_a_ragged_or_undecodable_line_is_one_quarantined_row(load):
    content = "id,city_name,price\n1,é,1\n2,b\n3,c,3,x\n".encode() + b"4,\xff,4\n5,e,5\n"
    _, landed, failed = load(content, FIELDS)
    assert [row[0] for row in landed] == [1, 5]
    assert [raw for _, raw, _ in failed] == [b"2,b", b"3,c,3,x", b"4,\xff,4"]


@pytest.mark.parametrize("content", ["", "\n", "id,city_name,price", "id,city_name,price\n"])
def test_an_empty_file_is_a_batch_of_no_rows(load, content):
    assert load(content, FIELDS)[0].rows.read == 0


def test_a_repeated_header_is_refused_until_the_contract_settles_it(load):
    content = "id,price,Price\n1,2,3\n"
    with pytest.raises(InputError, match=r"Price#2.*csv\.columns"):
        load(content, FIELDS)
    assert load(content, [*FIELDS, '"Price#2": {type: integer}'])[1] == [(1, None, 2, 3)]
    named = "csv: {columns: [id, old, price]}"
    assert load(content, FIELDS, extra=named)[1] == [(1, None, 3)]


def test_a_file_without_a_header_is_read_by_position(load):
    extra = "csv: {header_row: 0, columns: [id, city_name, price]}"
    assert load(CLEAN.split("\n", 1)[1], FIELDS, extra=extra)[1] == ROWS


def test_a_separator_that_could_be_either_is_not_guessed(load):
    content, fields = "id;price\n1;1,234\n", ["price: {type: number}"]
    assert load(content, fields)[1] == []
    assert load(content, fields, extra='csv: {decimal: ","}')[1] == [(1.234,)]
    assert load(content, fields, extra='csv: {thousands: ","}')[1] == [(1234,)]
    assert load("id;price\n1;1,5\n2;1.234\n", fields)[1] == [(1.5,)]


def test_records_above_the_header_are_quarantined_and_not_skipped(load):
    report, landed, failed = load("1,a,1\n2,,2\nid,city_name,price\n4,d,4\n", FIELDS)
    assert (report.rows.read, len(landed)) == (3, 1)
    assert failed == [(1, b"1,a,1", ["malformed"]), (2, b"2,,2", ["malformed"])]


@pytest.mark.parametrize(
    "text", ["Call first\nThanks, Ann, Accounts", "12 High St, Flat 2\nLeeds, UK", "a,b\nc,d"]
)
def test_prose_over_several_lines_is_one_value(load, text):
    assert load(f'id,city_name,price\n1,"{text}",1\n', FIELDS)[1] == [(1, text, 1)]


def test_a_point_or_a_comma_that_could_mark_thousands_is_not_guessed(load):
    fields = ["price: {type: number}"]
    report, landed, _ = load("id;price\n1;1.000\n2;950\n", fields)
    assert (landed, report.violations[0].values) == ([(950,)], {"1.000": 1})
    assert load("id;price\n1;1.000\n2;9.5\n", fields)[1] == [(1,), (9.5,)]
    assert load('id,price\n1,"1,234"\n2,"12,50"\n3,"5,000"\n', fields)[1] == []


@pytest.mark.parametrize(
    ("content", "said"),
    [("Internal Server Error\n", "none of"), ("City Name,city-name\n", "either")],
)
def test_a_header_that_cannot_be_ours_is_refused(load, content, said):
    with pytest.raises(InputError, match=said):
        load(content, FIELDS)


def findings(report):
    return {finding.kind: finding.severity for finding in report.findings if finding.alarming}


def test_an_encoding_that_may_be_wrong_is_a_finding(load):
    report, _, _ = load(RESAVED["windows-1252"], FIELDS)
    assert findings(report) == {"encoding": "warn"}
    assert "csv.encoding" in report.findings[0].message
    assert findings(load(CLEAN, FIELDS, extra="csv: {encoding: cp1252}")[0]) == {
        "encoding": "critical"
    }


def test_an_early_stray_byte_does_not_garble_later_utf8(load):
    content = CLEAN.encode().replace(b"\n", b"\n0,caf\xe9,1\n" + b"\n" * 300_000, 1)
    _, landed, failed = load(content, FIELDS)
    assert (landed, [row for row, _, _ in failed]) == (ROWS, [2])


def test_a_day_without_the_header_is_not_taken_for_renames(load):
    with pytest.raises(InputError, match="seems to have no header"):
        load(CLEAN.split("\n", 1)[1], FIELDS)


def test_a_total_row_is_a_control_total(load):
    total = "csv: {total_row: Total}"
    for ending, found in (
        ("Total,,21.75\n", {}),
        ("Total,,30.00\n", {"control_total": "warn"}),
        ("", {"cut_off": "warn"}),
    ):
        report, landed, _ = load(CLEAN + ending, FIELDS, extra=total)
        assert (landed, report.rows.read, findings(report)) == (ROWS, 2, found)


def test_a_file_is_read_again_as_it_was_whatever_the_rules_are_now(tmp_path):
    (path := tmp_path / "a.csv").write_text(CLEAN + "Total,,21.75\n")

    def read(layout):
        records = open_records(stream.Stream(path, "a.csv", Limits()), None, layout)
        return [n for chunk in records.chunks for n in chunk["_row"].to_pylist()], records.layout()

    rows, layout = read(None)
    assert rows == read(layout)[0] == [2, 3]
    assert read(Layout(format="csv", delimiter=",", header_row=1))[0] == [2, 3, 4]


def test_a_second_byte_order_mark_is_no_part_of_a_name(load):
    content = "\ufeff\ufeffid,v\n1,2\n".encode()
    assert load(content, ["id: {type: integer, required: true}"], "a.csv")[1] == [(1,)]
