"""A column's type and values, from the ways that people write them."""

import csv
import io

# Each column's values, which repeat down the file, then its type and what they land as.
COLUMNS = {
    "units": (["1,234", "12", "1,234,567"], "integer", ["1234", "12", "1234567"]),
    "us": (["$1,234.50", "($3.00)", " $-   "], "decimal", ["1234.50", "-3.00", "0.00"]),
    "de": (["1.234,50 €", "-3,00 €"], "decimal", ["1234.50", "-3.00"]),
    "fr": (["1\u00a0234,5", "3,25"], "number", ["1234.5", "3.25"]),
    "sap": (["12.50-", "3.00"], "decimal", ["-12.50", "3.00"]),
    "margin": (["12.5%", "-3%"], "number", ["12.5", "-3.0"]),
    "amount": (["0.1", "20.25"], "decimal", ["0.10", "20.25"]),
    "yield": (["4.5", "."], "number", ["4.5", None]),
    "zip": (['="01001"', '="10115"'], "string", ["01001", "10115"]),
    "clause": (["1.1", "1.10"], "string", ["1.1", "1.10"]),
    "lot": (["11E3", "204"], "string", ["11E3", "204"]),
    "mixed": (["$1.00", "€2.00"], "string", ["$1.00", "€2.00"]),
    "born": (["04/07/42", "25/12/99"], "date", ["1942-07-04", "1999-12-25"]),
    "shipped": (["2025-03-04", "0000-00-00"], "date", ["2025-03-04", None]),
    "rate": (["1.5%", " --"], "number", ["1.5", None]),
    "air": (["4.5", "NAN", "-9999"], "number", ["4.5", None, "-9999.0"]),
    "side": (["1.00 Dr", "2.50 Cr"], "string", ["1.00 Dr", "2.50 Cr"]),
    "lead": (["<0.05", "0.12"], "string", ["<0.05", "0.12"]),
    "ean": (["4.00638E+12"], "string", ["4.00638E+12"]),
    "posted": (["02 Mar 25"], "date", ["2025-03-02"]),
    "sold": (["Mar 2, 2025 1:02:03 AM PST"], "string", ["Mar 2, 2025 1:02:03 AM PST"]),
    "made": (["25/03/01", "25/03/02", "25/03/13"], "string", ["25/03/01", "25/03/02", "25/03/13"]),
    "datum": (["18. März 2025", "2. Mai 2025"], "string", ["18. März 2025", "2. Mai 2025"]),
}


def test_numbers_codes_and_dates_as_people_write_them(tried):
    rows = [[texts[n % len(texts)] for texts, _, _ in COLUMNS.values()] for n in range(24)]
    csv.writer(file := io.StringIO()).writerows([COLUMNS, *rows])
    result = tried(file.getvalue())
    assert {
        name: (spec.type, result.columns[name][: len(COLUMNS[name][0])])
        for name, spec in result.contract.fields.items()
    } == {name: (kind, landed) for name, (_, kind, landed) in COLUMNS.items()}
    for told in ("mixed: looks like numbers", "month_names", "year_pivot", "0000-00-00 is read"):
        assert told in result.said
    for name in ("air", "side", "lead", "ean", "sold", "made"):
        assert f"\n{name}: " in result.said


def test_a_few_bad_cells_are_named_and_do_not_untype_a_column(tried):
    lines = [f"2025-03-{n % 28 + 1:02d},{n}.25" for n in range(100)]
    lines[9], lines[19] = "2025-02-30,1.25", "2025-03-01,TBC"
    result = tried("\n".join(["day,amount", *lines]))
    assert [spec.type for spec in result.contract.fields.values()] == ["date", "decimal"]
    assert len(result.columns["day"]) == 98
    assert "line 11 would not land: day" in result.said
    assert "line 21 would not land: amount" in result.said


def test_a_point_that_could_mark_thousands_is_not_guessed(tried):
    result = tried("town\tpeople\nA\t851\nB\t1.582\nC\t17.664\n")
    assert result.columns["people"] == ["851", "1.582", "17.664"]
    assert "number_format" in result.said
