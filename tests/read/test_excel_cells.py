"""Cells whose stored number is not their value."""

import io

import pytest
import xlsxwriter
import xlwt


def as_xlsx(cells):
    """Write a column `v` of values, each with a number format. A formula can have its result."""
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["n", "v"])
        for row, (value, code, *result) in enumerate(cells, 1):
            sheet.write(row, 0, row)
            sheet.write(row, 1, value, book.add_format({"num_format": code}), *result)
    return file.getvalue()


def as_xls(cells):
    book = xlwt.Workbook()
    book.add_sheet("empty")
    sheet = book.add_sheet("data")
    for row, (value, code) in enumerate([("v", "General"), *cells]):
        sheet.write(row, 0, row or "n")
        value = xlwt.Formula(value[1:]) if str(value).startswith("=") else value
        sheet.write(row, 1, value, xlwt.easyxf(num_format_str=code))
    book.save(file := io.BytesIO())
    return file.getvalue()


ZIP_4 = r"[<=99999]00000;00000\-0000"
SHOWN = [
    (2134, "00000", "02134"),
    (123456, "00000_ ", "123456"),
    (2134, ZIP_4, "02134"),
    (21341234, ZIP_4, "02134-1234"),
    (78051120, "000-00-0000", "078-05-1120"),
    (42, '"INV-"0000', "INV-0042"),
    (612345678, '0#" "##" "##" "##" "##', "06 12 34 56 78"),
    (2079460000, '"0"#', "02079460000"),
    (2134.5, "00000", "2134.5"),
    (2134, "#,##0.00", "2134"),
    (5, '00" kg"', "5"),
    (5, '"$"00', "5"),
    (0.25, "h:mm", "06:00:00"),
    (1, "h:mm", "24:00:00"),
    (1.25, "hh:mm:ss", "30:00:00"),
    (1.25 + 5.5 / 86400, "[h]:mm:ss.0", "30:00:05.5"),
    (45717.5, "h:mm", "2025-03-01 12:00:00"),
]
EACH_WRITER = pytest.mark.parametrize("write", [as_xlsx, as_xls])


@EACH_WRITER
def test_a_format_counts_only_where_it_changes_the_meaning(load, write):
    _, landed, _ = load(write([cell[:2] for cell in SHOWN]), ["v: {type: string}"], "a.xls")
    assert [text for (text,) in landed] == [shown for *_, shown in SHOWN]


@EACH_WRITER
def test_a_code_keeps_its_zeros_unless_its_field_is_a_number(workspace, load, tmp_path, write):
    content = write([(2134 + 3001 * n, "00000") for n in range(9)])
    assert load(content, ["v: {type: integer}"], "a.xls")[1][0] == (2134,)
    assert "v: {type: string}" in workspace.infer("t", [tmp_path / "a.xls"]).read_text()


@EACH_WRITER
def test_a_formula_that_was_never_calculated_does_not_land(workspace, load, tmp_path, write):
    content = write([(7, "0"), (0, "0"), ("=A4*2", "0")])
    _, landed, failed = load(content, ["n: {type: integer}", "v: {type: number}"], "a.xls")
    assert (landed, [row for row, *_ in failed]) == ([(1, 7), (2, 0)], [4])
    (tmp_path / "b.xls").write_bytes(write([(f"=A{n}*2", "0") for n in range(2, 9)]))
    assert "never calculated" in workspace.infer("t", [tmp_path / "b.xls"]).read_text()


def test_a_result_of_zero_lands_beside_other_results(load):
    content = as_xlsx([("=A2*0", "0", 0), ("=A3*2", "0", 4)])
    assert load(content, ["v: {type: number}"], "a.xlsx")[1] == [(0,), (4,)]


def test_the_results_of_another_formula_do_not_vouch_for_a_zero(load):
    content = as_xlsx([("=A2*2", "0", 2), ("=A3*2", "0", 0), ("=MAX(A2:A3)", "0"), ("=A5+1", "0")])
    _, landed, failed = load(content, ["v: {type: number}"], "a.xlsx")
    assert (landed, [row for row, *_ in failed]) == ([(2,), (0,)], [4, 5])


def test_nor_does_any_cell_of_an_array_formula_land_uncalculated(load):
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write_column("A1", ["n", 1, 2, 3])
        sheet.write_column("B1", ["v", 0])
        sheet.write_array_formula("B3:B4", "{=A3:A4*2}")
    _, landed, failed = load(file.getvalue(), ["n: {type: integer}", "v: {type: number}"], "a.xlsx")
    assert (landed, [row for row, *_ in failed]) == ([(1, 0)], [3, 4])
