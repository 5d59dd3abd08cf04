"""Files as people save them give the table that a clean file gives, and infer says how."""

import io
import json
import re
import zipfile
from datetime import date
from decimal import Decimal

import fastavro
import openpyxl
import pytest
import xlwt

from driftdesk import InputError
from support import run

DAYS = range(1, 25)
HEADER = "day,item,amount\n"
BODY = "".join(f"2025-03-{n:02d},part {chr(96 + n)},{n}.50\n" for n in DAYS)
CLEAN = HEADER + BODY
RECORDS = [{"day": f"2025-03-{n:02d}", "amount": n + 0.5} for n in DAYS]
ARRAYS = [list(record.values()) for record in RECORDS]
AMOUNTS = [f"{n}.50" for n in DAYS]


def with_line(line):
    return CLEAN.replace("2025-03-10", f"{line}\n2025-03-10")


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("Account,12345,EUR\nMade by Ann, Accounts\n\n" + CLEAN, "csv.header_row: 4"),
        (HEADER + "yyyy-mm-dd,,EUR\n" + BODY, "not records: line 2"),
        (CLEAN + "Total,,312.00\n", "csv.total_row: Total"),
        (CLEAN + ",,312.00\n", "csv.total_row"),
        (CLEAN + "Total,,312.00\nAverage,,13.00\n\nSource: ledger,,\n", "Source:.*"),
        (CLEAN + "Total,,400.00\n", "is 400.00, and its records add up to 312.00"),
        (CLEAN + "Total sales,,400.00\n", "is 400.00, and its records add up to 312.00"),
        (with_line("Subtotal,,49.50"), "line 11 with totals"),
        (HEADER + "Total,,312.00\n" + BODY, "csv.total_row: Total"),
        (with_line("Page 1 of 2,,\n" + HEADER.strip()), "line 12 repeating the header"),
        (CLEAN + "(25 rows affected)\n", "counts 25 records, and the file has 24"),
        (CLEAN.replace("part a", r'"a 2\" pipe, bent"'), "csv.escape"),
        (re.sub(r"part (.)", r"'\1, Ltd'", CLEAN), "csv.quote"),
        (CLEAN.replace(",", "~|~"), "csv.delimiter"),
        (re.sub("(?m)^(?=.)", ",", CLEAN + "Source: ledger,,\n"), 'skip_lines: ["Source:.*"]'),
        (HEADER + ",World,312.00\n" + BODY, "row: World"),
        (CLEAN + ",All parts,312.02\n", "is 312.02, and its records add up to 312.00"),
        (re.sub(r"(\d+\.\d0)", r"\1 zł", CLEAN + "Razem,,312.00\n"), "total_row: Razem"),
        (with_line("March Ergebnis,,49.50"), "line 11 with totals"),
        (with_line("Sales report,,Page 2\n" + HEADER.strip()), "Sales report,,Page .*"),
        (HEADER + ",Opening balance,9.00\n" + BODY, ".*Opening balance.*"),
        (CLEAN + "Total,,312.00\nVAT,,62.40\n", "read as records: line 27"),
        (HEADER + "TS,RN,Volts\n,Smp,Avg\n" + BODY, "not records: lines 2 and 3"),
        (
            CLEAN.replace(",", "\t").replace("item", "a,b,c,d").replace("part", "a,b,c,"),
            "delimiter",
        ),
        (CLEAN.replace("amount", "amount,note"), "csv.allow_short_rows"),
    ],
    ids=lambda each: "" if "\n" in each else each,
)
def test_only_the_records_of_a_table_land(tried, content, said):
    result = tried(content)
    assert result.columns["amount"] == AMOUNTS
    assert result.contract.fields["day"].type == "date"
    assert said in result.said


