"""Sniffing how a delimited file is written, once, from its first lines."""

import csv
import io
import re
from dataclasses import dataclass
from itertools import islice

from driftdesk.engine.contract import paths
from driftdesk.engine.contract.model import Contract, CsvOptions
from driftdesk.engine.read.header import (
    LATEST_HEADER,
    Body,
    Header,
    Row,
    find_header,
    header_at,
    known_names,
    usual_width,
)
from driftdesk.engine.read.quoting import one_byte
from driftdesk.engine.read.records import Layout

ROWS_SEEN = 200
_DELIMITERS = ",;\t|"
# These also stand inside values, so they count only where every line has as many.
_RARE_DELIMITERS = ("~|~", "|~|", "::", "\x01", "\x1f", "^", "~", "¦", "§", "þ", ":", " ")
_LINES_SEEN = 1000
# The group is set where the comma cannot be one that marks thousands.
_WITH_COMMA = re.compile(r"[+-]?(?:[1-9]\d{0,2},\d{3}|(\d+,\d+)(?:[eE][+-]?\d+)?)")
_DECIMAL_POINT = re.compile(r"[+-]?(?![1-9]\d{0,2}\.\d{3}$)\d+\.\d+")


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quote: str
    escape: str | None
    decimal: str | None
    padded: bool
    header: Header
    rows: list[Row]
    """The first rows that are not blank, from the top of the file."""


def sniff_dialect(head: str, contract: Contract, pinned: Layout | None, file: str) -> Dialect:
    options = contract.csv
    if (not pinned or pinned.header_row == 1) and _is_plain(head, contract):
        head = "\n".join(head.split("\n", 10)[:10])
    lines = list(islice(io.StringIO(head, newline=""), _LINES_SEEN))
    announced = re.fullmatch(r'"?sep=(.)"?[,;\t|]*\s*', lines[0]) if lines else None
    if announced:
        lines[0] = "\n"
    if pinned:
        delimiter, quote, escape = pinned.delimiter or ",", pinned.quote, pinned.escape
        rows = _rows(lines, delimiter, quote, escape)
        header = header_at(rows, pinned.header_row or 0, pinned.stacked_header)
    else:
        escape = options.escape
        delimiter, quote, rows = _split(lines, contract, announced[1] if announced else None)
        header = find_header(rows, contract, file)
    body = [row for row in rows if row.line > header.line]
    decimal = options.decimal or _decimal(body, header.names, delimiter, contract)
    first = [row for row in rows if row.line == header.line] + body[:1]
    padded = header.line > 0 and all(_padded(lines[row.line - 1], delimiter) for row in first)
    return Dialect(delimiter, quote, escape, decimal, padded, header, rows)


def _is_plain(head: str, contract: Contract) -> bool:
    """Tell whether the first line names the fields between commas, and no cell has a comma."""
    if '"' in head or contract.csv != CsvOptions():
        return False
    first = Row(1, head.partition("\n")[0].split(","))
    return first.naming(known := known_names(contract)) == len(known) > 1


