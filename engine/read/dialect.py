"""Settling how a delimited file is written, once, from its first lines."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from driftdesk.engine.contract import paths
from driftdesk.engine.contract.model import Contract, CsvOptions

_DELIMITERS = ",;\t|"
_LINES_SEEN = 1000
_ROWS_SEEN = 200
_LATEST_HEADER = 20
# The group is set where the comma cannot be one that marks thousands.
_WITH_COMMA = re.compile(r"[+-]?(?:[1-9]\d{0,2},\d{3}|(\d+,\d+)(?:[eE][+-]?\d+)?)")
_DECIMAL_POINT = re.compile(r"[+-]?(?![1-9]\d{0,2}\.\d{3}$)\d+\.\d+")


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    header_row: int
    """The line that the header ends on, or 0 where there is none."""
    header: list[str]
    decimal: str | None
    padded: bool
    strays: list[int]
    """Lines above the header that look like records and not like titles."""


@dataclass(frozen=True)
class _Row:
    line: int
    cells: list[str]

    @cached_property
    def filled(self) -> int:
        return sum(map(bool, map(str.strip, self.cells)))


def settle(head: str, options: CsvOptions, contract: Contract | None) -> Dialect:
    lines = list(islice(io.StringIO(head, newline=""), _LINES_SEEN))
    declared = re.fullmatch(r'"?sep=(.)"?[,;\t|]*\s*', lines[0]) if lines else None
    if declared:
        lines[0] = "\n"
    present = [each for each in _DELIMITERS if each == "," or each in head]
    candidates = options.delimiter or (declared[1] if declared else present)
    fields = contract.fields.items() if contract else ()
    known = {paths.loose(paths.flat(n)) for name, spec in fields for n in (name, *spec.aliases)}
    readings = [(delimiter, _rows(lines, delimiter)) for delimiter in candidates]
    delimiter, rows = readings[0]
    if len(readings) > 1:
        delimiter, rows = max(readings, key=lambda reading: _fit(reading[1], known))
    header = _header(rows, known, options.header_row)
    body = [row for row in rows if row.line > header.line]
    decimal = options.decimal or _decimal(body, header.cells, delimiter, options, contract)
    padded = header.line > 0 and all(
        _padded(lines[row.line - 1], delimiter) for row in [header, *body[:1]] if row.cells
    )
    above = [row for row in rows if row.line < header.line and options.header_row is None]
    width = header.filled
    strays = [row.line for row in above if len(row.cells) >= width and _tabular(row, width)]
    names = options.columns or header.cells
    return Dialect(delimiter, header.line, names, decimal, padded, strays)


def _padded(line: str, delimiter: str) -> bool:
    bare = re.sub(r'"[^"]*"', '""', line.rstrip())
    return 0 < bare.count(delimiter + " ") == bare.rstrip(delimiter).count(delimiter)


def _rows(lines: list[str], delimiter: str) -> list[_Row]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " ")
    rows = []
    try:
        for cells in islice(reader, _ROWS_SEEN):
            rows.append(_Row(reader.line_num, cells))
    except csv.Error:
        pass  # An enormous cell: the rows before it are enough to go by.
    return [row for row in rows if row.filled]


def _named(row: _Row, known: set[str]) -> int:
    return len({paths.loose(cell) for cell in row.cells} & known)


def _usual_width(rows: list[_Row]) -> tuple[int, int]:
    widths = Counter(len(row.cells) for row in rows)
    return max(widths.items(), key=lambda item: (item[1], item[0]), default=(0, 0))


def _fit(rows: list[_Row], known: set[str]) -> tuple[int, bool, int, int]:
    width, agreeing = _usual_width(rows)
    return (
        max((_named(row, known) for row in rows[:_LATEST_HEADER]), default=0),
        width > 1,
        agreeing,
        width,
    )


def _header(rows: list[_Row], known: set[str], declared: int | None) -> _Row:
    if declared is not None:
        return next((row for row in rows if row.line == declared), _Row(declared, []))
    if not rows:
        return _Row(0, [])
    for row in rows[:_LATEST_HEADER]:
        if _named(row, known) * 2 > len(known):
            return row
    widest = max(row.filled for row in rows[: max(len(rows) // 2, 10)])
    usual = min(widest, _usual_width(rows)[0])
    return next(row for row in rows if _tabular(row, usual) or row.filled >= widest)


def _tabular(row: _Row, width: int) -> bool:
    """A title fills a few cells from the left. A header can start with unnamed columns."""
    return row.filled * 2 > width or any(cell.strip() for cell in row.cells[width - 1 :][:1])


def _decimal(
    body: list[_Row],
    header: list[str],
    delimiter: str,
    options: CsvOptions,
    contract: Contract | None,
) -> str | None:
    """A comma only where numbers prove it, since `1,234` could be a thousand.

    Semicolons come from places that write a thousand as `1.000`, so there a point needs proof too.
    """
    if options.thousands in (".", ","):
        return "," if options.thousands == "." else "."
    if contract is None and delimiter == ",":
        return "."
    fields = contract.fields.items() if contract else ()
    text = {paths.loose(name) for name, spec in fields if spec.type == "string"}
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