def test_a_first_record_is_not_taken_for_the_header(tried):
    assert tried(BODY).columns["column_3"] == AMOUNTS
    framed = "HDR,bank\n" + BODY.replace("2025", "DTL,2025") + "TRL,24\n"
    assert tried(framed).columns["column_4"] == AMOUNTS
    assert len(tried("Ann,a@x.org\nBob,b@x.org\nCy,c@x.org\n").columns["column_1"]) == 3


@pytest.mark.parametrize(
    "content",
    [
        "side,item,amount\n" + "DR,,1.50\n" * 249 + "CR,a,1.50\n",
        "what,note,amount\n" + "Rent,,1.50\n" * 249 + "End of month fee,,1.50\n",
        "1,5;2,5;3,25\n" * 250,
    ],
    ids=["another kind", "end of", "decimal commas"],
)
def test_no_record_is_lost_for_its_looks(tried, content):
    assert [len(column) for column in tried(content).columns.values()] == [250] * 3


def test_one_column_is_not_cut_at_its_commas(tried):
    assert tried("Betrag\n1,50\n20,25\n").columns == {"Betrag": ["1.50", "20.25"]}
    assert "one column" in tried('"id,name"\n"1,Ann"\n"2,Bob"\n').said


def test_a_company_named_total_lands_with_a_word_of_doubt(tried):
    result = tried("firm,sales\n" + "".join(f"Firm {n},{n * 10}\n" for n in DAYS) + "Total,95\n")
    assert result.columns["firm"][-1] == "Total"
    assert "no sum of the others" in result.said


@pytest.mark.parametrize(
    ("document", "records"),
    [
        ({"meta": {"page": 1}, "data": RECORDS}, "data"),
        ({"took": 1, "hits": {"hits": RECORDS}}, "hits.hits"),
        ([{"page": 1}, RECORDS], "[]"),
        ({f"u{n}": record for n, record in enumerate(RECORDS)}, "*"),
        ([["day", "amount"], *ARRAYS], None),
        ({"meta": {"columns": [{"name": "day"}, {"name": "amount"}]}, "data": ARRAYS}, "data"),
    ],
    ids=["envelope", "deep", "inner array", "keyed", "arrays", "names beside"],
)
def test_records_are_found_inside_a_json_document(tried, document, records):
    result = tried(json.dumps(document), "a.json")
    assert (result.contract.records, result.columns["amount"]) == (records, AMOUNTS)


def test_a_map_with_ever_new_keys_is_one_field(tried):
    lines = "".join(json.dumps({"id": n, "qty": {f"SKU-{n}": n}}) + "\n" for n in DAYS)
    assert tried(lines, "a.jsonl").columns["qty"][0] == '{"SKU-1":1}'


def saved(book):
    book.save(file := io.BytesIO())
    return file.getvalue()


def test_a_report_in_excel(tried):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Sales")
    for row in (["Sales report"], [], ["day", "Q1", None, "Q2"], [None, *["units", "amount"] * 2]):
        sheet.append(row)
    for cells in ("A3:A4", "B3:C3", "D3:E3"):
        sheet.merge_cells(cells)
    for n in DAYS:
        sheet.append([date(2025, 3, n), n, n + 0.2 + 0.3, n, "#DIV/0!" if n == 24 else 1.5])
    sheet.append(["Total", 300, 312])
    result = tried(saved(book), "a.xlsx")
    assert (result.columns["Q1 amount"], result.columns["day"][0]) == (AMOUNTS[:-1], "2025-03-01")
    assert "row 28 would not land" in result.said and "#DIV/0!" in result.said
    with pytest.raises(InputError, match=r"no sheet 'Sale'.*Sales"):
        tried(saved(book), "a.xlsx", sheet="Sale")


def test_a_number_in_excel_is_not_read_by_the_marks_of_its_texts(tried):
    book = openpyxl.Workbook()
    for row in (["Betrag", "Menge"], ["1.234,50", 1.125], ["3,00", 2.375]):
        book.active.append(row)
    assert tried(saved(book), "a.xlsx").columns["Menge"] == ["1.125", "2.375"]