def _split(
    lines: list[str], contract: Contract, announced: str | None
) -> tuple[str, str, list[Row]]:
    """Return the delimiter, the quote, and the rows that they give."""
    options, known, head = contract.csv, known_names(contract), "".join(lines[:ROWS_SEEN])
    quote = '"' if options.quote is None else options.quote

    def reading(delimiter: str, quote: str = quote) -> tuple[str, str, list[Row]]:
        return delimiter, quote, _rows(lines, delimiter, quote, options.escape)

    def named(rows: list[Row]) -> int:
        return max((row.naming(known) for row in rows[:LATEST_HEADER]), default=0)

    def fit(delimiter: str, _: str, rows: list[Row]) -> tuple[int, bool, int, bool, int]:
        width, agreeing = usual_width(rows)
        # Values often have commas, as `1,5;2,5` does, and hardly ever a tab.
        surer = delimiter == "\t" or (delimiter == ";" and not re.search(r"\D,|,\D", head))
        return named(rows), width > 1, agreeing, surer, width

    if declared := options.delimiter or announced:
        best = reading(declared)
        if not known or options.columns or _has_names(best[2], known):
            return best
    if not known and "," not in "".join(lines[:1]) and _are_numbers(lines[1:ROWS_SEEN]):
        return reading(";")
    readings = [reading(mark) for mark in _DELIMITERS if mark == "," or mark in head]
    found = max(readings, key=lambda candidate: fit(*candidate)) if readings[1:] else readings[0]
    if _has_names(found[2], known):
        return found
    if declared:
        return best
    for rare in (mark for mark in _RARE_DELIMITERS if mark in head):
        rows = (other := reading(rare))[2]
        (width, agreeing), before = usual_width(rows), usual_width(found[2])
        even = width > 1 and agreeing >= 0.95 * len(rows) and len(rows[0].cells) == width
        unsplit = before[0] == 1 or before[1] < 0.8 * agreeing or found[0] in rare
        plausible = rare not in ": " or (len(rows) > 2 and _has_header(rows))
        if named(rows) > named(found[2]) or (not known and even and unsplit and plausible):
            found = other
            break
    if options.quote is None and "'" in head:
        single = reading(found[0], "'")
        cells = [cell for row in found[2] for cell in row.values]
        wrapped = sum(len(cell) > 1 and cell[0] == cell[-1] == "'" for cell in cells)
        if named(single[2]) > named(found[2]) or (not known and wrapped >= len(found[2]) > 0):
            return single
    return found


def _are_numbers(lines: list[str]) -> bool:
    """Tell whether they are one column of numbers with decimal commas."""
    marks = [re.fullmatch(r"-?[\d.]+(,\d\d?)?\s*", line) for line in lines]
    return all(marks) and any(mark and mark[1] for mark in marks)


def _has_names(rows: list[Row], known: set[str]) -> bool:
    return any(row.naming(known) * 2 > len(known) for row in rows[:LATEST_HEADER])


def _has_header(rows: list[Row]) -> bool:
    body = Body(rows)
    return body.typed and not body.is_record(rows[0])


def _padded(line: str, delimiter: str) -> bool:
    bare = re.sub(r'"[^"]*"', '""', line.rstrip())
    return 0 < bare.count(delimiter + " ") == bare.rstrip(delimiter).count(delimiter)


def _rows(lines: list[str], delimiter: str, quote: str, escape: str | None) -> list[Row]:
    short = one_byte(delimiter)
    reader = csv.reader(
        lines if short == delimiter else (line.replace(delimiter, short) for line in lines),
        delimiter=short,
        quotechar=quote if quote not in ("", short) else None,
        escapechar=escape,
        skipinitialspace=delimiter != " ",
    )
    rows = []
    try:
        for cells in islice(reader, ROWS_SEEN):
            rows.append(Row(reader.line_num, cells))
    except csv.Error:
        pass  # An enormous cell: the rows before it are enough to go by.
    return [row for row in rows if any(map(str.strip, row.cells))]


def _decimal(body: list[Row], header: list[str], delimiter: str, contract: Contract) -> str | None:
    """Choose the decimal mark. It is a comma only on proof, as `1,234` could be a thousand.

    Semicolons come from places that write a thousand as `1.000`, so there a point needs proof too.
    """
    if implied := implied_decimal(contract.csv):
        return implied
    if not contract.fields and delimiter == ",":
        return "."
    fields = contract.fields.items()
    text = {paths.loose(n) for n, spec in fields if spec.type == "string" or spec.number_format}
    numeric = [index for index, name in enumerate(header) if paths.loose(name) not in text]
    cells = [row.cells[i].strip() for row in body for i in numeric if i < len(row.cells)]
    commas = [bool(m[1]) for cell in cells if "," in cell and (m := _WITH_COMMA.fullmatch(cell))]
    if not commas and delimiter != ";":
        return "."
    points = sum(bool(_DECIMAL_POINT.fullmatch(cell)) for cell in cells)
    doubtful = 0 if delimiter == ";" else commas.count(False)
    if commas.count(True) > points + doubtful:
        return ","
    return "." if points or delimiter != ";" else None


def implied_decimal(options: CsvOptions) -> str | None:
    return options.decimal or {".": ",", ",": "."}.get(options.thousands or "")