def test_xls_zip_and_avro(tried):
    book = xlwt.Workbook()
    sheet = book.add_sheet("a")
    for number, row in enumerate([["day", "amount"], *ARRAYS, ["2025-03-25"]]):
        for column, value in enumerate(row):
            sheet.write(number, column, value)
    sheet.row(25).set_cell_error(1, "#REF!")
    assert tried(saved(book), "a.xls").columns["amount"] == AMOUNTS

    with zipfile.ZipFile(zipped := io.BytesIO(), "w") as archive:
        archive.writestr("README.txt", "Hello")
        archive.writestr("data/a.csv", CLEAN)
    assert tried(zipped.getvalue(), "a.zip").columns["amount"] == AMOUNTS

    money = {"type": "bytes", "logicalType": "decimal", "precision": 30, "scale": 2}
    fields = [{"name": "v", "type": money}, {"name": "m", "type": {"type": "map", "values": "int"}}]
    long = Decimal("12345678901234567890.50")
    schema = {"type": "record", "name": "r", "fields": fields}
    fastavro.writer(avro := io.BytesIO(), schema, [{"v": long, "m": {"a": 1}}])
    assert tried(avro.getvalue(), "a.avro").columns == {"v": [str(long)], "m": ['{"a":1}']}


@pytest.mark.parametrize(
    ("content", "name", "said"),
    [
        ("id,city\n1,Москва\n".encode("cp1251"), "a.csv", "--encoding"),
        ("id  name\n1   Ann\n22  Bob\n", "a.txt", "fixed-width"),
        ("id  sum\n1   1,000.00\n22  2,000.00\n", "a.txt", "fixed-width"),
        (json.dumps({"orders": RECORDS, "refunds": RECORDS}), "a.json", "--records PATH"),
    ],
    ids=["encoding", "fixed width", "with thousands", "two lists"],
)
def test_an_ambiguous_sample_is_refused_for_its_cause(tried, content, name, said):
    with pytest.raises(InputError, match=said):
        tried(content, name)


def test_the_command_says_what_it_decided_and_what_would_not_land(workspace, tmp_path):
    text = CLEAN.replace("part a", "Москва").replace(",2.50", ",TBC")
    (path := tmp_path / "a.csv").write_bytes(text.encode("cp1251"))
    said = run("infer", "t", str(path), "--encoding", "cp1251", workspace=workspace).stdout
    assert "csv.encoding: cp1251" in said and "line 3 would not land" in said
    assert workspace.ingest("t", path).rows.landed == 23
    assert workspace.sql("SELECT max(item) AS item FROM landing.t")["item"][0].as_py() == "Москва"


@pytest.mark.parametrize("rows", [1, 30])
@pytest.mark.parametrize(
    ("encoding", "cities"),
    [
        ("gbk", "北京市 聽 广州"),
        ("shift_jis", "東京都 札幌"),
        ("euc_kr", "서울특별시"),
        ("big5", "臺北市"),
    ],
)
def test_another_encoding_is_named_as_the_cause(tried, encoding, cities, rows):
    cities = (cities.split() * rows)[:rows]
    content = "".join(["n,city\n", *(f"{n},{city}\n" for n, city in enumerate(cities))])
    with pytest.raises(InputError, match=r"not UTF-8\. Name its encoding"):
        tried(content.encode(encoding))
    assert tried(content.encode(encoding), encoding=encoding).columns["city"] == cities


@pytest.mark.parametrize("odd", ["03/09/2025 as of 03/08/2025", "31/31/2025", "03/09/2025*"])
def test_a_hint_about_dates_quotes_one_that_cannot_be_read(tried, odd):
    days = [odd if n % 5 == 4 else f"03/{n + 1:02}/2025" for n in range(25)]
    said = tried("n,day\n" + "".join(f"{n},{day}\n" for n, day in enumerate(days))).said
    assert f"no known format reads '{odd}': set its type with `formats`\n" in f"{said}\n"
